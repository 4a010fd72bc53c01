//! The sizes of a cloud's groups and disks.

use super::{Draft, Need, Topic};
use crate::data::{Data, Kind};

impl Draft {
    /// A disk of `size` GiB.
    pub fn disk(&mut self, group: &str, key: &str, size: Option<&Data>) {
        match size.and_then(|size| Some((self.count(size)?, &size.origin))) {
            Some((0, from)) => self.note(Topic::UNSET, from),
            Some((gib, from)) => self.put(&format!("{group}.machine"), key, format!("{gib}Gi"), from),
            None => {}
        }
    }

    /// A number of machines that the spec needs.
    pub fn size(&mut self, section: &str, key: &str, size: Option<&Data>, need: Need) {
        let number = size.and_then(|size| Some(Data::new(Kind::Int(self.count(size)?.into()), &size.origin)));
        self.require(section, key, number.as_ref(), need);
    }

    pub fn autoscale(&mut self, group: &str, start: Option<&Data>, min: Option<&Data>, max: Option<&Data>) {
        let section = format!("{group}.autoscale");
        let [first, least] = [start, min].map(|size| size.and_then(|size| Some((self.count(size)?, &size.origin))));
        let bounds = least.map_or(0, |(min, _)| min)..=max.and_then(Data::count).unwrap_or(u32::MAX);
        match first {
            Some((count, from)) if bounds.contains(&count) => self.put(group, "count", count, from),
            Some((_, from)) if from.is_default() => {}
            Some((_, from)) => self.leave_out(from, "is outside the group's bounds", "the group starts at its `min`"),
            None => {}
        }
        least.inspect(|&(min, from)| self.put(&section, "min", min, from));
        let roomy = first.into_iter().chain(least).map(|(size, _)| size).fold(10, u32::max);
        self.size(&section, "max", max, Need::new("the most machines that the group may have", roomy.to_string()));
    }
}
