//! Finds what a program needs in order to run: the links that lead to it, its package, and the
//! same for its interpreter and for the programs that it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::known::KNOWN;
use super::{homes, is_program, is_system, matching, toolchains, which};
use crate::base::shell;

/// As many links in a row as Linux follows.
const MOST_LINKS: usize = 40;
/// A longer shell script is a program of its own, and is not read for the programs that it starts.
const WRAPPER_BYTES: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Install {
    /// Files and folders outside the system's, by their real paths.
    pub paths: BTreeSet<PathBuf>,
    /// The links on the way to them, each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// The top folder of each package, where its credential files would lie.
    pub roots: BTreeSet<PathBuf>,
    /// The folders of the PATH in which the programs were found.
    pub found_in: BTreeSet<PathBuf>,
    /// The names of the toolchains that the programs use.
    pub toolchains: BTreeSet<&'static str>,
    /// The names and paths that have been followed.
    seen: BTreeSet<PathBuf>,
}

impl Install {
    /// A name that is not on the node's PATH adds nothing.
    pub(crate) fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut install = Self::default();
        names.into_iter().for_each(|name| install.add_named(name));
        install.paths.retain(|path| !is_system(path));
        install
    }

    fn add_named(&mut self, name: &str) {
        if !self.seen.insert(name.into()) {
            return;
        }
        KNOWN.companions.get(name).into_iter().flatten().for_each(|it| self.add_named(it));
        self.add_toolchains(|toolchain| toolchain.is_used_by_name(name));
        let Some(found) = which(name) else { return };
        let Some(folder) = found.parent() else { return };
        self.found_in.insert(folder.into());
        let Some(found) = self.resolve(folder).map(|folder| folder.join(name)) else { return };
        match toolchains::ALL.values().find(|toolchain| toolchain.has_shim(&found)) {
            // In the sandbox, a link to the real program takes the shim's place.
            Some(toolchain) => toolchain.behind(&found).into_iter().for_each(|real| {
                self.add_program(&real);
                self.links.insert(found.clone(), real);
            }),
            None => self.add_program(&found),
        }
    }

    fn add_toolchains(&mut self, is_used: impl Fn(&toolchains::Toolchain) -> bool) {
        for (name, toolchain) in toolchains::ALL.iter().filter(|(_, it)| is_used(it)) {
            let shown = toolchain.shown();
            if !shown.is_empty() && self.toolchains.insert(name) {
                shown.iter().for_each(|path| self.show(path));
            }
        }
    }

    fn show(&mut self, path: &Path) {
        let real = self.resolve(path);
        self.paths.extend(real.filter(|real| !is_shared(real)));
    }

    fn add_program(&mut self, path: &Path) {
        if !is_program(path) || !self.seen.insert(path.into()) {
            return;
        }
        let Some(real) = self.resolve(path) else { return };
        // An environment's interpreter is often a link out of it, and needs it all the same.
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let is_in_environment = self.add_environment(&real);
        if let Some(folder) = folder {
            self.add_environment(&folder);
        }
        if !is_in_environment && !is_system(&real) {
            self.add_package(&real);
        }
        let start = start_of(&real);
        let interpreter = shell::interpreter(&start);
        for word in &interpreter {
            self.add_word(word);
        }
        let interpreter = interpreter.last().map_or("", |word| shell::base_name(word));
        self.add_toolchains(|toolchain| toolchain.is_used_by_file(&real, interpreter));
        let is_wrapper = shell::is_shell(interpreter) && (start.len() as u64) < WRAPPER_BYTES;
        if is_wrapper && !is_system(&real) && !is_in_toolchain(&real) {
            // A file that a wrapper reads into itself is likely to hold the user's keys, and so is
            // the program in `KEY="$(program)"`.
            let may_hold_keys =
                |it: &shell::Command| it.is_quoted || [".", "source"].contains(&&*it.words[0]);
            for command in shell::commands(&start).iter().filter(|it| !may_hold_keys(it)) {
                let paths =
                    command.words.iter().map(String::as_str).filter(|it| it.starts_with('/'));
                command.program().into_iter().chain(paths).for_each(|it| self.add_word(it));
            }
        }
    }

    fn add_word(&mut self, word: &str) {
        if word.starts_with('/') {
            self.add_program(Path::new(word));
        } else if shell::is_name(word) {
            self.add_named(word);
        }
    }

    /// Shows the environment that holds a path, and says whether there is one.
    fn add_environment(&mut self, path: &Path) -> bool {
        let folders = path.ancestors().take_while(|it| !is_shared(it) && !is_system(it));
        for folder in folders {
            let mut kinds = KNOWN.environments.iter();
            let Some((mark, needed)) = kinds.find(|(mark, _)| folder.join(mark).exists()) else {
                continue;
            };
            self.paths.insert(folder.into());
            if self.roots.insert(folder.into()) {
                // If the interpreter was copied in, only the environment's marker file says where
                // it came from.
                let text = fs::read_to_string(folder.join(mark)).unwrap_or_default();
                let origin = text.lines().filter_map(|line| line.strip_prefix("executable = "));
                let programs = needed.iter().map(String::as_str).chain(origin);
                programs.for_each(|program| self.add_program(&folder.join(program)));
            }
            return true;
        }
        false
    }

    fn add_package(&mut self, program: &Path) {
        if let Some(modules) = program.ancestors().filter(|it| it.ends_with("node_modules")).last()
        {
            // A global package holds all its dependencies. Any other has them beside it.
            let is_package = |folder: &&Path| {
                let is_scope = |it: &Path| shell::base_name(&it.to_string_lossy()).starts_with('@');
                let above = folder
                    .parent()
                    .and_then(|it| if is_scope(it) { it.parent() } else { Some(it) });
                above == Some(modules) && !is_scope(folder)
            };
            let package = program.ancestors().find(is_package).unwrap_or(modules);
            let is_global = modules.ends_with("lib/node_modules");
            self.paths.insert(if is_global { package } else { modules }.into());
            self.roots.insert(package.into());
            return;
        }
        self.paths.insert(program.into());
        let folder = program.parent().unwrap_or(program);
        let prefix = folder.parent().filter(|_| folder.ends_with("bin")).unwrap_or(folder);
        if !is_shared(prefix) && KNOWN.prefix_marks.iter().any(|mark| prefix.join(mark).is_dir()) {
            self.roots.insert(prefix.into());
            let parts = KNOWN.prefix_parts.iter().flat_map(|it| matching(prefix, it));
            parts.for_each(|it| self.show(&it));
        }
    }

    /// The real path of an absolute one. Notes each link on the way.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let mut path = path.to_owned();
        'again: for _ in 0..MOST_LINKS {
            let (mut real, mut steps) = (PathBuf::new(), path.components());
            while let Some(step) = steps.next() {
                if step == Component::ParentDir {
                    real.pop();
                    continue;
                }
                real.push(step);
                if let Ok(target) = real.read_link() {
                    let led_to = real.with_file_name(&target);
                    self.links.insert(real, target);
                    path = led_to.components().chain(steps).collect();
                    continue 'again;
                }
            }
            return real.exists().then_some(real);
        }
        None
    }
}

/// Whether a folder holds far more than one install, as the account's home does.
fn is_shared(folder: &Path) -> bool {
    let is_in_home = |home: &PathBuf| KNOWN.shared_in_home.iter().any(|it| folder == home.join(it));
    ["/", "/tmp", "/opt", "/var", "/srv"].iter().any(|it| folder == Path::new(it))
        || homes().iter().any(|home| home.starts_with(folder) || is_in_home(home))
}

fn is_in_toolchain(program: &Path) -> bool {
    toolchains::always_shown()
        .filter_map(|it| it.location())
        .any(|location| program.starts_with(location))
}

/// The start of a script, or nothing for any other program.
fn start_of(program: &Path) -> String {
    let (mut mark, mut rest) = ([0; 2], Vec::new());
    let read = File::open(program).and_then(|mut file| {
        file.read_exact(&mut mark)?;
        file.take(if &mark == b"#!" { WRAPPER_BYTES } else { 0 }).read_to_end(&mut rest)
    });
    read.map(|_| String::from_utf8_lossy(&[&mark[..], &rest].concat()).into()).unwrap_or_default()
}
