//! Requests to a cloud's API, repeated while it throttles or fails in passing.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};
use ureq::tls::{RootCerts, TlsConfig};

const MAX_BODY_BYTES: u64 = 64 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const REPEATS: usize = 10;
/// An endpoint that does not answer at all is more likely wrong than busy.
const REPEATS_UNANSWERED: usize = 4;

pub struct Http(Agent);

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// What every cloud means by "try again".
    pub fn is_passing(&self) -> bool {
        matches!(self.status, 429 | 500 | 502 | 503 | 504)
    }

    /// Null for an empty body.
    pub fn json(&self) -> Result<Value> {
        if self.body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&self.body).with_context(|| format!("an answer with status {} is not JSON", self.status))
    }

    fn asked_pause(&self) -> Option<Duration> {
        let seconds = self.headers.get("retry-after")?.to_str().ok()?.parse().ok()?;
        Some(Duration::from_secs(seconds).min(3 * LONGEST_PAUSE))
    }
}

impl Default for Http {
    fn default() -> Self {
        Self::with_tls(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
    }
}

impl Http {
    pub fn with_tls(tls: TlsConfig) -> Self {
        let config = Agent::config_builder()
            .tls_config(tls)
            .user_agent(concat!("kubeplumb/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect would carry a token in a header of the cloud's own to wherever it points.
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_global(Some(Duration::from_secs(180)));
        Self(config.build().into())
    }

    /// Gives the first reply for which `repeats` is false, or the last one, whatever its status.
    ///
    /// `request` is called for each try, so that it can sign afresh. One that got no answer is sent again too:
    /// it must do no harm twice. An error names only the host and the path.
    pub fn send(
        &self,
        mut request: impl FnMut() -> Result<Request<Vec<u8>>>,
        mut repeats: impl FnMut(&Reply) -> bool,
    ) -> Result<Reply> {
        let mut pauses = growing_pauses(LONGEST_PAUSE).with_max_times(REPEATS).build();
        let mut unanswered = 0;
        loop {
            let request = request()?;
            let host = request.uri().authority().and_then(|it| it.as_str().rsplit('@').next());
            let place = format!("{}{}", host.unwrap_or_default(), request.uri().path());
            match (self.once(request), pauses.next()) {
                (Ok(reply), Some(pause)) if repeats(&reply) => thread::sleep(reply.asked_pause().unwrap_or(pause)),
                (Ok(reply), _) => return Ok(reply),
                (Err(error), Some(pause)) if is_passing(&error) && unanswered < REPEATS_UNANSWERED => {
                    unanswered += 1;
                    thread::sleep(pause);
                }
                (Err(error), _) => return Err(error).with_context(|| format!("cannot reach {place}")),
            }
        }
    }

    fn once(&self, request: Request<Vec<u8>>) -> Result<Reply, ureq::Error> {
        let has_body = !request.body().is_empty() || !matches!(request.method().as_str(), "GET" | "HEAD" | "DELETE");
        let response = if has_body { self.0.run(request) } else { self.0.run(request.map(drop)) };
        let (head, body) = response?.into_parts();
        let body = body.into_with_config().limit(MAX_BODY_BYTES).read_to_string()?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }
}

/// Asks until there is an answer, less and less often. `what` completes "gave up waiting for".
pub fn wait_for<T>(what: &str, time_limit: Duration, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = Instant::now();
    let pauses = growing_pauses(Duration::from_secs(4)).without_max_times().build();
    for pause in pauses.take_while(|_| start.elapsed() < time_limit) {
        if let Some(answer) = ask()? {
            return Ok(answer);
        }
        thread::sleep(pause);
    }
    bail!("gave up waiting for {what} after {} minutes; the same command goes on from here", time_limit.as_secs() / 60)
}

fn growing_pauses(longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(longest).with_jitter()
}

fn is_passing(error: &ureq::Error) -> bool {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
    matches!(error, Io(_) | Timeout(_) | HostNotFound | ConnectionFailed)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// Answers with each status in turn, and hangs up for 0.
    fn ask(statuses: &'static [u16]) -> Result<Reply> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://user:hidden@{}/things?key=hidden", listener.local_addr().unwrap());
        thread::spawn(move || {
            for (status, stream) in statuses.iter().zip(listener.incoming().flatten()) {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                if *status != 0 {
                    write!(&stream, "HTTP/1.1 {status} X\r\nconnection: close\r\nretry-after: 0\r\n\r\n{{}}").unwrap();
                }
            }
        });
        let direct = Http(Agent::config_builder().proxy(None).http_status_as_error(false).build().into());
        direct.send(|| Ok(Request::get(&url).body(Vec::new())?), Reply::is_passing)
    }

    #[test]
    fn only_passing_failures_are_repeated_and_not_for_ever() {
        assert_eq!(ask(&[429, 0, 503, 200]).unwrap().status, 200);
        assert_eq!(ask(&[403, 200]).unwrap().status, 403);
        assert_eq!(ask(&[429; REPEATS + 1]).unwrap().status, 429);
    }

    #[test]
    fn an_error_names_the_place_without_its_secrets() {
        let error = format!("{:#}", ask(&[0; REPEATS_UNANSWERED + 1]).err().unwrap());
        assert!(error.contains("/things") && !error.contains("hidden"), "{error}");
    }
}
