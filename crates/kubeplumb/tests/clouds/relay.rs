//! Gives a machine the stand-in's API, which listens on the test's own loopback, on its loopback too.

use std::fs::{self, File};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use nix::sched::{CloneFlags, setns};

use crate::support::Run;
use crate::support::hosts::Hosts;

/// `variables` are those of the cluster's commands, which lead to nothing but the stand-in.
pub fn lead_to_the_stand_in(hosts: &Hosts, name: &str, variables: &[(String, String)]) {
    let mut unit = String::from("[Service]\n");
    let mut ports = Vec::new();
    for (key, value) in
        variables.iter().filter(|(key, _)| ["AWS_", "GOOGLE_", "CLOUDSDK_"].iter().any(|it| key.starts_with(it)))
    {
        ports.extend(
            value.strip_prefix("http://127.0.0.1:").and_then(|rest| rest.split('/').next()?.parse::<u16>().ok()),
        );
        if let Ok(text) = fs::read_to_string(value) {
            write(hosts, name, value, &text);
        }
        unit += &format!("Environment={key}={value}\n");
    }
    write(hosts, name, "/etc/systemd/system/kubeplumb-controller.service.d/stand-in.conf", &unit);
    hosts.sh(name, "systemctl daemon-reload");
    // Keystone and Nova, whose addresses are in the cloud config and the catalogue.
    let ports = ports.first().map_or(vec![5000, 8774], |port| vec![*port]);
    let network = File::open(hosts.first_process(name).join("ns/net")).unwrap();
    let listen = move || {
        setns(network, CloneFlags::CLONE_NEWNET).unwrap();
        Vec::from_iter(ports.into_iter().map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap()))
    };
    for listener in thread::spawn(listen).join().unwrap() {
        thread::spawn(move || listener.incoming().flatten().for_each(|inside| _ = pass_on(inside)));
    }
}

fn write(hosts: &Hosts, name: &str, path: &str, text: &str) {
    hosts.command(name, &["install", "-D", "/dev/stdin", path]).feed(text.as_bytes()).exits(0);
}

fn pass_on(inside: TcpStream) -> io::Result<()> {
    let outside = TcpStream::connect(inside.local_addr()?)?;
    for (mut from, mut to) in [(inside.try_clone()?, outside.try_clone()?), (outside, inside)] {
        thread::spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
    }
    Ok(())
}
