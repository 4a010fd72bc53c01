use crate::Provider;
use crate::findings::Problem;
use crate::formats::Format;
use crate::shape::{Record, Shape, not_a_choice};
use crate::tree::Item;

const NOT_BUILT: [&str; 4] = ["ssh", "openstack", "aws", "gce"];

const PROVIDER: Format = Format::new("`local`", "local", |_| true).vetted(|name| match name {
    "local" => None,
    _ if NOT_BUILT.contains(&name) => Some(not_built()),
    _ => Some(not_a_choice(name, &["local"])),
});

fn not_built() -> Problem {
    let cause = "is not supported by this version of kubeplumb, which has only the `local` provider";
    Problem::new("unsupported", cause, "use `provider: {local: {}}`")
}

pub fn shape() -> Shape {
    let local = Record::new("a key of the `local` provider").described(
        "egress",
        Shape::Bool,
        "Gives the nodes a route out of this machine. Off by default.",
    );
    let providers = Record::new("a provider")
        .described("local", local, "Nodes are systemd containers on this machine.")
        .refused(&NOT_BUILT, &not_built());
    Shape::Either(vec![providers.into(), Shape::Text(&PROVIDER)])
}

pub fn read(provider: Option<&Item>) -> Provider {
    Provider::Local { egress: provider.and_then(|item| item.get("local")?.bool_of("egress")).unwrap_or(false) }
}
