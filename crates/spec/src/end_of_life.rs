//! When upstream stops fixing each Kubernetes minor version.

use jiff::Span;
use jiff::civil::{Date, date};

/// From `data/releases` in kubernetes/website, oldest first.
const LAST_DAYS: [(u32, Date); 5] = [
    (33, date(2026, 6, 28)),
    (34, date(2026, 10, 27)),
    (35, date(2027, 2, 28)),
    (36, date(2027, 6, 28)),
    (37, date(2027, 10, 28)),
];

/// `None` while Kubernetes 1.`minor` is supported, or may still be.
pub fn end_of_life_warning(minor: u32, today: Date) -> Option<String> {
    let [(oldest, first_end), .., (newest, last_end)] = LAST_DAYS;
    let (end, ended) = match LAST_DAYS.iter().find(|(listed, _)| *listed == minor) {
        Some(&(_, end)) => (end, format!("reached its end of life on {end}")),
        None if minor < oldest => (first_end, "has reached its end of life".into()),
        // Minors end four months apart. Five, and two to spare, keep a late release from being called dead.
        None => {
            let months = 5 * i64::from(minor - newest) + 2;
            let end = last_end.checked_add(Span::new().try_months(months).ok()?).ok()?;
            (end, "has probably reached its end of life".into())
        }
    };
    (today > end).then(|| {
        format!("Kubernetes 1.{minor} {ended}, and gets no more security fixes; raise `kubernetes` one minor at a time")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::STARTERS;

    #[test]
    fn a_listed_minor_is_warned_about_after_its_last_day() {
        assert_eq!(end_of_life_warning(34, date(2026, 10, 27)), None);
        assert!(
            end_of_life_warning(34, date(2026, 10, 28)).unwrap().contains("1.34 reached its end of life on 2026-10-27")
        );
    }

    #[test]
    fn an_unlisted_minor_gets_the_benefit_of_the_doubt() {
        assert!(end_of_life_warning(20, date(2027, 1, 1)).unwrap().contains("has reached"));
        assert_eq!(end_of_life_warning(38, date(2028, 5, 28)), None);
        assert!(end_of_life_warning(38, date(2028, 5, 29)).unwrap().contains("probably"));
        assert_eq!(end_of_life_warning(u32::MAX, Date::MAX), None);
    }

    #[test]
    fn starters_for_real_hosts_name_a_minor_that_was_supported_when_the_dates_were_read() {
        let example = ("the example", include_str!("../../../examples/ssh.yaml"));
        for (name, text) in STARTERS.into_iter().filter(|(provider, _)| *provider != "local").chain([example]) {
            let minor = crate::parse(name, text, ".".as_ref()).spec.unwrap().kubernetes.minor;
            assert_eq!(end_of_life_warning(minor, date(2027, 1, 1)), None, "{name}");
        }
    }
}
