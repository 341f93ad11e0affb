//! Asks Fossil about a folder in one of the user's own checkouts.

use std::path::Path;

use super::{QUICK, Run};
use crate::names::CHECKOUT_DATABASES;
use crate::{Error, Result, open_checkout_repository};

/// The files under `folder` that its checkout manages or does not ignore, by their paths from
/// `folder`, which must be canonical. `None` if the folder lies in no checkout.
pub fn unignored_files(folder: &Path) -> Result<Option<Vec<String>>> {
    let is_top = |top: &&Path| CHECKOUT_DATABASES.iter().any(|name| top.join(name).is_file());
    let has_repository = open_checkout_repository(folder).is_some_and(|it| it.exists());
    let Some(top) = folder.ancestors().find(is_top).filter(|_| has_repository) else {
        return Ok(None);
    };
    let mut files = Vec::new();
    for arguments in [&["ls", "."][..], &["extras", "--dotfiles", "--abs-paths", "."]] {
        // The user's global settings may hold an `ignore-glob` too.
        let run = Run::homeless(arguments)?.inherit(&["HOME", "FOSSIL_HOME", "XDG_CONFIG_HOME"]);
        let output = run.arg("--chdir").arg(folder).output(&[], QUICK)?;
        if !output.status.success() {
            return Err(Error::diagnose(&String::from_utf8_lossy(&output.stderr)).at(folder));
        }
        let from_folder =
            |line| Some(top.join(line).strip_prefix(folder).ok()?.to_str()?.to_owned());
        files.extend(String::from_utf8_lossy(&output.stdout).lines().filter_map(from_folder));
    }
    Ok(Some(files))
}
