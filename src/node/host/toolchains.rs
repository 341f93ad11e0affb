//! The toolchains of `data/toolchains.json`: folders in which a tool keeps several installs.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde::Deserialize;

use super::{homes, is_program, matching, which};

pub(crate) static ALL: LazyLock<BTreeMap<String, Toolchain>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../data/toolchains.json")).expect("built-in data")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Toolchain {
    /// Its usual folder, from the account's home.
    folder: Option<PathBuf>,
    /// The variable that names another folder.
    pub variable: Option<String>,
    /// A run that uses the toolchain needs that variable too.
    pub exported: bool,
    /// The parts to show, where the folder also holds settings or credentials.
    show: Option<Vec<String>>,
    /// Where the single installs lie, whose credential files must be covered.
    installs: Vec<String>,
    /// It is no part of `$$toolchains$$`, and is shown only with a program that uses it.
    only_when_used: bool,
    /// Programs that use it, although they lie elsewhere.
    used_by: Vec<String>,
    /// The folder is shared, and only those scripts in its `bin` use it that this interpreter runs.
    used_by_scripts_of: Option<String>,
    /// Folders that go at the end of the PATH when it is used.
    after_path: Vec<String>,
    shims: Option<Shims>,
}

/// Stand-ins for programs. They choose a version by the user's settings, which no sandbox sees.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shims {
    folder: PathBuf,
    /// The command that prints the real program's path, when the program's name is added.
    ask: Vec<String>,
}

pub(super) fn always_shown() -> impl Iterator<Item = &'static Toolchain> {
    ALL.values().filter(|toolchain| !toolchain.only_when_used)
}

impl Toolchain {
    /// Its folder on this host, if it is installed.
    pub(crate) fn location(&self) -> Option<PathBuf> {
        let named = self.variable.as_ref().and_then(env::var_os).map(PathBuf::from);
        let usual = homes().iter().filter_map(|home| Some(home.join(self.folder.as_ref()?)));
        named.into_iter().chain(usual).find(|it| it.is_absolute() && it.is_dir())
    }

    fn parts(&self, patterns: &[String]) -> Vec<PathBuf> {
        let Some(location) = self.location() else { return Vec::new() };
        patterns.iter().flat_map(|pattern| matching(&location, pattern)).collect()
    }

    pub(crate) fn shown(&self) -> Vec<PathBuf> {
        self.show.as_ref().map_or_else(|| Vec::from_iter(self.location()), |show| self.parts(show))
    }

    pub(super) fn installs(&self) -> Vec<PathBuf> {
        self.location().into_iter().chain(self.parts(&self.installs)).collect()
    }

    pub(super) fn after_path(&self) -> Vec<PathBuf> {
        self.parts(&self.after_path)
    }

    pub(super) fn is_used_by_name(&self, program: &str) -> bool {
        self.used_by.iter().any(|it| it == program)
    }

    /// Whether the program at this real path needs it. `interpreter` is a script's, by its name.
    pub(super) fn is_used_by_file(&self, program: &Path, interpreter: &str) -> bool {
        let location = || self.location()?.canonicalize().ok();
        self.only_when_used
            && location().is_some_and(|location| match &self.used_by_scripts_of {
                Some(kind) => {
                    interpreter.starts_with(kind) && program.parent() == Some(&location.join("bin"))
                }
                None => program.starts_with(location),
            })
    }

    pub(super) fn has_shim(&self, program: &Path) -> bool {
        let folder = || self.location()?.join(&self.shims.as_ref()?.folder).canonicalize().ok();
        self.shims.is_some() && folder().is_some_and(|folder| program.parent() == Some(&folder))
    }

    /// The program that a shim starts. The manager is asked outside any project, so it answers
    /// from the user's own settings and reads nothing that an agent wrote.
    pub(crate) fn behind(&self, shim: &Path) -> Option<PathBuf> {
        let (manager, arguments) = self.shims.as_ref()?.ask.split_first()?;
        let mut ask = Command::new(which(manager).or_else(|| shim.canonicalize().ok())?);
        ask.args(arguments).arg(shim.file_name()?).current_dir("/").stdin(Stdio::null());
        let answer = String::from_utf8(ask.output().ok()?.stdout).ok()?;
        Some(PathBuf::from(answer.trim())).filter(|it| it.is_absolute() && is_program(it))
    }
}
