//! What a sandbox sees of the host's files, given a run's `sandbox.read_only`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::install::Install;
use super::known::KNOWN;
use super::{is_program, is_system, matching, path_folders, toolchains};
use crate::base::error::Result;
use crate::node::values::host_paths;

const TOOLCHAINS: &str = "$$toolchains$$";
/// The links in these folders are the sandbox's own.
const ALSO_SYSTEM: [&str; 5] = ["/etc", "/lib", "/lib64", "/dev", "/proc"];
const USUAL_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

pub(crate) struct View {
    /// The files and folders to show under their own names.
    pub paths: BTreeSet<PathBuf>,
    /// The links to make, each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    install: Install,
    has_toolchains: bool,
}

impl View {
    pub(crate) fn of(read_only: &[String]) -> Result<Self> {
        let (installed, listed): (Vec<_>, Vec<_>) =
            read_only.iter().cloned().partition(|it| Self::program_in(it).is_some());
        let install = Install::of(installed.iter().filter_map(|it| Self::program_in(it)));
        let mut paths = BTreeSet::from_iter(host_paths(&listed)?);
        paths.retain(|path| path.exists() && !is_system(path));
        // A folder comes before what is in it, which then needs no mount of its own.
        for path in &install.paths {
            if !paths.iter().any(|shown| path.starts_with(shown)) {
                paths.insert(path.clone());
            }
        }
        let mut links = install.links.clone();
        links.retain(|link, _| {
            !is_system(link) && !ALSO_SYSTEM.iter().any(|it| link.starts_with(it))
        });
        Ok(Self { paths, links, install, has_toolchains: listed.iter().any(|it| it == TOOLCHAINS) })
    }

    /// The NAME of an entry that is `$$install.NAME$$` and nothing else.
    pub(crate) fn program_in(entry: &str) -> Option<&str> {
        entry.strip_prefix("$$install.")?.strip_suffix("$$").filter(|name| !name.contains('$'))
    }

    /// Whether an entry is wholly one of the node's own values for what is installed on it.
    pub(crate) fn names_installed_software(entry: &str) -> bool {
        entry == TOOLCHAINS || Self::program_in(entry).is_some()
    }

    /// The entry of `sandbox.read_only` that shows a program.
    pub(crate) fn entry_for(program: &str) -> String {
        format!("$$install.{program}$$")
    }

    fn shows(&self, path: &Path) -> bool {
        is_system(path) || self.paths.iter().any(|shown| path.starts_with(shown))
    }

    /// The node's own PATH, as far as the sandbox can follow it.
    pub(crate) fn search_path(&self) -> String {
        let own = Path::new(ocx2_sandbox::PROGRAM).parent().map(PathBuf::from);
        let is_shown = |folder: &PathBuf| {
            self.shows(folder)
                || self.install.found_in.contains(folder)
                || self.paths.iter().any(|it| it.parent() == Some(folder))
        };
        let visible = path_folders().into_iter().filter(is_shown);
        let last = self.install.toolchains.iter().flat_map(|it| toolchains::ALL[*it].after_path());
        let mut folders: Vec<String> = Vec::new();
        for folder in own.into_iter().chain(visible).chain(USUAL_PATH.map(Into::into)).chain(last) {
            let folder = folder.to_string_lossy().into_owned();
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders.join(":")
    }

    /// Whether the sandbox will find a program of the host at this path.
    pub(crate) fn has_program(&self, path: &Path) -> bool {
        let located = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let leads_inside = || path.canonicalize().is_ok_and(|real| self.shows(&real));
        path == Path::new(ocx2_sandbox::PROGRAM)
            || is_program(path)
                && (self.shows(path) && (!is_system(path) || leads_inside())
                    || located().is_some_and(|it| {
                        self.shows(&it) && leads_inside() || self.links.contains_key(&it)
                    }))
    }

    /// The files and folders in the shown installs that may hold a credential, and that the
    /// sandbox therefore sees as empty.
    pub(crate) fn covered(&self) -> BTreeSet<PathBuf> {
        let used = self.install.toolchains.iter().map(|name| &toolchains::ALL[*name]);
        let always = toolchains::always_shown().filter(|_| self.has_toolchains);
        let mut roots: BTreeSet<_> = used.chain(always).flat_map(|it| it.installs()).collect();
        roots.extend(self.install.roots.iter().cloned());
        for pattern in &KNOWN.inner_installs {
            roots.extend(roots.iter().flat_map(|root| matching(root, pattern)).collect::<Vec<_>>());
        }
        let folders = roots.iter().flat_map(|root| {
            KNOWN.settings_folders.iter().map(|folder| root.join(folder)).chain([root.clone()])
        });
        let entries = folders.filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let is_listed = |path: &PathBuf| {
            let text = path.as_os_str().as_encoded_bytes();
            let mut names = KNOWN.credential_files.iter();
            names.any(|it| text.ends_with(it.as_bytes()) && path.ends_with(it))
        };
        let found = entries.map(|entry| entry.path()).filter(is_listed);
        let real: BTreeSet<_> = found.filter_map(|path| path.canonicalize().ok()).collect();
        // A shown folder may itself be a link, so each real path is covered under each of its names.
        let mut covered = BTreeSet::<PathBuf>::new();
        for (name, folder) in self.paths.iter().filter_map(|it| Some((it, it.canonicalize().ok()?)))
        {
            let inside =
                real.iter().filter_map(|path| Some(name.join(path.strip_prefix(&folder).ok()?)));
            for path in inside.filter(|path| !self.paths.iter().any(|it| it.starts_with(path))) {
                if !covered.iter().any(|outer| path.starts_with(outer)) {
                    covered.insert(path);
                }
            }
        }
        covered
    }
}
