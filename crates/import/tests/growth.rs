//! Work grows in step with the input. Allocations stand for it, since their count does not depend on the machine.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use kubeplumb_import::{Given, openshift};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn allocations(hosts: usize) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hosts");
    let lines = (0..hosts).map(|n| format!("h{n} openshift_node_labels=\"{{'region': 'app', 'rack': 'r{n}'}}\""));
    let head = "[OSEv3:children]\nmasters\nnodes\n[masters]\nm\n[nodes]\nm\n";
    std::fs::write(&path, format!("{head}{}", lines.collect::<Vec<_>>().join("\n"))).unwrap();
    let before = ALLOCATIONS.load(Relaxed);
    let given = Given { kubernetes: Some("1.34".into()), ..Given::default() };
    let imported = openshift::import(&path, &[], &given).unwrap();
    assert!(imported.spec.contains(&format!("\n  app-{hosts}:")));
    ALLOCATIONS.load(Relaxed) - before
}

#[test]
fn hosts_with_labels_of_their_own_cost_the_same_each() {
    // The first run also fills the tables that are built once.
    let [_, few, many] = [2, 250, 1000].map(allocations);
    assert!(many < few * 9 / 2, "{few} allocations for 250 hosts, and {many} for 1,000");
}
