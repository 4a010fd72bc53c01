//! Generators for the files that are checked in.

fn main() {}
