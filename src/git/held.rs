//! What Fossil holds of a git commit, and the tags by which it keeps the rest.

use ocx2_fossil::Mode;

use super::objects::{Kind, Store};
use super::trees::{EXECUTABLE, Entry, LINK, PLAIN, SUBMODULE};
use crate::base::error::Result;

/// On a check-in: the git commit that it stands for.
pub(super) const COMMIT_TAG: &str = "git-commit";
/// On a check-in: the artifact with that commit's own bytes, and whatever its files do not give.
pub(super) const OBJECTS_TAG: &str = "git-objects";
/// Followed by a tag's name: the artifact with the annotated tag's own bytes.
pub(super) const ANNOTATION_TAG: &str = "git-tag-";

/// A file as a check-in has it.
pub(crate) struct Held {
    pub mode: Mode,
    pub bytes: Vec<u8>,
    /// A space was added at its end, or Fossil would have obeyed it as an artifact.
    pub is_padded: bool,
}

/// The path as text, or else why no check-in can hold it.
pub(crate) fn name(path: &[u8], mode: u32) -> Result<&str, &'static str> {
    match str::from_utf8(path) {
        _ if mode == SUBMODULE => Err("it is a submodule"),
        Err(_) => Err("its name is not UTF-8"),
        Ok(name) if is_gits_own(name) || ocx2_fossil::check_file_name(name).is_err() => {
            Err("Fossil cannot hold its name")
        }
        Ok(name) => Ok(name),
    }
}

/// Git refuses to check such a path out.
pub(super) fn is_gits_own(path: &str) -> bool {
    path.split('/').any(|part| part.eq_ignore_ascii_case(".git"))
}

pub(crate) fn file(store: &mut Store, entry: &Entry) -> Result<Held> {
    let mut bytes = store.read(Kind::Blob, &entry.id)?;
    let is_padded = ocx2_fossil::looks_like_artifact(&bytes);
    bytes.extend(is_padded.then_some(b' '));
    Ok(Held { mode: fossil_mode(entry.mode), bytes, is_padded })
}

fn fossil_mode(mode: u32) -> Mode {
    match mode {
        LINK => Mode::Link,
        _ if mode & 0o100 != 0 => Mode::Executable,
        _ => Mode::Plain,
    }
}

pub(crate) fn git_mode(mode: Mode) -> u32 {
    match mode {
        Mode::Plain => PLAIN,
        Mode::Executable => EXECUTABLE,
        Mode::Link => LINK,
    }
}
