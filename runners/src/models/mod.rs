//! A node's own models. A folder holds each as `NAME.gguf`. Its other files are locks, logs and parts.

mod convert;
mod download;
mod gguf;
mod memory;
mod server;
mod split;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use memory::{Plan, Size};
pub use server::{Build, Lease, keep, keep_for, serve, stop};

/// The name that stands for the catalogue's first model that can be fetched.
pub const DEFAULT: &str = "default";

pub type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    /// Fetching `default` may fetch this model.
    #[serde(default)]
    pub default: bool,
    pub repository: String,
    pub revision: String,
    pub size: Size,
    /// Each file's SHA-256. Where none is given, the one that the model hub states is used.
    pub files: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub name: String,
    /// Its size, once it is fetched.
    pub bytes: Option<u64>,
    pub serving: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fetched {
    /// What a run calls it.
    pub name: String,
    /// Why each better default could not be had.
    pub passed_over: Vec<String>,
}

/// The catalogue's models that `what` stands for, best first.
fn called(what: &str) -> Vec<Entry> {
    let is_meant =
        |it: &Entry| (what == DEFAULT && it.default) || it.name.eq_ignore_ascii_case(what);
    catalogue().into_iter().filter(is_meant).collect()
}

/// Fails unless `what` has one of the forms that [`fetch`] takes.
pub fn recognise(what: &str) -> Result<()> {
    let is_known = !called(what).is_empty();
    if is_known || Path::new(what).exists() { Ok(()) } else { on_the_hub(what).map(drop) }
}

/// The models known by name, best first.
pub fn catalogue() -> Vec<Entry> {
    serde_json::from_str(include_str!("../../models.json")).expect("a test parses the catalogue")
}

/// What to fetch for `what` on a host that can give a model `room` bytes.
pub struct Choice {
    /// For [`fetch`].
    pub what: String,
    /// What the download and the server will take, if the catalogue knows.
    pub needs: Option<String>,
    /// The better defaults that the host is too small for.
    pub passed_over: Vec<String>,
}

pub fn choose(what: &str, room: u64) -> Choice {
    let entries = called(what);
    let mut choice = Choice { what: what.into(), needs: None, passed_over: Vec::new() };
    let gib = |bytes: u64| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30));
    let build = entries.first().and_then(|_| Build::installed());
    for (n, Entry { name, size, .. }) in entries.iter().enumerate() {
        let plan = size.plan(room, Build::bytes_a_number(build.as_ref()));
        let takes = format!(
            "{name} takes {} of disk, and up to {} of memory with a context of {} tokens; this host can give it {}",
            gib(size.bytes),
            gib(plan.bytes),
            plan.context,
            gib(room)
        );
        if plan.bytes > room && n + 1 < entries.len() {
            choice.passed_over.push(takes);
            choice.what.clone_from(&entries[n + 1].name);
        } else {
            choice.needs = Some(takes);
            break;
        }
    }
    choice
}

/// The catalogue's models, then the others that the folder holds.
pub fn list(folder: &Path) -> Vec<Listed> {
    let mut known: Vec<_> = catalogue().into_iter().map(|entry| entry.name).collect();
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut held: Vec<_> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
    held.sort();
    for name in held.iter().filter_map(|file| file.strip_suffix(".gguf")) {
        if !known.iter().any(|known| known == name) {
            known.push(name.to_owned());
        }
    }
    let listed = |name: String| Listed {
        bytes: split::bytes(&weights(folder, &name)),
        serving: server::is_kept(folder, &name),
        name,
    };
    known.into_iter().map(listed).collect()
}

/// The fetched model that `name` means.
pub fn resolve(folder: &Path, name: &str) -> Result<String> {
    let mut held = list(folder).into_iter().filter(|model| model.bytes.is_some());
    let found = held.find(|model| name == DEFAULT || model.name.eq_ignore_ascii_case(name));
    found.map(|model| model.name).ok_or(format!("this node has not fetched the model `{name}`"))
}

/// Gets `default`, a name of the catalogue, `OWNER/REPOSITORY/FILE.gguf` from the hub, a GGUF file
/// or a safetensors folder. `progress` draws a bar on a terminal. `HF_ENDPOINT` names another model
/// hub.
pub fn fetch(folder: &Path, what: &str, agent: &ureq::Agent, progress: bool) -> Result<Fetched> {
    let hub = std::env::var("HF_ENDPOINT").ok().filter(|hub| !hub.is_empty());
    fetch_from(&hub.unwrap_or_else(|| server::Setup::read().hub), folder, what, agent, progress)
}

pub fn fetch_from(
    hub: &str,
    folder: &Path,
    what: &str,
    agent: &ureq::Agent,
    progress: bool,
) -> Result<Fetched> {
    fs::create_dir_all(folder).map_err(at(folder))?;
    let mut entries = called(what);
    if entries.is_empty() && Path::new(what).exists() {
        return Ok(Fetched { name: adopt(folder, Path::new(what))?, passed_over: Vec::new() });
    }
    if entries.is_empty() {
        entries.push(on_the_hub(what)?);
    }
    let mut passed_over = Vec::new();
    for entry in entries {
        match install(hub.trim_end_matches('/'), folder, &entry, agent, progress) {
            Ok(()) => return Ok(Fetched { name: entry.name, passed_over }),
            Err(why) => passed_over.push(format!("{} could not be fetched: {why}", entry.name)),
        }
    }
    Err(passed_over.join("; "))
}

