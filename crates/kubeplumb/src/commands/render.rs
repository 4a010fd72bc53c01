use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use kubeplumb_workflows::cloud;
use kubeplumb_workflows::desired::render_offline;

use super::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write `groups/GROUP/<path on the node>`, and a cloud's template and config in `cloud/`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(args: &Args, context: &Context) -> Result<Exit> {
    let (spec, cluster) = context.spec_and_cluster()?;
    let preview = cloud::preview(&spec, &cluster)?;
    let mut written = Vec::new();
    for (group, rendered) in render_offline(&spec, Some(&cluster))? {
        for (path, file) in &rendered.bundle.files {
            let target = args.out.join("groups").join(&group).join(path.trim_start_matches('/'));
            let content = rendered.secrets.bytes(&file.content).context("a secret has no mask")?;
            written.push(write(target, content, file.mode)?);
        }
    }
    if let Some(cloud::Preview { template, config }) = preview {
        written.push(write(args.out.join("cloud/cloud.conf"), config.as_bytes(), 0o644)?);
        if let Some(template) = template {
            written.push(write(args.out.join("cloud/template.json"), format!("{template:#}\n").as_bytes(), 0o644)?);
        }
    }
    context.print(&serde_json::json!({"files": written}), |_| {
        written.iter().map(|path| format!("{}\n", path.display())).collect()
    })?;
    Ok(Exit::Well)
}

fn write(target: PathBuf, content: &[u8], mode: u32) -> Result<PathBuf> {
    let folder = target.parent().context("a file has no folder")?;
    fs_err::create_dir_all(folder)?;
    // A rename also replaces a read-only file from an earlier run.
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(content)?;
    new.as_file().set_permissions(Permissions::from_mode(mode & 0o777))?;
    new.persist(&target)?;
    Ok(target)
}
