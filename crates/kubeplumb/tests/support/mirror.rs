//! An HTTP proxy that knows one site: a folder of Debian packages.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};

use super::hosts::OPERATOR;

/// Returns the proxy's URL.
pub fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind((OPERATOR, 0)).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let folder = folder.clone();
            std::thread::spawn(move || answer(&client, &folder));
        }
    });
    url
}

fn answer(mut client: &TcpStream, folder: &Path) -> io::Result<()> {
    for line in BufReader::new(client).lines() {
        let line = line?;
        let Some(request) = line.strip_prefix("GET http://packages.invalid/") else { continue };
        let (status, body) = match std::fs::read(folder.join(request.split(' ').next().unwrap())) {
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len())?;
        client.write_all(&body)?;
    }
    Ok(())
}
