//! Turns a spec into one bundle for each group.
