//! A live line for each busy node on a terminal, and plain lines elsewhere. No wait is silent for long.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use kubeplumb_workflows::Event;

const SILENCE: Duration = Duration::from_millis(4500);

pub struct Display {
    screen: Arc<Mutex<Screen>>,
    /// The thread that breaks a silence, which ends with its sender.
    reminder: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Screen {
    began: Instant,
    last_line: Instant,
    /// What the cluster as a whole is busy with.
    step: (String, Instant),
    bars: MultiProgress,
    busy: BTreeMap<String, ProgressBar>,
}

/// Held while the user types, so that no reminder is printed into the prompt.
pub static PROMPT: Mutex<()> = Mutex::new(());

/// For work that reports nothing. It is named only if it takes long.
pub fn waiting<T>(step: &str, work: impl FnOnce() -> T) -> T {
    let display = Display::new();
    lock(&display.screen).step.0 = step.into();
    work()
}

impl Display {
    pub fn new() -> Self {
        let (now, bars, (sender, ended)) = (Instant::now(), MultiProgress::new(), mpsc::channel());
        let screen = Screen { began: now, last_line: now, step: ("working".into(), now), bars, busy: BTreeMap::new() };
        let screen = Arc::new(Mutex::new(screen));
        let shared = screen.clone();
        let reminder = std::thread::spawn(move || {
            while ended.recv_timeout(SILENCE / 10) == Err(RecvTimeoutError::Timeout) {
                let (_no_prompt, mut screen) = (PROMPT.lock(), lock(&shared));
                screen.reminder().inspect(|line| screen.log(line));
            }
        });
        Self { screen, reminder: Some((sender, reminder)) }
    }

    pub fn show(&self, event: Event) {
        lock(&self.screen).show(event);
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        // It must not print into the result.
        let _ = self.reminder.take().map(|(sender, thread)| (drop(sender), thread.join()));
    }
}

fn lock(screen: &Mutex<Screen>) -> MutexGuard<'_, Screen> {
    screen.lock().expect("showing progress does not panic")
}

impl Screen {
    fn show(&mut self, event: Event) {
        match event {
            Event::Step(step) => {
                self.step =
                    (if step.starts_with("warning") { self.step.0.clone() } else { step.into() }, Instant::now());
                self.log(step);
            }
            Event::Awaiting(step) => self.step = (step.into(), Instant::now()),
            Event::NodeDone { name, outcome } => {
                self.busy.remove(name).inspect(|bar| self.bars.remove(bar));
                self.log(&format!("{name}: {outcome}"));
            }
            Event::Node { name, doing } => {
                let bar = self.busy.entry(name.to_owned()).or_insert_with(|| spinner(&self.bars, name));
                if bar.message() != doing {
                    bar.set_message(doing.to_owned());
                    bar.reset_elapsed();
                    if self.bars.is_hidden() {
                        self.log(&format!("{name}: {doing}"));
                    }
                }
            }
        }
    }

    /// `None` while a line is recent, or spinners show the time.
    fn reminder(&self) -> Option<String> {
        const NAMED: usize = 3;
        if self.last_line.elapsed() < SILENCE || !self.bars.is_hidden() && !self.busy.is_empty() {
            return None;
        }
        let mut nodes = Vec::from_iter(&self.busy);
        nodes.sort_by_key(|(_, bar)| bar.elapsed());
        let one = |(name, bar): &(&String, &ProgressBar)| {
            format!("; {name} ({}, {} s)", bar.message(), bar.elapsed().as_secs())
        };
        let (step, since) = &self.step;
        Some(format!(
            "still {step}, after {} s{}",
            since.elapsed().as_secs(),
            String::from_iter(nodes.iter().take(NAMED).map(one))
        ))
    }

    fn log(&mut self, line: &str) {
        self.last_line = Instant::now();
        self.bars.suspend(|| super::say(&format!("{:>5.1}s {line}", self.began.elapsed().as_secs_f64())));
    }
}

fn spinner(bars: &MultiProgress, name: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{spinner:>6.cyan} {prefix}: {wide_msg} {elapsed}").expect("it is a template");
    let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    let bar = bars.add(bar.with_prefix(name.to_owned()));
    if !bars.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

#[test]
fn a_silence_is_broken_with_what_is_awaited_and_for_how_long() {
    let (ago, bars) = (
        Instant::now() - Duration::from_secs(60),
        MultiProgress::with_draw_target(indicatif::ProgressDrawTarget::hidden()),
    );
    let mut screen =
        Screen { began: ago, last_line: ago, step: ("rolling out".into(), ago), bars, busy: BTreeMap::new() };
    assert!(screen.reminder().unwrap().starts_with("still rolling out, after 6"));
    screen.show(Event::Node { name: "a", doing: "draining" });
    screen.last_line = Instant::now() + Duration::from_secs(60);
    assert_eq!(screen.reminder(), None);
    screen.last_line = ago;
    assert!(screen.reminder().unwrap().contains("; a (draining, "));
}
