//! Commands and requests on one machine, as root. Secrets go only through their standard streams.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kubeplumb_protocol::image_archive::imported_names;
use kubeplumb_protocol::paths::PROGRAM;
use kubeplumb_protocol::request::{HasImages, LackingFiles, LoadImages, Reply, Request, Store, StoreFile};
use kubeplumb_protocol::{file_digest, version};

use crate::Architecture;
use crate::node_binary::{self, Artifact, node_binary};

/// `PATH DIGEST`. A stream that was cut short never takes the program's place.
const RECEIVE: &str = r#"set -e; mkdir -p "${1%/*}"; new=${1%/*}/.kubeplumb-new.$$; trap 'rm -f "$new"' EXIT
cat >"$new"; echo "$2  $new" | sha256sum --check --quiet >&2; chmod 755 "$new"; sync "$new"; mv "$new" "$1""#;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

#[derive(Debug, thiserror::Error)]
#[error("{0} has no kubeplumb")]
pub struct NoProgram(String);

pub trait Transport: Send + Sync {
    /// A command that runs `argv` on the machine, passing on its streams and exit status.
    fn command(&self, argv: &[&OsStr]) -> Result<Command>;

    /// Why that command has failed.
    fn failure(&self, output: &Output) -> anyhow::Error {
        anyhow!("{}", String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: "))
    }

    /// Comes before many commands.
    fn keep_open(&self) {}
}

#[derive(Clone)]
pub struct Host {
    pub name: String,
    transport: Arc<dyn Transport>,
}

/// What goes with a request.
#[derive(Clone, Copy, Default)]
pub struct Streams<'a> {
    pub upload: Option<&'a Path>,
    pub download: Option<&'a File>,
    pub progress: Option<&'a dyn Fn(&str)>,
}

impl Host {
    pub fn new(name: &str, transport: Arc<dyn Transport>) -> Self {
        Self { name: name.into(), transport }
    }

