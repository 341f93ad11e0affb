//! The ignore lists that are the user's own and no part of the project.

use std::path::{Path, PathBuf};

use super::{program, remote};
use crate::base::files;

/// The patterns of the user's global list, and then of `info/exclude` if `project` is a repository
/// on this host. Like git, it passes over a list that cannot be read.
pub(crate) fn of_user(project: Option<&Path>) -> Vec<String> {
    let project = project.filter(|folder| remote::is_repository(folder));
    let folder = project.unwrap_or(Path::new("/"));
    let ask = |arguments: &[&str]| {
        program::answer(program::as_user(arguments).current_dir(folder)).map(|it| folder.join(it))
    };
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let settings = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
    let global = ask(&["config", "--path", "--get", "core.excludesFile"]);
    let global = global.or(settings.map(|it| it.join("git/ignore")));
    let own = project.and_then(|_| ask(&["rev-parse", "--git-path", "info/exclude"]));
    let mut patterns = Vec::new();
    for bytes in [global, own].into_iter().flatten().filter_map(|path| std::fs::read(path).ok()) {
        let text = files::decode(&bytes);
        patterns.extend(
            text.lines().filter(|it| !it.is_empty() && !it.starts_with('#')).map(String::from),
        );
    }
    patterns
}
