//! `backups` and `maintenance`.

use std::path::Path;

use jiff::civil::Time;
use kubeplumb_protocol::upkeep::{BUCKET_KEY, Backups, Destination, Maintenance, Window};
use ssh_key::{Algorithm, PublicKey};

use super::files::{self, Sources};
use super::registries::has_certificate;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, LOCAL_PATH, URL, credentials, made_of, seconds};
use crate::shape::{Record, Shape};
use crate::tree::Item;
use crate::{File, FileSource, Group};

const EVERY: Format = Format::new("a duration from 30s to 720h, with its unit", "6h", |text| every(text).is_some());
const TO: Format =
    Format::new("an s3:// or gs:// URL of a bucket, or of a folder in one", "s3://backups/shop", is_bucket)
        .vetted(credentials);
const REGION: Format = Format::new("a region's name", "eu-west-1", |text| made_of(text, "-_"));
const KEY_ID: Format = Format::new("an access key's ID", "AKIAEXAMPLE", |text| made_of(text, "-_.:@"));
const RECIPIENT: Format = Format::new(
    "an age, ssh-ed25519 or ssh-rsa public key",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f vault",
    is_recipient,
);
const HOURS: Format = Format::new("two times of day with a dash between", "02:00-05:00", |text| hours(text).is_some());
const ZONE: Format = Format::new("the name of a time zone", "Europe/Berlin", |text| Window::zone(text).is_some());
const OF_THE_BUCKET: [&str; 5] = ["accessKeyID", "secretAccessKey", "endpoint", "region", "ca"];

pub fn backups_shape() -> Shape {
    let backups = Record::new("a key of `backups`")
        .described("every", Shape::Text(&EVERY), "How often each control-plane node takes one. 6h by default.")
        .described("keep", Shape::Integer { min: 1, max: 1000 }, "How many stay in each place. 8 by default.")
        .described(
            "recipients",
            Shape::list(Shape::Text(&RECIPIENT)),
            "The keys that open them. By default, the signers'.",
        )
        .described("to", Shape::Text(&TO), "Where they are also uploaded.")
        .described("accessKeyID", Shape::Text(&KEY_ID), "The bucket's access key; on Google Cloud, an HMAC key.")
        .described("secretAccessKey", files::secret_shape("secretAccessKey"), "Where to read that key's secret.")
        .described("endpoint", Shape::Text(&URL), "The server, unless it is Amazon's or Google's.")
        .described("region", Shape::Text(&REGION), "The bucket's. us-east-1 by default.")
        .described("ca", Shape::Text(&LOCAL_PATH), "A file beside the spec, with the server's authority.");
    Shape::Either(vec![Shape::Bool, backups.into()])
}

pub fn maintenance_shape() -> Record {
    let window = Record::new("a key of `window`")
        .described("days", Shape::one_or_list(Shape::Choice(&Window::DAYS)), "Those on which it opens. All by default.")
        .described("hours", Shape::Text(&HOURS), "It may end on the next day. The whole day by default.")
        .described("timeZone", Shape::Text(&ZONE), "UTC by default.");
    Record::new("a key of `maintenance`")
        .described(
            "window",
            window,
            "When nodes may reboot, and etcd be defragmented, unasked. By default, at any time.",
        )
        .described("rebootWhenRequired", Shape::Bool, "Reboot each node that has the file /run/reboot-required.")
}

