//! A client on a host, which asks the API through its balancer until it is told to stop or the host reboots.

use super::hosts::Hosts;

/// Prints the time of each answer that the API gives a worker.
const ASK: &str = "while :; do curl -sfm 2 -o /dev/null --cacert /etc/kubernetes/pki/ca.crt \
    --cert /var/lib/kubelet/pki/kubelet-client-current.pem https://127.0.0.1:10291/api/v1/services && date +%s.%N; \
    sleep 0.2; done >/var/answers";

pub struct ApiWatch(&'static str);

impl ApiWatch {
    pub fn start(hosts: &Hosts, on: &'static str) -> Self {
        hosts.sh(on, &format!("echo '{ASK}' >/run/ask; systemd-run -q --collect --unit=ask sh /run/ask"));
        Self(on)
    }

    /// It is no assertion, since it depends on the machine's load.
    pub fn print_longest_silence(self, hosts: &Hosts) {
        let answers = hosts.sh(self.0, "systemctl stop ask || true; cat /var/answers");
        let times = Vec::from_iter(answers.lines().flat_map(str::parse::<f64>));
        let longest = times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
        print!("(the longest wait for one of {} answers of the API: {longest:.1} s) ", times.len());
    }
}
