//! A scripted API server on loopback, for tests.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

/// The status with which `serve` drops the connection instead of answering.
pub const HANG_UP: u16 = 0;

/// Returns a kubeconfig. `answer` gets each request's method, its path with the query, and its body.
pub fn serve(mut answer: impl FnMut(&str, &str, Value) -> (u16, Value) + Send + 'static) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let head: Vec<_> = request.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let Some((method, rest)) = head.first().and_then(|line| line.split_once(' ')) else { continue };
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let body = serde_json::from_reader(request.take(length.unwrap_or(0))).unwrap_or_default();
            let (code, reply) = answer(method, rest.trim_end_matches(" HTTP/1.1"), body);
            if code != HANG_UP {
                let _ = writeln!(
                    &client,
                    "HTTP/1.1 {code} -\r\nConnection: close\r\nDate: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\n{reply}"
                );
            }
        }
    });
    json!({
        "clusters": [{"name": "fake", "cluster": {"server": server}}],
        "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        "current-context": "fake",
    })
}

pub fn refusal(code: u16, details: Value) -> (u16, Value) {
    let reason = if code == 404 { "NotFound" } else { "" };
    let message = format!("refused with {code}");
    (code, json!({"status": "Failure", "code": code, "reason": reason, "message": message, "details": details}))
}

pub fn list(items: impl IntoIterator<Item = Value>) -> (u16, Value) {
    (200, json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(items)}))
}
