use kubeplumb_protocol::upkeep::{BUCKET_KEY, Backups};

use kubeplumb_spec::{Spec, parse};

fn check(text: &str) -> Result<Spec, String> {
    let text = format!("apiVersion: kubeplumb/v1\nkind: Cluster\nname: shop\nkubernetes: '1.34'\n{text}");
    let checked = parse("cluster.yaml", &text, "/".as_ref());
    checked
        .spec
        .ok_or_else(|| checked.findings.iter().map(|it| format!("{}: {}; {}", it.at, it.message, it.help)).collect())
}

#[test]
fn backups_are_left_to_the_cluster_unless_the_spec_says() {
    let backups = |text| check(text).unwrap().backups;
    assert_eq!([backups(""), backups("backups: false")], [None, Some(None)]);
    assert_eq!(
        [backups("backups: true"), backups("backups: {}")],
        [Some(Some(Backups::default())), Some(Some(Backups::default()))]
    );
    let spec = check("backups: {every: 1h30m, to: 'gs://vault/a/b/', accessKeyID: GOOG1, secretAccessKey: {env: KEY}}")
        .unwrap();
    let Backups { every_seconds, keep, to, .. } = spec.backups.flatten().unwrap();
    let to = to.unwrap();
    assert_eq!((every_seconds, keep, to.bucket(), &*to.key_of("x.age")), (5400, 8, "vault", "a/b/x.age"));
    assert_eq!(spec.groups[0].files[BUCKET_KEY].mode, 0o600);
}

#[test]
fn a_window_is_read_as_people_write_it() {
    for (written, read) in [
        ("{days: [sun, sat], hours: 22:00-02:30, timeZone: Europe/Berlin}", "sat,sun 22:00-02:30 Europe/Berlin"),
        ("{days: sat, hours: '2:00 - 24:00'}", "sat 02:00-00:00 UTC"),
        ("{}", "mon,tue,wed,thu,fri,sat,sun 00:00-00:00 UTC"),
    ] {
        let spec = check(&format!("maintenance:\n  window: {written}")).unwrap();
        assert_eq!(spec.maintenance.window.unwrap().to_string(), read);
    }
}

#[test]
fn what_could_not_work_is_refused_at_its_line() {
    for (text, cause) in [
        ("backups: {every: 10s}", "from 30s"),
        ("backups: {keep: 0}", "backups.keep"),
        ("backups: {to: 'https://vault.example.com'}", "s3:// or gs://"),
        ("backups: {to: 's3://vault/../other'}", "s3:// or gs://"),
        ("backups: {to: 's3://key:hunter2@vault'}", "secret"),
        ("backups: {to: 's3://vault'}", "needs `accessKeyID`"),
        ("backups: {to: 's3://vault', accessKeyID: A, secretAccessKey: hunter2}", "must be a map"),
        ("backups: {region: eu-west-1}", "no effect without `to`"),
        ("backups: {recipients: [age1short]}", "public key"),
        ("maintenance: {window: {days: []}}", "would never open"),
        ("maintenance: {window: {days: [saturday]}}", "`sat`"),
        ("maintenance: {window: {hours: 25:00-26:00}}", "two times of day"),
        ("maintenance: {window: {timeZone: Mars/Olympus}}", "time zone"),
    ] {
        let refusal = check(text).expect_err(text);
        assert!(
            refusal.starts_with("cluster.yaml:5") && refusal.contains(cause) && !refusal.contains("hunter2"),
            "{refusal}"
        );
    }
}
