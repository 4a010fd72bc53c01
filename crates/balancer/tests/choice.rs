//! Which server a connection goes to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, Stream};

/// Answers every request with that status.
fn server(status: u16) -> SocketAddr {
    let pair = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(pair.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![pair.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut connection = ServerConnection::new(config.clone()).unwrap();
            let mut stream = Stream::new(&mut connection, &mut socket);
            let _ = stream
                .read(&mut [0; 4096])
                .and_then(|_| write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: 0\r\n\r\n"));
        }
    });
    address
}

#[test]
fn a_ready_server_comes_before_one_that_hides_its_state_and_that_before_an_unready_one() {
    let closed = "127.0.0.1:1".parse().unwrap();
    let servers = [closed, server(500), server(403), server(200)];
    let chosen = |count| kubeplumb_balancer::connect(&servers[..count]).map(|stream| stream.peer_addr().unwrap());
    assert_eq!([1, 2, 3, 4].map(chosen), [None, Some(servers[1]), Some(servers[2]), Some(servers[3])]);
}