    pub fn command(&self, argv: &[impl AsRef<OsStr>]) -> Result<Command> {
        ensure!(!argv.is_empty(), "name a command to run on {}", self.name);
        self.transport.command(&argv.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    pub fn output(&self, argv: &[&str]) -> Result<Vec<u8>> {
        self.output_with(argv, Stdio::null())
    }

    pub fn output_with(&self, argv: &[&str], input: impl Into<Stdio>) -> Result<Vec<u8>> {
        self.succeeded(self.command(argv)?.stdin(input).output()?)
    }

    pub fn read_file(&self, path: &str) -> Result<Vec<u8>> {
        self.output(&["cat", "--", path])
    }

    pub fn architecture(&self) -> Result<Architecture> {
        let printed = String::from_utf8(self.output(&["uname", "-m"])?)?;
        // A login script may print anything before it.
        printed.split_whitespace().last().unwrap_or_default().parse::<Architecture>().context(self.name.clone())
    }

    fn succeeded(&self, output: Output) -> Result<Vec<u8>> {
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(self.transport.failure(&output).context(self.name.clone()))
        }
    }

    pub fn call<R: Request>(&self, request: &R) -> Result<R::Response> {
        self.call_with(request, Streams::default())
    }

    /// Where the machine's own kubeplumb is older than this one, this one is staged there and answers.
    pub fn call_with<R: Request>(&self, request: &R, streams: Streams) -> Result<R::Response> {
        if let Some(response) = self.exchange(PROGRAM, version::own(), request, streams)? {
            return Ok(response);
        }
        let program = node_binary(self.architecture()?).context(self.name.clone())?;
        let staged = Store::Staged.path(&program.digest);
        if self.output(&["test", "-x", &staged]).is_err() {
            self.send(&program, &staged)?;
        }
        self.exchange(&staged, version::own(), request, streams)?
            .with_context(|| format!("{}: it declined {}", self.name, R::NAME))
    }

    /// For a request that only the machine's own kubeplumb may answer. `None` if that does not know it.
    pub fn ask<R: Request>(&self, request: &R) -> Result<Option<R::Response>> {
        self.exchange(PROGRAM, "0.0.0", request, Streams::default())
    }

    fn exchange<R: Request>(
        &self,
        program: &str,
        at_least: &str,
        request: &R,
        streams: Streams,
    ) -> Result<Option<R::Response>> {
        let line = format!("{}\n", serde_json::json!({R::NAME: request}));
        let upload = streams.upload.map(fs_err::File::open).transpose()?;
        let mut command = self.command(&[program, "node", "request", at_least])?;
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (mut input, replies) = child.stdin.take().zip(child.stdout.take()).context("no pipe")?;
        let (mut replies, mut is_accepted, mut response) = (BufReader::new(replies), false, None);
        // The exit status says why the machine has stopped reading, if it has.
        std::thread::spawn(move || {
            input.write_all(line.as_bytes())?;
            upload.map_or(Ok(0), |mut file| io::copy(&mut file, &mut input))
        });
        for line in replies.by_ref().lines() {
            match serde_json::from_str(&line?) {
                Ok(Reply::Accepted) => is_accepted = true,
                Ok(Reply::Progress(step)) => streams.progress.iter().for_each(|progress| progress(&step)),
                Ok(Reply::Done(done)) => {
                    response = Some(done);
                    break;
                }
                // A login script may print anything.
                Err(_) => {}
            }
        }
        streams.download.map(|mut file| io::copy(&mut replies, &mut file)).transpose()?;
        let output = child.wait_with_output()?;
        match output.status.code() {
            Some(2) if !is_accepted => Ok(None),
            Some(127) if !is_accepted => bail!(NoProgram(self.name.clone())),
            _ => self.succeeded(output).and_then(|_| response.context("the machine's answer is damaged")).map(Some),
        }
    }

    /// Needs no kubeplumb on the machine.
    pub(crate) fn send(&self, Artifact { path, digest }: &Artifact, to: &str) -> Result<()> {
        let file = fs_err::File::open(path)?.into_file();
        self.output_with(&["sh", "-c", RECEIVE, "sh", to, digest], file).map(drop)
    }

    /// The kubeplumb that this machine is to run, and whether it has it.
    ///
    /// A machine that has the whole program keeps it, since that may be the operator's own.
    pub fn program(&self) -> Result<(Artifact, bool)> {
        let present = self.output(&["sha256sum", PROGRAM]).unwrap_or_default();
        let small = node_binary(self.architecture()?).context(self.name.clone())?;
        let has = |program: &Artifact| present.starts_with(program.digest.as_bytes());
        let whole = (!present.is_empty() && !has(&small)).then(|| Artifact::at(node_binary::running())).transpose()?;
        let program = whole.filter(has).unwrap_or(small);
        Ok((program.clone(), has(&program)))
    }

    /// Sends those that the store lacks.
    pub fn upload(&self, store: Store, files: &[Artifact], on_sending: &dyn Fn()) -> Result<()> {
        let lacking = self.call(&LackingFiles(store, files.iter().map(|it| it.digest.clone()).collect()))?;
        files.iter().filter(|it| lacking.contains(&it.digest)).try_for_each(|Artifact { path, digest }| {
            on_sending();
            self.call_with(&StoreFile(store, digest.clone()), Streams { upload: Some(path), ..Streams::default() })
        })
    }

    /// Sends an image archive, unless the machine already holds what is in it.
    pub fn load_images(&self, archive: &Path) -> Result<()> {
        self.transport.keep_open();
        let load = |digest: String| match self.call(&HasImages(digest.clone()))? {
            true => Ok(()),
            false => {
                let request = LoadImages { digest, names: imported_names(archive)? };
                self.call_with(&request, Streams { upload: Some(archive), ..Streams::default() })
            }
        };
        load(file_digest(archive)?).with_context(|| format!("cannot load {}", archive.display()))
    }
}
