//! Fetches a node's files from a shell on it, until the rules have all that they ask for.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Mutex;

use anyhow::{Result, bail, ensure};
use kubeplumb_doctor::cluster::{self, Examined, NodeInfo, Options};
use kubeplumb_model::files::{Fetched, Request};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// Each goes one step further along files that name other files.
const MAX_BATCHES: usize = 100;
/// Far more than a node's configuration. It bounds what a hostile node can make this machine keep.
const MAX_BYTES: u64 = 32 << 20;

/// One that runs `Shell::command`.
pub struct Shell {
    input: Pin<Box<dyn AsyncWrite>>,
    output: BufReader<Pin<Box<dyn AsyncRead>>>,
    mark: String,
}

impl Shell {
    /// `mark` ends each answer, so no file may hold it.
    pub fn command(root: &str, mark: &str) -> [String; 6] {
        ["/bin/sh", "-c", Fetched::SCRIPT, "kubeplumb-doctor", root, mark].map(String::from)
    }

    pub fn new(input: impl AsyncWrite + 'static, output: impl AsyncRead + 'static, mark: String) -> Self {
        Self { input: Box::pin(input), output: BufReader::new(Box::pin(output.take(MAX_BYTES))), mark: mark + " " }
    }

    async fn fetch(&mut self, requests: Vec<Request>, files: &mut Fetched) -> Result<()> {
        let lines: String = requests.iter().map(Request::to_string).collect();
        let send = async { Ok(self.input.write_all(lines.as_bytes()).await?) };
        let receive = async {
            for request in requests {
                let mut answer = Vec::new();
                let (length, succeeded) = loop {
                    let start = answer.len();
                    ensure!(self.output.read_until(b'\n', &mut answer).await? > 0, "its shell stopped answering");
                    let line = &answer[start..];
                    // An exit status has at most three digits.
                    let mut places = line.len().saturating_sub(self.mark.len() + 4)..line.len();
                    if let Some(at) = places.find(|at| line[*at..].starts_with(self.mark.as_bytes())) {
                        break (start + at, line.ends_with(b" 0\n"));
                    }
                };
                answer.truncate(length);
                files.add(request, answer, succeeded);
            }
            Ok(())
        };
        tokio::try_join!(send, receive).map(drop)
    }
}

pub struct Reader {
    options: Options,
    /// What the last node was asked. Most are alike, so the next is asked all of that at once.
    usual: Mutex<Vec<Request>>,
}

impl Reader {
    pub fn new(options: Options) -> Self {
        Self { options, usual: Mutex::default() }
    }

    pub async fn read(&self, mut shell: Shell, info: &NodeInfo) -> Result<Examined> {
        let (mut files, mut wanted) = (Fetched::default(), self.usual.lock().expect("no holder panics").clone());
        for _ in 0..MAX_BATCHES {
            shell.fetch(wanted, &mut files).await?;
            let (info, options) = (info.clone(), self.options);
            let judge = move || (files.run(|files| cluster::examine(files, &info, options)), files);
            let ((examined, asked), known): ((_, BTreeSet<_>), _) = tokio::task::spawn_blocking(judge).await?;
            files = known;
            wanted = asked.iter().filter(|request| !files.has(request)).cloned().collect();
            if wanted.is_empty() {
                ensure!(examined.has_kubelet(), "its kubelet's configuration was not found");
                let is_of_process =
                    |path: &str| path.strip_prefix("/proc/").is_some_and(|it| it.starts_with(char::is_numeric));
                *self.usual.lock().expect("no holder panics") =
                    asked.into_iter().filter(|it| !is_of_process(&it.path)).collect();
                return Ok(examined);
            }
        }
        bail!("its files name one another more than {MAX_BATCHES} deep")
    }
}
