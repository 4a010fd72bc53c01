//! A folder in a bucket, through the S3 protocol, which Google Cloud Storage speaks too.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeplumb_protocol::upkeep::Destination;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use ureq::http::Response;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};

use crate::Series;

/// A request must begin within this of its signing.
const VALID: Duration = Duration::from_mins(15);
const ANSWER: Duration = Duration::from_secs(20);
/// What S3 takes in one request.
const MOST_BYTES: u64 = 5 << 30;

pub struct Bucket {
    to: Destination,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    agent: Agent,
}

impl Bucket {
    pub fn new(to: &Destination, secret_key: &[u8]) -> Result<Self> {
        let (name, is_google) = (to.bucket(), to.url.starts_with("gs:"));
        let region = to.region.as_deref().unwrap_or(if is_google { "auto" } else { "us-east-1" });
        let (endpoint, style) = match &to.endpoint {
            Some(endpoint) => (endpoint.clone(), UrlStyle::Path),
            None if is_google => ("https://storage.googleapis.com".into(), UrlStyle::Path),
            // No certificate of Amazon's covers a bucket's name with dots in it.
            None if name.contains('.') => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::Path),
            None => (format!("https://s3.{region}.amazonaws.com"), UrlStyle::VirtualHost),
        };
        let authorities = to.ca.iter().flat_map(|pem| parse_pem(pem.as_bytes())).flatten().filter_map(|it| match it {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        });
        let roots = if to.ca.is_some() { RootCerts::from(authorities) } else { RootCerts::PlatformVerifier };
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(ANSWER))
            .timeout_global(Some(ANSWER));
        let secret_key = String::from_utf8_lossy(secret_key);
        Ok(Self {
            bucket: rusty_s3::Bucket::new(endpoint.parse()?, style, name.to_owned(), region.to_owned())?,
            credentials: Credentials::new(&to.access_key_id, secret_key.trim_start_matches('\u{feff}').trim()),
            agent: config.build().into(),
            to: to.clone(),
        })
    }

    pub fn url_of(&self, name: &str) -> String {
        format!("{}/{name}", self.to.url)
    }

    /// The names that begin with `prefix`.
    pub fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let (mut names, mut action) = (Vec::new(), self.bucket.list_objects_v2(Some(&self.credentials)));
        action.with_prefix(self.to.key_of(prefix));
        loop {
            let mut reply = self.judge("list", self.agent.get(action.sign(VALID).as_str()).call())?;
            let page = ListObjectsV2::parse_response(&reply.body_mut().read_to_string()?)
                .with_context(|| format!("the server of {} does not answer as S3 does", self.to.url))?;
            names.extend(page.contents.iter().filter_map(|object| object.key.rsplit('/').next().map(String::from)));
            let Some(token) = page.next_continuation_token.filter(|token| !token.is_empty()) else { return Ok(names) };
            action.with_continuation_token(token);
        }
    }

    /// Returns once the bucket says that it has as many bytes.
    pub fn upload(&self, name: &str, path: &Path) -> Result<()> {
        let (key, file) = (self.to.key_of(name), File::open(path)?);
        let size = file.metadata()?.len();
        ensure!(size <= MOST_BYTES, "the backup has {} MiB, and no more than 5 GiB are uploaded", size >> 20);
        let url = self.bucket.put_object(Some(&self.credentials), &key).sign(VALID);
        let request = self.agent.put(url.as_str()).config().timeout_global(Some(transfer_time(size))).build();
        self.judge("write to", request.send(file))?;
        let stored = self.size_of(name)?;
        ensure!(stored == size, "{} has {stored} of the backup's {size} bytes", self.url_of(name));
        Ok(())
    }

    pub fn download(&self, name: &str, mut to: &File) -> Result<()> {
        let key = self.to.key_of(name);
        let url = self.bucket.get_object(Some(&self.credentials), &key).sign(VALID);
        let request = self.agent.get(url.as_str()).config().timeout_global(Some(transfer_time(MOST_BYTES))).build();
        std::io::copy(&mut self.judge(&format!("read {name} in"), request.call())?.body_mut().as_reader(), &mut to)?;
        Ok(())
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let key = self.to.key_of(name);
        let url = self.bucket.delete_object(Some(&self.credentials), &key).sign(VALID);
        self.judge("delete in", self.agent.delete(url.as_str()).call()).map(drop)
    }

    /// Does all that a backup will, with an empty object.
    pub fn rehearse(&self, name: &str) -> Result<()> {
        self.upload(name, tempfile::NamedTempFile::new()?.path())?;
        ensure!(self.list(name)?.iter().any(|it| it == name), "{} does not list what it was given", self.to.url);
        self.delete(name)
    }

    /// The name of the last scheduled backup of the only cluster that is called so.
    pub fn newest(&self, cluster: &str) -> Result<String> {
        let names = self.list(&format!("{cluster}-"))?.into_iter();
        let mut own = Vec::from_iter(names.filter_map(|name| Some((Series::of_file(cluster, &name)?, name))));
        own.sort_by(|(_, a), (_, b)| b.cmp(a));
        own.dedup_by(|(a, _), (b, _)| a.prefix() == b.prefix());
        match &own[..] {
            [] => bail!("{} holds no backup of cluster `{cluster}`", self.to.url),
            [(_, name)] => Ok(name.clone()),
            _ => bail!(
                "several clusters were called `{cluster}`, so name one's backup: {}",
                Vec::from_iter(own.iter().map(|(_, name)| self.url_of(name))).join(", ")
            ),
        }
    }

    fn size_of(&self, name: &str) -> Result<u64> {
        let key = self.to.key_of(name);
        let url = self.bucket.head_object(Some(&self.credentials), &key).sign(VALID);
        let reply = self.judge("read back from", self.agent.head(url.as_str()).call())?;
        let size = reply.headers().get("content-length").and_then(|it| it.to_str().ok()?.parse().ok());
        size.with_context(|| format!("{} has no size", self.url_of(name)))
    }

    /// Of a refusal it quotes only the code, since the rest can repeat the signed request.
    fn judge(&self, verb: &str, reply: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
        let failed = |cause| anyhow!("cannot {verb} {}: {cause}", self.to.url);
        let mut reply = reply.map_err(|error| failed(error.to_string()))?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let body = reply.body_mut().read_to_string().unwrap_or_default();
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default();
        let advice = match code {
            "InvalidAccessKeyId" => "; check `backups.accessKeyID`",
            "SignatureDoesNotMatch" => "; check `backups.secretAccessKey`",
            "NoSuchBucket" => "; make the bucket first",
            "PermanentRedirect" | "AuthorizationQueryParametersError" => "; check `backups.region`",
            _ => "",
        };
        Err(failed(format!("{} {code:.60}{advice}", reply.status())))
    }
}

/// At 512 KiB a second, so that a stalled transfer ends.
fn transfer_time(bytes: u64) -> Duration {
    ANSWER + Duration::from_secs(bytes >> 19)
}
