use crate::rack::Rack;

pub fn expired_certificates_are_repaired_and_a_backup_is_taken_over_ssh(rack: &mut Rack) {
    let cluster = rack.with_nodes(&["cp1"]);
    cluster.expire_certificates("rack", "cp1", &[]);
    cluster.run(&["renew", "--yes"]).exits(0);
    cluster.sh("cp1", "kubeplumb resume");
    crate::support::eventually("all is proved", || cluster.run(&["verify"]).code == Some(0));
    cluster.run(&["backup", "saved.age"]).exits(0);
    assert!(std::fs::metadata(cluster.path("saved.age")).unwrap().len() > 100_000);
}
