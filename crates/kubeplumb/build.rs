//! Links the binaries statically, because they are copied to nodes whose libc may be older.
//!
//! `+crt-static` cannot be set for one binary, and `cargo install` reads no project's
//! configuration. So each shared library that Rust asks for is answered by a linker script that
//! names its archive.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if !env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        return Ok(());
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for (library, archives) in
        [("c", "-l:libc.a -l:libgcc.a -l:libgcc_eh.a"), ("gcc_s", "-l:libgcc_eh.a -l:libgcc.a"), ("m", "-l:libm.a")]
    {
        fs::write(folder.join(format!("lib{library}.so")), format!("GROUP({archives})\n"))?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", folder.display());
    println!("cargo::rustc-link-arg-bins=-static-pie");
    Ok(())
}
