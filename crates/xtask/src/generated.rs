//! The last step of every generator: write its files, or fail if they are stale.

use std::path::Path;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Output {
    /// Write nothing, and fail if a checked-in file is stale
    #[arg(long)]
    check: bool,
}

impl Output {
    /// Takes each file's path from the repository's root, and its text.
    pub fn finish(&self, files: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        self.finish_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), files)
    }

    fn finish_under(&self, root: &Path, files: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        let mut stale = Vec::new();
        for (name, text) in files {
            let path = root.join(&name);
            let old = fs_err::read_to_string(&path).ok();
            if old.as_ref() == Some(&text) {
                continue;
            }
            if self.check {
                let same = old.unwrap_or_default().lines().zip(text.lines()).take_while(|(a, b)| a == b).count();
                stale.push(format!("{name}:{}", same + 1));
            } else {
                fs_err::create_dir_all(path.parent().unwrap_or(root))?;
                fs_err::write(&path, text)?;
                println!("wrote {name}");
            }
        }
        ensure!(stale.is_empty(), "stale; run the same command without --check:\n  {}", stale.join("\n  "));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_names_the_stale_line_and_writes_nothing() {
        let root = tempfile::tempdir().unwrap();
        let finish = |check, text: &str| Output { check }.finish_under(root.path(), [("a/b".into(), text.into())]);
        assert!(finish(true, "one\ntwo\n").is_err());
        finish(false, "one\ntwo\n").unwrap();
        assert!(finish(true, "one\n2\n").unwrap_err().to_string().ends_with("a/b:2"));
        finish(true, "one\ntwo\n").unwrap();
    }
}
