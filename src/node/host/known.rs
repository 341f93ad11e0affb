//! What `data/programs.json` says about programs and the ways in which they are installed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub(crate) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../data/programs.json")).expect("built-in data")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Known {
    /// The programs that a program starts by itself, although no script names them.
    pub companions: BTreeMap<String, Vec<String>>,
    /// The command that installs a program.
    pub install_with: BTreeMap<String, String>,
    /// The command that installs any other program, when its name is added.
    pub install_others_with: String,
    /// Programs, other than shells, whose argument is a script.
    pub interpreters: Vec<String>,
    pub scripts: Vec<Scripts>,
    /// Folders of a tree that its package manager puts on the PATH of its scripts.
    pub tree_path: Vec<String>,
    /// Variables that choose among a toolchain's versions.
    pub variables: Vec<String>,
    /// The entries that mark a folder as one whole environment, each with the programs in that
    /// folder which the others depend on.
    pub environments: BTreeMap<String, Vec<String>>,
    /// A folder with one of these beside its programs is the prefix that they were installed to.
    pub prefix_marks: Vec<String>,
    /// The parts of such a prefix that are shown. Whatever else the user keeps there is not.
    pub prefix_parts: Vec<String>,
    /// Folders of the account's home that many programs share, and that therefore never count as a
    /// prefix.
    pub shared_in_home: Vec<String>,
    /// Where an install holds other installs.
    pub inner_installs: Vec<String>,
    /// Where an install keeps its settings, apart from its top folder.
    pub settings_folders: Vec<String>,
    /// The names in those folders that may hold a credential.
    pub credential_files: Vec<String>,
    /// What such a file must hold, where its program would refuse an empty one.
    pub blank_files: BTreeMap<String, String>,
}

/// A kind of file in which a project keeps the commands that some programs run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scripts {
    pub programs: Vec<String>,
    pub files: Vec<String>,
    pub format: Format,
    /// Arguments that make the program read such files in the project's other folders too.
    #[serde(default)]
    pub in_every_folder: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    /// Targets with prerequisites and indented commands, and variables.
    Rules,
    /// JSON with shell lines by name under `scripts`.
    Scripts,
    /// Any word may name a program.
    Words,
}
