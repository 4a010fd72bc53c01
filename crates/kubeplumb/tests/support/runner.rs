//! Runs tests one at a time. Those that share a cluster get a new one only after a failure.

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use libtest_mimic::{Arguments, Trial};

pub type Named<F> = (&'static str, F);
pub type Sharing<Shared> = Named<fn(&mut Shared)>;

/// Pairs each test function with its name.
#[macro_export]
macro_rules! named {
    ($($test:path),* $(,)?) => { &[$((stringify!($test), $test)),*] };
}

/// `reset` must undo whatever a test that passed has left.
pub fn run<Shared: Send + 'static>(
    make: fn() -> Shared,
    reset: fn(&mut Shared),
    sharing: &[Sharing<Shared>],
    alone: &[Named<fn()>],
) -> ExitCode {
    let kept = Arc::new(Mutex::new(None));
    let trial = |name, test: Box<dyn FnOnce(Option<Shared>) -> Option<Shared> + Send>| {
        let kept = Arc::clone(&kept);
        Trial::test(name, move || {
            let (began, shared) = (Instant::now(), kept.lock().unwrap().take());
            let shared = test(shared);
            *kept.lock().unwrap() = shared;
            print!("({} s) ", began.elapsed().as_secs());
            Ok(())
        })
    };
    let sharing = sharing.iter().map(|&(name, test)| {
        let with_shared = move |shared: Option<Shared>| {
            let mut shared = shared.unwrap_or_else(make);
            test(&mut shared);
            reset(&mut shared);
            Some(shared)
        };
        trial(name, Box::new(with_shared))
    });
    let alone = alone.iter().map(|&(name, test)| {
        let without_shared = move |shared| {
            drop(shared);
            test();
            None
        };
        trial(name, Box::new(without_shared))
    });
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, sharing.chain(alone).collect()).exit_code()
}
