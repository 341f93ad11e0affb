//! Ranks the lines of a tree by how likely a red check is about them, in any language.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use crate::browse::{files, inside, text_of};

const FILES: usize = 2000;
const FILE_BYTES: u64 = 128 << 10;
const LINE_BYTES: usize = 200;
const PROSE_AND_DATA: [&str; 6] = ["md", "txt", "rst", "lock", "csv", "svg"];
const COMMENTS: [&str; 6] = ["#", "//", "/*", "* ", "\"\"\"", "'''"];

pub struct Source {
    pub path: String,
    pub text: String,
}

pub struct Suspect {
    pub source: Rc<Source>,
    /// The line's number, counted from 0.
    pub line: usize,
    /// The line that opens the outermost block around it.
    pub block: usize,
    pub score: f64,
}

/// The suspect lines, likeliest first. Tests are evidence and never suspects, since changing a test
/// repairs nothing.
pub fn rank(root: &Path, task: &str, failure: &str) -> Result<Vec<Suspect>, String> {
    let load = |path: String| {
        let file = inside(root, &path).ok()?;
        let small = file.metadata().ok()?.len() <= FILE_BYTES;
        let prose = PROSE_AND_DATA.contains(&path.rsplit('.').next()?);
        let text = (small && !prose && !path.starts_with('.')).then(|| text_of(&file).ok())??;
        Some(Rc::new(Source { path, text }))
    };
    let all = files(root, None)?.filter_map(load).take(FILES);
    let (tests, sources): (Vec<_>, Vec<_>) = all.partition(|source| is_test(&source.path));

    let mut clues = BTreeMap::new();
    let tested = tests.iter().map(|test| (test.text.as_str(), 0.25));
    for (text, weight) in tested.chain([(task, 1.0), (failure, 1.0)]) {
        clues.extend(words(text).into_iter().map(|word| (word, weight)));
    }
    // A word that is on many lines says little about any of them.
    let mut lines_with = BTreeMap::<String, f64>::new();
    let every_word = sources.iter().flat_map(|source| source.text.lines()).flat_map(words);
    for word in every_word.filter(|word| clues.contains_key(word)) {
        *lines_with.entry(word).or_default() += 1.0;
    }
    let relevance = |text: &str| -> f64 {
        let weigh = |word: &String| Some(clues.get(word)? / lines_with.get(word)?.sqrt());
        words(text).iter().filter_map(weigh).sum()
    };

    let mut suspects = Vec::new();
    for source in &sources {
        let name = source.path.rsplit('/').next().unwrap_or_default();
        let named = f64::from(task.contains(name) || failure.contains(name));
        let lines: Vec<_> = source.text.lines().collect();
        let mut around: Vec<(usize, f64)> = Vec::new();
        for (n, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            if line.trim() == "#[cfg(test)]" {
                break;
            }
            around.retain(|&(outer, _)| depth(lines[outer]) < depth(line));
            let own = relevance(line);
            if can_be_wrong(line) && !around.iter().any(|&(outer, _)| opens_test(lines[outer])) {
                let cited = named > 0.0 && cites(failure, name, n + 1);
                let context: f64 = around.iter().map(|&(_, relevance)| relevance).sum();
                let score = 0.1 + named / 2.0 + context + own / 4.0 + 2.0 * f64::from(cited);
                // Most faults are in a body, not in the declarations around it.
                let score = if around.is_empty() { score / 3.0 } else { score };
                let block = around.first().map_or(n, |&(outer, _)| outer);
                suspects.push(Suspect { source: source.clone(), line: n, block, score });
            }
            around.push((n, own));
        }
    }
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(suspects)
}

pub fn depth(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn can_be_wrong(line: &str) -> bool {
    let line = line.trim();
    line.len() <= LINE_BYTES
        && line.contains(char::is_alphanumeric)
        && !COMMENTS.iter().any(|comment| line.starts_with(comment))
        && !line.contains("assert")
}

fn is_test(path: &str) -> bool {
    let words = words(path);
    let script = path.starts_with("check.") || path.ends_with("conftest.py");
    script || ["test", "tests", "spec", "specs"].iter().any(|word| words.contains(*word))
}

fn opens_test(line: &str) -> bool {
    let words = words(line);
    words.contains("test") || words.contains("tests")
}

/// Whether output points at the line, as `name:12` or `name", line 12`.
fn cites(output: &str, name: &str, line: usize) -> bool {
    output.split(name).skip(1).any(|after| {
        let after = after.trim_start_matches("\", line ").trim_start_matches([':', '(']);
        after.split(|c: char| !c.is_ascii_digit()).next() == Some(&line.to_string())
    })
}

/// The words of prose and of names, in lower case: `parseURL_fast` holds three.
fn words(text: &str) -> BTreeSet<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in text.chars() {
        if after_lower && c.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        after_lower = c.is_lowercase();
    }
    spaced.split(' ').filter(|word| word.len() > 2).map(str::to_owned).collect()
}
