//! Feature gates.

use kubeplumb_catalog::{Catalog, Entry};

use crate::findings::Problem;
use crate::formats::{Format, made_of};
use crate::shape::{Record, Shape};
use crate::target::Target;

const GATE: Format = Format::new("the name of a feature gate", "SomeFeature", |name| made_of(name, ""));

pub fn shape(target: Target) -> Record {
    let gates = target.record(
        "a feature gate",
        Catalog::gates,
        |name| Entry::Gate(name),
        |name, gate| match name {
            "KubeletFineGrainedAuthz" => {
                Shape::Fixed(true, Problem::owned("leave it on: the agent needs it to read the kubelet's settings"))
            }
            _ if gate.locked => {
                let cause = format!("is locked to {}, and any other value stops the program", gate.default);
                Shape::Fixed(gate.default, Problem::new("locked-gate", cause, "remove it"))
            }
            _ => Shape::Bool,
        },
    );
    gates
        .key("AllAlpha", Shape::Bool)
        .key("AllBeta", Shape::Bool)
        .unchecked_if(target.is_past_catalogs(), &GATE, Shape::Bool)
        .defined_as("featureGates")
}