fn on_the_hub(what: &str) -> Result<Entry> {
    match what.split('/').collect::<Vec<_>>()[..] {
        [owner, repository, _, ..] if what.ends_with(".gguf") && what.split('/').all(is_name) => {
            let repository = format!("{owner}/{repository}");
            let file = &what[repository.len() + 1..];
            let files = split::parts(file).map_or(vec![file.to_owned()], |(_, all)| all);
            Ok(Entry {
                name: name_of(Path::new(file))?,
                repository,
                revision: "main".into(),
                files: files.into_iter().map(|file| (file, None)).collect(),
                ..Entry::default()
            })
        }
        _ => {
            let names: Vec<_> = catalogue().into_iter().map(|entry| entry.name).collect();
            let others = "OWNER/REPOSITORY/FILE.gguf, a GGUF file or a safetensors folder";
            Err(format!("no model `{what}`; name {}, {others}", names.join(", ")))
        }
    }
}

fn install(hub: &str, folder: &Path, entry: &Entry, agent: &ureq::Agent, bar: bool) -> Result<()> {
    let target = weights(folder, &entry.name);
    let lock = working_file(folder, &entry.name, "fetching")?;
    lock.lock().map_err(at(folder))?;
    if split::bytes(&target).is_some() {
        return Ok(());
    }
    let parts = working(folder, &entry.name, "parts");
    fs::create_dir_all(&parts).map_err(at(&parts))?;
    let own_name = |file: &str| file.rsplit('/').next().unwrap_or(file).to_owned();
    for (file, hash) in &entry.files {
        let url = format!("{hub}/{}/resolve/{}/{file}", entry.repository, entry.revision);
        download::get(agent, &url, hash.as_deref(), &parts.join(own_name(file)), bar)?;
    }
    match entry.files.keys().find(|file| file.ends_with(".gguf")) {
        // The parts of a split model stay where they are, under their own names.
        Some(first) if split::parts(first).is_some() => {
            let from_folder = working(Path::new(""), &entry.name, "parts");
            return link(&from_folder.join(own_name(first)), &target);
        }
        Some(file) => fs::rename(parts.join(own_name(file)), &target).map_err(at(&target))?,
        None => convert::to_gguf(&parts, &target)?,
    }
    fs::remove_dir_all(&parts).map_err(at(&parts))
}

/// Links a GGUF file into the folder, or converts a safetensors folder.
fn adopt(folder: &Path, path: &Path) -> Result<String> {
    let given = std::path::absolute(path).map_err(at(path))?;
    let path = match given.to_str().and_then(split::parts) {
        Some((_, all)) => match all.iter().find(|part| !Path::new(part).is_file()) {
            Some(part) => {
                return Err(format!("the model has {} parts, and {part} is missing", all.len()));
            }
            None => PathBuf::from(&all[0]),
        },
        None => path.canonicalize().map_err(at(path))?,
    };
    let name = name_of(&path)?;
    let target = weights(folder, &name);
    if target.canonicalize().is_ok_and(|held| path.canonicalize().is_ok_and(|it| it == held)) {
        return Ok(name);
    }
    if target.exists() {
        let target = target.display();
        return Err(format!("there is already a model `{name}`; remove {target} first"));
    }
    if path.is_dir() {
        return convert::to_gguf(&path, &target).map(|()| name);
    }
    let mut magic = [0; 4];
    let read =
        path.is_file() && File::open(&path).and_then(|mut f| f.read_exact(&mut magic)).is_ok();
    if !read || &magic != b"GGUF" {
        return Err(format!("{} is not a GGUF file or a safetensors folder", path.display()));
    }
    link(&path, &target).map(|()| name)
}

fn link(file: &Path, target: &Path) -> Result<()> {
    // A link whose file has moved may be in the way.
    let _ = fs::remove_file(target);
    std::os::unix::fs::symlink(file, target).map_err(at(target))
}

fn name_of(path: &Path) -> Result<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = split::parts(&name).map_or(&*name, |(whole, _)| whole);
    let name = name.trim_end_matches(".gguf").replace(' ', "-");
    if !is_name(&name) || name == DEFAULT {
        return Err(format!("`{name}` cannot name a model; use letters, digits, `-`, `_` and `.`"));
    }
    Ok(name)
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn weights(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.gguf"))
}

fn working(folder: &Path, name: &str, kind: &str) -> PathBuf {
    folder.join(format!(".{name}.{kind}"))
}

fn working_file(folder: &Path, name: &str, kind: &str) -> Result<File> {
    let path = working(folder, name, kind);
    File::options().create(true).append(true).open(&path).map_err(at(&path))
}

/// Names the file that an error is about.
fn at(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}
