use std::time::Duration;

use crate::formats::{Format, seconds};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{MaxUnavailable, Rollout};

const BUDGET: Format =
    Format::new("a count of at least 1, or a percentage from 1% to 100%", "25%", |text| budget(text).is_some());
const TIMEOUT: Format = Format::new("a duration from 1s to 24h, with its unit", "5m", |text| timeout(text).is_some());

pub fn shape() -> Record {
    Record::new("a key of `rollout`")
        .described("maxUnavailable", Shape::Text(&BUDGET), "How many of a group's nodes change at once. 1 by default.")
        .described("timeout", Shape::Text(&TIMEOUT), "How long one node may take. 5m by default.")
}

pub fn read(rollout: Option<&Item>) -> Rollout {
    let text = |key| rollout.and_then(|rollout| rollout.text_of(key));
    Rollout {
        max_unavailable: text("maxUnavailable").and_then(budget).unwrap_or(MaxUnavailable::Count(1)),
        timeout: text("timeout").and_then(timeout).unwrap_or(Duration::from_mins(5)),
    }
}

fn budget(text: &str) -> Option<MaxUnavailable> {
    match text.strip_suffix('%') {
        Some(percent) => {
            percent.parse().ok().filter(|percent| (1..=100).contains(percent)).map(MaxUnavailable::Percent)
        }
        None => text.parse().ok().filter(|count| *count > 0).map(MaxUnavailable::Count),
    }
}

fn timeout(text: &str) -> Option<Duration> {
    seconds(text).filter(|seconds| (1.0..=86_400.0).contains(seconds)).map(Duration::from_secs_f64)
}
