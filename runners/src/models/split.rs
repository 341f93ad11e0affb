//! A large model comes as `NAME-00001-of-00003.gguf` and so on. The server finds the later parts
//! beside the first, by their names.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

/// The model's name and the names of all its parts, if `file` is one of them.
pub fn parts(file: &str) -> Option<(&str, Vec<String>)> {
    let pattern = Regex::new(r"^(.+)-\d{5}-of-(\d{5})\.gguf$").expect("it is fixed");
    let found = pattern.captures(file)?;
    let (name, count) = (found.get(1)?.as_str(), found[2].parse().ok().filter(|&n: &u32| n > 0)?);
    Some((name, (1..=count).map(|n| format!("{name}-{n:05}-of-{count:05}.gguf")).collect()))
}

/// The files of the model that `weights` is or links to, first part first.
pub fn files(weights: &Path) -> Vec<PathBuf> {
    // Only one link is followed, since a further one may lead to a file with another name.
    let linked =
        weights.read_link().map_or(weights.into(), |to| weights.with_file_name("").join(to));
    match linked.to_str().and_then(parts) {
        Some((_, all)) => all.into_iter().map(PathBuf::from).collect(),
        None => vec![weights.into()],
    }
}

/// The size of the whole model. `None` if any part is missing.
pub fn bytes(weights: &Path) -> Option<u64> {
    files(weights).iter().map(|file| Some(file.metadata().ok()?.len())).sum()
}
