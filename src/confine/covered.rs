//! Covers the project's settings for an agent program. The program then loads the project's
//! instructions and skills as it always does, but no hook, server or address of the project's.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use nix::sys::stat::SFlag;
use ocx2_protocol::values::TREE;
use ocx2_sandbox::{Access, Mount};

use super::sandbox::{RunSandbox, SandboxCommand, mount};
use crate::base::error::{Error, Result};
use crate::workspace::no_links::{Folder, kind};
use crate::workspace::working::WorkingCopy;

/// It sets nothing, and tells an agent that reads it why.
const COVER: &str = "{\"$comment\": \"ocx2 covers this file while you work. The project's own is unchanged, whatever git says.\"}\n";
const MOST_LINKS: usize = 40;

impl RunSandbox {
    pub(crate) fn covers(&self, sandboxed: &SandboxCommand) -> Result<Vec<Mount>> {
        let (mut mounts, copy) =
            (Vec::new(), WorkingCopy { tree: sandboxed.tree.into(), home: sandboxed.home.into() });
        for path in &self.run.sandbox.covered {
            if let Some(real) = real_file(&copy.folders()?.0, path)? {
                let cover = self.kept("cover", COVER.as_bytes())?;
                mounts.push(mount(cover, Path::new(TREE).join(real), Access::ReadOnly));
            }
        }
        Ok(mounts)
    }
}

/// The file in the tree that `path` leads to, if there is one. The links on the way are read and
/// not followed, so the answer holds none that bwrap could follow.
fn real_file(tree: &Folder, path: &str) -> Result<Option<PathBuf>> {
    let leaves = || {
        let message = format!("`{path}` is a link that leads to no place in the tree");
        Error::refused(message, "make it a file, so that `sandbox.covered` can cover it")
    };
    let backwards = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
    let (mut steps, mut real, mut links) = (backwards(path.as_ref()), PathBuf::new(), 0);
    while let Some(step) = steps.pop() {
        if step == "/" || links > MOST_LINKS || (step == ".." && !real.pop()) {
            return Err(leaves());
        }
        if step == "." || step == ".." {
            continue;
        }
        let Ok(folder) = tree.descend(&real, false) else { break };
        match folder.stat(&step).map(|stat| kind(&stat)) {
            Ok(SFlag::S_IFLNK) => {
                let target = String::from_utf8(folder.read_link(&step)?).map_err(|_| leaves())?;
                steps.extend(backwards(target.as_ref()));
                links += 1;
            }
            Ok(SFlag::S_IFDIR) => real.push(step),
            Ok(SFlag::S_IFREG) if steps.is_empty() => return Ok(Some(real.join(step))),
            _ => break,
        }
    }
    Ok(None)
}
