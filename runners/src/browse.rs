//! Reads, lists and searches a tree, a page at a time. It runs inside the sandbox.

use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use regex_lite::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{decode, head};

const FILE_BYTES: u64 = 16 << 20;
const PAGE_BYTES: usize = 16_000;
const PAGE_LINES: usize = 200;
const MATCH_BYTES: usize = 200;
const NOT_THE_PROJECTS: [&str; 3] = [".git", ".fslckout", "_FOSSIL_"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Page {
    pub text: String,
    /// There is more: pass this as `from`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<usize>,
}

/// A text file's lines, from line `from` (the first is 1).
pub fn read(
    root: &Path,
    path: &str,
    from: Option<usize>,
    lines: Option<usize>,
) -> Result<Page, String> {
    let text = text_of(&inside(root, path)?).map_err(|why| format!("{path}: {why}"))?;
    let count = text.lines().count();
    if from.is_some_and(|from| from > count.max(1)) {
        return Err(format!("{path} has only {count} lines"));
    }
    Ok(page(text.lines().map(str::to_owned), from, lines.unwrap_or(PAGE_LINES)))
}

/// The files under `path` that are not ignored, one a line.
pub fn list(root: &Path, path: Option<&str>, from: Option<usize>) -> Result<Page, String> {
    Ok(page(files(root, path)?, from, PAGE_LINES))
}

/// Matching lines, as `path:line: text`. Code such as `f(x)` is a valid regular expression
/// that does not match itself, so the pattern is tried as plain text too.
pub fn grep(
    root: &Path,
    pattern: &str,
    path: Option<&str>,
    from: Option<usize>,
) -> Result<Page, String> {
    let regex = Regex::new(pattern).ok();
    let matches = |line: &str| line.contains(pattern) || regex.iter().any(|it| it.is_match(line));
    let found = files(root, path)?.flat_map(|name| {
        let text = inside(root, &name).and_then(|file| text_of(&file)).unwrap_or_default();
        let lines = text.lines().zip(1..);
        let show = |(line, n): (&str, usize)| format!("{name}:{n}: {}", head(line, MATCH_BYTES));
        lines.filter(|(line, _)| matches(line)).map(show).collect::<Vec<_>>()
    });
    Ok(page(found, from, PAGE_LINES / 4))
}

fn page(lines: impl Iterator<Item = String>, from: Option<usize>, most: usize) -> Page {
    let from = from.unwrap_or(1).max(1);
    let mut text = String::new();
    for (shown, line) in lines.skip(from - 1).enumerate() {
        if shown > 0 && (shown >= most || text.len() + line.len() > PAGE_BYTES) {
            return Page { text, next: Some(from + shown) };
        }
        text += head(&line, PAGE_BYTES);
        text += if line.len() > PAGE_BYTES { " [the line is cut here]\n" } else { "\n" };
    }
    Page { text, next: None }
}

/// Paths from the root, in order.
pub(crate) fn files(
    root: &Path,
    path: Option<&str>,
) -> Result<impl Iterator<Item = String> + use<>, String> {
    let (top, start) = (inside(root, ".")?, inside(root, path.unwrap_or("."))?);
    if !start.exists() {
        return Err(format!("{}: no such file or folder", path.unwrap_or(".")));
    }
    // Walking from the top applies the tree's own ignore files and none from above it.
    let mut walk = ignore::WalkBuilder::new(&top);
    walk.standard_filters(false).git_ignore(true).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| {
        (entry.path().starts_with(&start) || start.starts_with(entry.path()))
            && !NOT_THE_PROJECTS.iter().any(|name| entry.file_name() == *name)
    });
    let files = walk.build().flatten().filter(|e| e.file_type().is_some_and(|kind| !kind.is_dir()));
    Ok(files.filter_map(move |e| Some(e.path().strip_prefix(&top).ok()?.to_str()?.to_owned())))
}

/// Where `path` leads once links are followed, if that is in the tree. It need not exist.
pub(crate) fn inside(root: &Path, path: &str) -> Result<PathBuf, String> {
    let root = root.canonicalize().map_err(|error| format!("the tree: {error}"))?;
    let mut at = root.clone();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir => drop(at.pop()),
            Component::CurDir => {}
            _ => at.push(part),
        }
        if at.is_symlink() {
            at = at.canonicalize().map_err(|error| format!("{path}: {error}"))?;
        }
    }
    if !at.starts_with(&root) {
        return Err(format!("{path} is outside the tree; give a path from the tree's top"));
    }
    Ok(at)
}

pub(crate) fn text_of(file: &Path) -> Result<String, String> {
    Ok(decode(exact_text_of(file)?.as_bytes()).into())
}

/// A file's text with its byte order mark, which an edit must write back.
pub(crate) fn exact_text_of(file: &Path) -> Result<String, String> {
    let metadata = fs::metadata(file).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("not a file; list a folder with `files`".into());
    }
    if metadata.len() > FILE_BYTES {
        return Err(format!("larger than {} MiB", FILE_BYTES >> 20));
    }
    let mut bytes = Vec::new();
    let read = fs::File::open(file).and_then(|file| file.take(FILE_BYTES).read_to_end(&mut bytes));
    read.map_err(|error| error.to_string())?;
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("not UTF-8 text".into())
}
