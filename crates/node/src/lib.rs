//! Changes and observes the node that it runs on.