/// The bucket's secret becomes a secret file of the control plane's.
pub fn backups(
    spec: &Item,
    folder: &Path,
    control_plane: &mut Group,
    findings: &mut Findings,
) -> Option<Option<Backups>> {
    let item = spec.get("backups")?;
    if let Some(is_on) = spec.bool_of("backups") {
        return Some(is_on.then(Backups::default));
    }
    let (given, lacking): (Vec<_>, Vec<_>) = OF_THE_BUCKET.into_iter().partition(|key| item.get(key).is_some());
    let missing = |cause: String, help| Problem::new("missing-key", cause, help);
    match (item.get("to"), given.first(), lacking.first().filter(|key| OF_THE_BUCKET[..2].contains(key))) {
        (None, Some(key), _) => {
            let problem = missing("has no effect without `to`".into(), "add `to`, or remove it");
            findings.refuse(&format!("backups.{key}"), &item.get(key)?.at, problem);
        }
        (Some(to), _, Some(key)) => {
            let help = "give `accessKeyID`, and `secretAccessKey` as `{file: PATH}` or `{env: NAME}`";
            findings.refuse("backups.to", &to.at, missing(format!("needs `{key}`"), help));
        }
        _ => {}
    }
    let mut read = |key: &str, source| {
        let written = item.get(key)?;
        let refuse = |problem| findings.refuse(&format!("backups.{key}"), &written.at, problem);
        Sources::new(folder).read(source, written).and_then(has_certificate).map_err(refuse).ok()?
    };
    let ca = if let Some(FileSource::Bytes(pem)) = read("ca", "from") { String::from_utf8(pem).ok() } else { None };
    if let Some(source) = read("secretAccessKey", "secretFrom") {
        control_plane.files.insert(BUCKET_KEY.into(), File { source, mode: 0o600, restart: Vec::new() });
        control_plane.origins.insert(format!("files.{BUCKET_KEY}"), item.get("secretAccessKey")?.origin());
    }
    let (text, usual) = (|key| item.text_of(key).map(String::from), Backups::default());
    Some(Some(Backups {
        every_seconds: item.text_of("every").and_then(every).unwrap_or(usual.every_seconds),
        keep: item.number_of("keep").unwrap_or(usual.keep),
        recipients: item.items_of("recipients").iter().filter_map(Item::text).map(|key| key.trim().into()).collect(),
        to: item.text_of("to").map(|url| Destination {
            url: url.trim_end_matches('/').into(),
            endpoint: text("endpoint"),
            region: text("region"),
            access_key_id: text("accessKeyID").unwrap_or_default(),
            ca,
        }),
    }))
}

pub fn maintenance(spec: &Item, findings: &mut Findings) -> Maintenance {
    let mut read = |window: &Item| {
        let days = window.get("days");
        if let Some(days) = days.filter(|days| days.items().is_empty() && !days.is_invalid()) {
            let problem = Problem::invalid("is empty, so the window would never open", "list a day, or remove `days`");
            findings.refuse("maintenance.window.days", &days.at, problem);
        }
        let is_listed = |day: &&str| days.is_none_or(|days| days.texts().any(|text| text == *day));
        let (start, end) = window.text_of("hours").and_then(hours).unwrap_or((Time::MIN, Time::MIN));
        let days = Window::DAYS.into_iter().filter(is_listed).map(String::from).collect();
        Window { days, start, end, time_zone: window.text_of("timeZone").unwrap_or("UTC").into() }
    };
    Maintenance {
        window: spec.find(&["maintenance", "window"]).map(&mut read),
        reboot_when_required: spec.get("maintenance").and_then(|it| it.bool_of("rebootWhenRequired")) == Some(true),
    }
}

fn every(text: &str) -> Option<u32> {
    seconds(text).filter(|seconds| (30.0..=720.0 * 3600.0).contains(seconds)).map(|seconds| seconds as u32)
}

fn is_bucket(text: &str) -> bool {
    let Some(path) = text.strip_prefix("s3://").or(text.strip_prefix("gs://")) else { return false };
    let is_name = |part: &str| made_of(part, "-_.") && !part.starts_with('.');
    text.len() < 900 && path.trim_end_matches('/').split('/').all(is_name)
}

fn is_recipient(text: &str) -> bool {
    let is_for_age = |key: PublicKey| matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Rsa { .. });
    let text = text.trim();
    text.starts_with("age1") && made_of(text, "") && text.len() >= 62
        || !text.contains('\n') && PublicKey::from_openssh(text).is_ok_and(is_for_age)
}

fn hours(text: &str) -> Option<(Time, Time)> {
    let time = |text: &str| Time::strptime("%H:%M", text.trim().replace("24:00", "00:00")).ok();
    let (start, end) = text.split_once('-')?;
    time(start).zip(time(end))
}
