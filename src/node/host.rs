//! What is installed on this host: programs, and toolchains in the account's home.

use std::collections::BTreeMap;
use std::env;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
struct Toolchain {
    folder: PathBuf,
    variable: Option<String>,
    /// The parts to show, where the folder also holds settings or credentials.
    show: Option<Vec<PathBuf>>,
}

static TOOLCHAINS: LazyLock<BTreeMap<String, Toolchain>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../data/toolchains.json")).expect("built-in data")
});

/// Folders that every sandbox has.
const SYSTEM: [&str; 3] = ["/usr", "/bin", "/sbin"];

/// The account's home by `HOME`, and by the system's own list where that differs.
pub fn homes() -> &'static [PathBuf] {
    static HOMES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let listed = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
        let homes = env::home_dir().into_iter().chain(listed.map(|user| user.dir));
        homes.map(|home| home.canonicalize().unwrap_or(home)).collect()
    });
    &HOMES
}

fn path_folders() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|it| it.is_absolute())
        .collect()
}

pub fn toolchain(name: &str) -> Option<PathBuf> {
    let toolchain = TOOLCHAINS.get(name)?;
    let named = toolchain.variable.as_ref().and_then(env::var_os).map(PathBuf::from);
    named
        .into_iter()
        .chain(homes().iter().map(|home| home.join(&toolchain.folder)))
        .find(|it| it.is_dir())
}

/// The parts of every installed toolchain that a sandbox may read.
pub fn toolchains() -> Vec<PathBuf> {
    let shown = TOOLCHAINS.iter().filter_map(|(name, it)| {
        let folder = toolchain(name)?;
        Some(it.show.as_ref().map_or(vec![folder.clone()], |parts| {
            parts.iter().map(|part| folder.join(part)).collect()
        }))
    });
    shown.flatten().filter(|path| path.exists()).collect()
}

/// A program on the node's PATH.
pub fn which(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    path_folders()
        .iter()
        .filter(|_| !name.contains('/'))
        .map(|folder| folder.join(name))
        .find(is_program)
}

/// What a sandbox must see to run a program: its package, and its interpreter's.
pub fn installation(name: &str) -> Vec<PathBuf> {
    let Some(program) = which(name).and_then(|path| path.canonicalize().ok()) else {
        return Vec::new();
    };
    let interpreter = interpreter(&program).and_then(|name| which(&name)?.canonicalize().ok());
    let packages =
        [Some(program), interpreter].into_iter().flatten().map(|program| package(&program));
    packages.filter(|package| !is_system(package)).collect()
}

fn interpreter(program: &Path) -> Option<String> {
    let mut start = Vec::new();
    std::fs::File::open(program).ok()?.take(128).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!/usr/bin/env ")?).into_owned();
    line.split_whitespace().find(|word| !word.starts_with('-')).map(Into::into)
}

fn package(program: &Path) -> PathBuf {
    let modules = program.ancestors().filter(|it| it.ends_with("node_modules")).last();
    let prefix = program.parent().filter(|it| it.ends_with("bin")).and_then(Path::parent);
    let is_shared = |prefix: &Path| {
        homes().iter().any(|home| home.starts_with(prefix) || prefix == home.join(".local"))
    };
    let prefix = prefix.filter(|prefix| prefix.join("lib").is_dir() && !is_shared(prefix));
    modules.or(prefix).unwrap_or(program).into()
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

/// The node's own PATH, as far as a sandbox that is shown `shown` can follow it.
pub fn search_path(shown: &[PathBuf]) -> String {
    let own = Path::new(ocx2_sandbox::PROGRAM).parent().map(PathBuf::from);
    let is_shown = |folder: &PathBuf| {
        is_system(folder)
            || shown.iter().any(|it| folder.starts_with(it) || it.parent() == Some(folder))
    };
    let visible = path_folders().into_iter().filter(is_shown);
    let mut folders: Vec<String> = Vec::new();
    for folder in
        own.into_iter().chain(visible).chain(["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into))
    {
        let folder = folder.to_string_lossy().into_owned();
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.join(":")
}
