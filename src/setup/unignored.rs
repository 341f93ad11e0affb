//! Asks git and Fossil which files of a folder they do not ignore. Only they know all of their
//! rules, which may stand above the folder, inside the repository or in the user's own settings.

use std::collections::BTreeSet;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::git::program;

/// The paths under a folder that one repository does not ignore.
pub(crate) struct Unignored(BTreeSet<String>);

impl Unignored {
    /// One answer for each kind of repository that the folder lies in.
    pub(super) fn by_repositories_around(folder: &Path) -> Result<Vec<Self>> {
        let answers = [by_git(folder)?, ocx2_fossil::program::unignored_files(folder)?];
        // A repository that ignores the whole folder, as one of a home folder does, is not the
        // project's, and the user has named this folder on purpose.
        let answers = answers.into_iter().flatten().filter(|paths| !paths.is_empty());
        Ok(answers.map(|paths| Self(paths.into_iter().collect())).collect())
    }

    /// Whether a path is listed, leads to one that is, or lies in a nested repository that is.
    pub(crate) fn holds(&self, path: &str) -> bool {
        let inner = format!("{path}/");
        self.0.range(inner.clone()..).next().is_some_and(|first| first.starts_with(&inner))
            || inner.match_indices('/').any(|(end, _)| self.0.contains(&inner[..end]))
    }
}

fn by_git(folder: &Path) -> Result<Option<Vec<String>>> {
    if !folder.ancestors().any(|top| top.join(".git").exists()) {
        return Ok(None);
    }
    let mut command = program::as_user(["-c", "core.fsmonitor=false", "-C"]);
    command.arg(folder).args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let output = program::run(&mut command, b"")?;
    let complaint = program::complaint(&output);
    if !output.status.success() && !complaint.contains("not a git repository") {
        return Err(Error::unavailable(
            format!("git cannot say what it ignores in {}: {complaint}", folder.display()),
            "make `git status` work in that folder, or copy the project out of the repository",
        ));
    }
    let listed = String::from_utf8_lossy(&output.stdout);
    Ok(Some(listed.split_terminator('\0').map(|path| path.trim_end_matches('/').into()).collect()))
}
