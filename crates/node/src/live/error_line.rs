//! Finds, in a program's last output, the line that says why it stopped.

const MAX_CHARACTERS: usize = 8000;

pub fn pick(log: &str) -> String {
    // klog puts a value of several lines below its message.
    let log = log.replace("=<\n\t", "=").replace("=<\n", "=").replace("\n\t", " ");
    let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = |test: fn(&str) -> bool| lines.iter().rev().find(|line| test(line));
    let line = last(is_fatal).or_else(|| last(|line| is_klog(line, 'E'))).or(lines.last());
    line.map_or_else(|| "it printed nothing".into(), |line| line.chars().take(MAX_CHARACTERS).collect())
}

fn is_fatal(line: &str) -> bool {
    const STARTS: [&str; 6] = ["Error:", "error:", "error execution", "panic:", "containerd:", "invalid "];
    const PARTS: [&str; 7] = [
        "command failed",
        "\"Failed to start",
        "Error starting",
        "flag provided but not defined",
        "failed to load plugin io.containerd.grpc.v1.cri",
        "\"level\":\"fatal\"",
        "failed to verify flags",
    ];
    is_klog(line, 'F')
        || STARTS.iter().any(|start| line.starts_with(start))
        || PARTS.iter().any(|part| line.contains(part))
}

fn is_klog(line: &str, level: char) -> bool {
    line.strip_prefix(level).and_then(|rest| rest.get(..4)).is_some_and(|date| date.bytes().all(|b| b.is_ascii_digit()))
}

/// Takes the time, stream and tag off each line of a container's log file.
pub fn from_container_log(log: &str) -> String {
    let lines: Vec<&str> = log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)).collect();
    pick(&lines.join("\n"))
}

/// A program may quote its configuration when it fails, and its error goes to the API.
pub fn mask(mut message: String, secret: &str) -> String {
    let words = secret.split(|c: char| c.is_whitespace() || "=:,\"'".contains(c));
    for text in secret.lines().map(str::trim).chain(words).filter(|text| text.len() >= 6) {
        message = message.replace(text, "***");
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_preferred_to_later_noise() {
        let cause = r#"E0101 10:00:01.0 7 kubelet.go:1] "Failed to start ContainerManager" err="no memory""#;
        let log = format!("I0101 10:00:00.0 starting\n{cause}\nE0101 10:00:01.1 7 event.go:2] unrelated\n");
        assert_eq!(pick(&log), cause);
        assert_eq!(pick("E0101 1 \"Failed\" err=<\n\tone\n\ttwo\n >\n"), "E0101 1 \"Failed\" err=one two");
        assert_eq!(pick("panic: unknown gate\n\ngoroutine 1:\nmain.go:5"), "panic: unknown gate");
        assert_eq!(
            from_container_log("2026-01-01T00:00:00Z stderr F Error: unknown flag: --x\n"),
            "Error: unknown flag: --x"
        );
    }

    #[test]
    fn a_value_of_several_lines_is_whole_in_a_containers_log() {
        let lines = ["E0101 1 \"command failed\" err=<", "\tone", "\ttwo", " >"];
        let log = lines.map(|line| format!("2026-01-01T00:00:00Z stderr F {line}\n")).concat();
        assert_eq!(from_container_log(&log), "E0101 1 \"command failed\" err=one two");
    }

    #[test]
    fn a_quoted_secret_is_masked() {
        assert_eq!(mask("bad token 'hunter22' in line 1".into(), "key: \"hunter22\"\n"), "bad token '***' in line 1");
    }
}
