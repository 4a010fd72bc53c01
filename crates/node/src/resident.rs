//! Keeps an idle agent small. Most of the program is the command line and the cloud drivers, and the kernel maps far
//! more of it than was used.

use std::ptr::{NonNull, without_provenance_mut};

use anyhow::{Context, Result};
use nix::sys::mman::{MmapAdvise, madvise};
use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

/// The pages stay in the kernel's cache, and come back as they are used.
pub fn unmap_program() -> Result<()> {
    for map in Process::myself()?.smaps()?.into_iter().filter(is_as_on_disk) {
        let (start, end) = (usize::try_from(map.address.0)?, usize::try_from(map.address.1)?);
        let address = NonNull::new(without_provenance_mut(start)).context("a file is mapped at address 0")?;
        // SAFETY: each page reads the same afterwards, since it is its file's own and cannot be written.
        unsafe { madvise(address, end - start, MmapAdvise::MADV_DONTNEED) }?;
    }
    Ok(())
}

/// Relocated data is read-only too, but is a private copy.
fn is_as_on_disk(map: &MemoryMap) -> bool {
    let has_no_copies = ["Anonymous", "Swap"].iter().all(|field| map.extension.map.get(*field) == Some(&0));
    matches!(map.pathname, MMapPath::Path(_)) && !map.perms.contains(MMPermissions::WRITE) && has_no_copies
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_unmapped_and_relocated_data_is_kept() {
        static POINTERS: [&str; 1] = ["relocated"];
        let is_unmapped = |address: usize| {
            let mut maps = Process::myself().unwrap().smaps().unwrap().into_iter();
            is_as_on_disk(&maps.find(|map| (map.address.0..map.address.1).contains(&(address as u64))).unwrap())
        };
        assert!(is_unmapped(unmap_program as *const () as usize));
        assert!(!is_unmapped(POINTERS.as_ptr().addr()));
        unmap_program().unwrap();
        assert_eq!(std::hint::black_box(&POINTERS)[0], "relocated");
    }
}
