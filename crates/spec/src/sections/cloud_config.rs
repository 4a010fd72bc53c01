//! Keys to lay over the derived cloud config. Doctor's rules judge their names and values once it is written.

use crate::CloudSetting;
use crate::findings::Problem;
use crate::formats::{Format, made_of};
use crate::mask::is_secret_name;
use crate::shape::Shape;
use crate::tree::Item;

const SECTION: Format = Format::new("a section's name, perhaps with a quoted subsection", "LoadBalancer", |text| {
    let (name, rest) = text.split_once(' ').unwrap_or((text, "\"any\""));
    let subsection = rest.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    is_name(name) && subsection.is_some_and(|subsection| made_of(subsection, " ._-"))
});
const KEY: Format = Format::new("a letter, then letters, digits and dashes", "monitor-delay", is_name).vetted(|key| {
    let help = "remove it: kubeplumb gives the cluster credentials of its own";
    (is_secret_name(key) || key.eq_ignore_ascii_case("token-body")).then(|| Problem::secret(help))
});
const VALUE: Format = Format::new("text with no carriage return", "1m", |text| !text.contains('\r'));

fn is_name(text: &str) -> bool {
    made_of(text, "-") && text.starts_with(|c: char| c.is_ascii_alphabetic())
}

pub fn shape() -> Shape {
    Shape::map(&SECTION, Shape::map(&KEY, Shape::one_or_list(Shape::Text(&VALUE))))
}

pub fn read(spec: &Item) -> Vec<CloudSetting> {
    let keys = spec.entries_of("cloudConfig").flat_map(|(section, keys)| keys.entries().map(move |key| (section, key)));
    let setting = |(section, (key, item)): (&str, (&str, &Item))| CloudSetting {
        section: section.into(),
        key: key.into(),
        values: item.texts().map(String::from).collect(),
        at: item.at.clone(),
    };
    keys.map(setting).collect()
}
