//! What a user reads. Each file holds many faults, which must all show in one run.

use crate::{parse, printed};

#[test]
fn names_and_types() {
    insta::assert_snapshot!(printed(&parse(include_str!("faulty/names.yaml"))));
}

#[test]
fn values_and_ownership() {
    insta::assert_snapshot!(printed(&parse(include_str!("faulty/values.yaml"))));
}
