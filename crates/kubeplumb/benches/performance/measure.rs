//! Clocks, medians and Markdown tables.

use std::fs;
use std::time::Instant;

/// In seconds.
pub fn time<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

pub fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

pub fn seconds(time: f64) -> String {
    format!("{time:.*} s", if time < 3.0 { 2 } else { 1 })
}

/// A field of /proc/PID/status or /proc/meminfo.
pub fn mebibytes(text: &str, field: &str) -> Option<f64> {
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(value.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

pub fn hardware() -> String {
    let read = |name| fs::read_to_string(format!("/proc/{name}")).unwrap();
    let processors = read("cpuinfo");
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": ")).unwrap_or_default().1;
    let memory = mebibytes(&read("meminfo"), "MemTotal").unwrap() / 1024.0;
    let cores = std::thread::available_parallelism().unwrap();
    format!(
        "{cores} cores of {model}, {memory:.0} GiB, load {} at the start",
        read("loadavg").split(' ').next().unwrap()
    )
}

pub fn header(titles: &[&str]) {
    println!("\n| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

pub fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}
