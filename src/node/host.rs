//! What is installed on this host, and how much of it a sandbox is shown.

pub(crate) mod install;
pub(crate) mod known;
pub(crate) mod mirrors;
pub(crate) mod toolchains;
pub(crate) mod view;

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gix_ignore::glob::wildmatch;

pub(crate) use self::view::View;

/// Folders that every sandbox has.
const SYSTEM: [&str; 3] = ["/usr", "/bin", "/sbin"];

/// The account's home by `HOME`, and by the system's own list where that differs.
pub(crate) fn homes() -> &'static [PathBuf] {
    static HOMES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let listed = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
        let homes = env::home_dir().into_iter().chain(listed.map(|user| user.dir));
        homes.map(|home| home.canonicalize().unwrap_or(home)).collect()
    });
    &HOMES
}

fn path_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).filter(|it| it.is_absolute()).collect()
}

pub(crate) fn toolchain(name: &str) -> Option<PathBuf> {
    toolchains::ALL.get(name)?.location()
}

/// The parts of the installed toolchains that any sandbox may read.
pub(crate) fn toolchains() -> Vec<PathBuf> {
    toolchains::always_shown().flat_map(|toolchain| toolchain.shown()).collect()
}

/// The variables that say where toolchains are, and which of their versions the user has chosen.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    let places = toolchains::ALL.values().flat_map(|toolchain| &toolchain.variable);
    places.chain(&known::KNOWN.variables).map(String::as_str)
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// A program on the node's PATH.
pub fn which(name: &str) -> Option<PathBuf> {
    let mut places = path_folders().into_iter().map(|folder| folder.join(name));
    places.find(|path| !name.contains('/') && is_program(path))
}

/// The files and folders, beyond the system's, that a sandbox must see to run a program.
pub(crate) fn installation(name: &str) -> Vec<PathBuf> {
    install::Install::of([name]).paths.into_iter().collect()
}

pub(crate) fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

/// The paths in `folder` that a pattern matches, in order. Each step may hold `*`.
fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for step in pattern.split('/') {
        let within = |folder: &PathBuf| -> Vec<PathBuf> {
            if !step.contains('*') {
                return vec![folder.join(step)];
            }
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let named = entries.filter(|it| fits(step, &it.file_name().to_string_lossy()));
            named.map(|entry| entry.path()).collect()
        };
        found = found.iter().flat_map(within).collect();
    }
    found.retain(|path| path.exists());
    found.sort();
    found
}

/// Whether `name` fits a glob, in which `*` stands for any text. Unlike `globset`, this compiles
/// nothing, which suits a pattern that is used once.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    wildmatch(pattern.into(), name.into(), wildmatch::Mode::empty())
}
