//! What a node is given, and how its settings are judged.
