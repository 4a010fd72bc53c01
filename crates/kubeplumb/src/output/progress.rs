//! A live line for each busy node on a terminal, and plain lines elsewhere.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use kubeplumb_workflows::Event;

pub struct Display {
    began: Instant,
    bars: MultiProgress,
    busy: Mutex<BTreeMap<String, ProgressBar>>,
}

impl Display {
    pub fn new() -> Self {
        Self { began: Instant::now(), bars: MultiProgress::new(), busy: Mutex::default() }
    }

    pub fn show(&self, event: Event) {
        let mut busy = self.busy.lock().expect("showing progress does not panic");
        match event {
            Event::Step(step) => self.log(step),
            Event::NodeDone { name, outcome } => {
                busy.remove(name).inspect(|bar| self.bars.remove(bar));
                self.log(&format!("{name}: {outcome}"));
            }
            Event::Node { name, doing } => {
                let bar = busy.entry(name.to_owned()).or_insert_with(|| self.spinner(name));
                if bar.message() != doing && self.bars.is_hidden() {
                    self.log(&format!("{name}: {doing}"));
                }
                bar.set_message(doing.to_owned());
            }
        }
    }

    fn log(&self, line: &str) {
        self.bars.suspend(|| anstream::eprintln!("{:>5.1}s {line}", self.began.elapsed().as_secs_f64()));
    }

    fn spinner(&self, name: &str) -> ProgressBar {
        let style = ProgressStyle::with_template("{spinner:>6.cyan} {prefix}: {wide_msg}").expect("it is a template");
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        let bar = self.bars.add(bar.with_prefix(name.to_owned()));
        if !self.bars.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        bar
    }
}
