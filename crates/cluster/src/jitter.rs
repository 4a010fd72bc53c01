//! How long things take when every node does them at once.

use std::time::Duration;

/// A modest API server takes this many new connections or writes each second.
const EACH_SECOND: u32 = 200;

/// The time over which that many agents spread their return after an outage.
pub fn spread(nodes: usize) -> Duration {
    Duration::from_secs(nodes as u64) / EACH_SECOND
}

/// The time in which that many agents can each be told something, and answer.
pub fn exchange(nodes: usize) -> Duration {
    spread(nodes) * 4
}

/// The wait before an agent tries again. It is random, and grows with the cluster and with the outage.
pub fn pause(nodes: usize, outage: Duration, random: &mut fastrand::Rng) -> Duration {
    let longest = (outage / 20).clamp(Duration::from_millis(400), Duration::from_secs(10));
    longest.max(spread(nodes)).mul_f64(0.1 + 0.9 * random.f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_of_an_outage_brings_a_stampede() {
        let mut random = fastrand::Rng::with_seed(1);
        for nodes in [500, 5000] {
            let mut attempts = [0; 120];
            for _ in 0..nodes {
                let mut now = pause(nodes, Duration::ZERO, &mut random);
                while let Some(count) = attempts.get_mut(now.as_secs() as usize) {
                    *count += 1;
                    now += pause(nodes, now, &mut random);
                }
            }
            assert!(attempts.iter().all(|&count| count < 3 * EACH_SECOND), "{attempts:?}");
        }
    }
}
