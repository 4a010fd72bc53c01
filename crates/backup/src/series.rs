//! The names of one cluster's scheduled backups.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

const TIME: &str = "%Y%m%dT%H%M%SZ";
const ID_LENGTH: usize = 8;

/// A name has a part of the cluster's ID, so that a cluster which is made anew prunes none of its predecessor's.
pub struct Series(String);

impl Series {
    pub fn new(cluster: &str, id: &str) -> Self {
        Self(format!("{cluster}-{id:.ID_LENGTH$}-"))
    }

    pub fn prefix(&self) -> &str {
        &self.0
    }

    pub fn name_at(&self, time: Timestamp) -> String {
        format!("{}{}.age", self.0, time.strftime(TIME))
    }

    /// `None` for a file that is not of this series.
    pub fn time_of(&self, name: &str) -> Option<Timestamp> {
        let time = DateTime::strptime(TIME, name.strip_prefix(&self.0)?.strip_suffix(".age")?).ok()?;
        TimeZone::UTC.to_timestamp(time).ok()
    }

    /// The series that a file belongs to, if it is of a cluster with that name.
    pub fn of_file(cluster: &str, name: &str) -> Option<Self> {
        let series = Self::new(cluster, name.strip_prefix(cluster)?.strip_prefix('-')?);
        series.time_of(name).map(|_| series)
    }

    /// Those to delete. `fresh` stays even if the clock has gone back since the others were taken.
    pub fn surplus<'a>(&self, names: &'a [String], fresh: &str, keep: usize) -> Vec<&'a String> {
        let mut others = Vec::from_iter(names.iter().filter(|name| *name != fresh && self.time_of(name).is_some()));
        others.sort();
        others.truncate((others.len() + 1).saturating_sub(keep.max(1)));
        others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_of_its_own_are_pruned() {
        let (own, earlier) = (Series::new("shop", "0123456789abcdef"), Series::new("shop", "ffffffffffffffff"));
        let at = |hour: i64| Timestamp::from_second(1_800_000_000 + hour * 3600).unwrap();
        let mut names = Vec::from([3, 1, 4, 2].map(|hour| own.name_at(at(hour))));
        names.extend([earlier.name_at(at(0)), "shop-01234567-by-hand.age".into(), "notes.txt".into()]);
        assert_eq!(names[1], "shop-01234567-20270115T090000Z.age");
        assert_eq!(own.time_of(&names[1]), Some(at(1)));
        assert_eq!(own.surplus(&names, &names[2], 2), [&names[1], &names[3]]);
        assert_eq!(own.surplus(&names, &names[1], 2), [&names[3], &names[0]]);
        assert!(own.surplus(&names, &names[2], 4).is_empty());
        assert_eq!(Series::of_file("shop", &names[4]).unwrap().prefix(), earlier.prefix());
        assert!(Series::of_file("shop", &Series::new("shop-eu", "0123456789").name_at(at(0))).is_none());
    }
}
