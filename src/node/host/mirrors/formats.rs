//! Reads package managers' settings files as trees, and writes such trees back.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    /// `KEY=VALUE` lines, under `[SECTION]` lines or none. In a section an indented line goes on with a value.
    Ini,
    /// `KEY VALUE` lines.
    Words,
    Toml,
    /// Mappings and lists of single values, nested by indentation.
    Yaml,
}

impl Format {
    /// A failure gives the number of the line, and not its text, which may hold a token.
    pub(crate) fn read(self, text: &str) -> Result<Value, usize> {
        let lines = text
            .lines()
            .filter(|it| !it.trim().is_empty() && !it.trim_start().starts_with(['#', ';']));
        Ok(match self {
            Self::Ini => ini(lines),
            Self::Words => {
                let pairs = lines.filter_map(|line| line.trim().split_once(char::is_whitespace));
                pairs.map(|(key, value)| (unquoted(key), unquoted(value))).collect()
            }
            Self::Toml => toml::from_str(text).map_err(|error| {
                let before = text.as_bytes().iter().take(error.span().map_or(0, |it| it.start));
                1 + before.filter(|byte| **byte == b'\n').count()
            })?,
            Self::Yaml => yaml(&Vec::from_iter(lines)),
        })
    }

    pub(crate) fn write(self, tree: &Value) -> String {
        let fields = || tree.as_object().into_iter().flatten();
        match self {
            Self::Ini => (fields().map(|(key, value)| match value.as_str() {
                Some(text) => format!("{key}={text}\n"),
                None => format!("[{key}]\n{}", self.write(value)),
            }))
            .collect(),
            Self::Words => fields().map(|(key, value)| format!("{key:?} {value}\n")).collect(),
            Self::Toml => toml::to_string(tree).unwrap_or_default(),
            // JSON is YAML too.
            Self::Yaml => format!("{tree}\n"),
        }
    }
}

/// A value without its quotes, or without the comment that follows it.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let quoted =
        ['"', '\''].into_iter().find_map(|mark| Some(text.strip_prefix(mark)?.split_once(mark)?.0));
    quoted.unwrap_or_else(|| {
        [" #", " ;"].iter().fold(text, |it, mark| it.split(mark).next().unwrap_or(it)).trim()
    })
}

fn ini<'a>(lines: impl Iterator<Item = &'a str>) -> Value {
    let (mut tree, mut section, mut last) = (Value::from(Map::new()), None, None);
    for line in lines {
        if let Some(name) = line.trim().strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            (section, last) = (Some(name), None);
            if !tree[name].is_object() {
                tree[name] = Map::new().into();
            }
            continue;
        }
        let fields = match section {
            Some(name) => &mut tree[name],
            None => &mut tree,
        };
        let indent = line.len() - line.trim_start().len();
        if let Some((key, _)) = last.filter(|(_, own)| section.is_some() && indent > *own) {
            let value: &mut Value = &mut fields[key];
            *value =
                format!("{} {}", value.as_str().unwrap_or_default(), line.trim()).trim().into();
        } else if let Some((key, value)) =
            line.split_once(|it| it == '=' || it == ':' && section.is_some())
        {
            let key = unquoted(key);
            fields[key] = unquoted(value).into();
            last = Some((key, indent));
        }
    }
    tree
}

fn yaml(lines: &[&str]) -> Value {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let item = |line: &&str| Some(unquoted(line.trim_start().strip_prefix("- ")?).to_owned());
    if lines.first().and_then(item).is_some() {
        return lines.iter().filter_map(item).collect();
    }
    let (mut fields, mut rest) = (Map::new(), lines);
    while let [line, after @ ..] = rest {
        let is_inside = |next: &&&str| indent(next) > indent(line) || item(next).is_some();
        let (inside, after) = after.split_at(after.iter().take_while(is_inside).count());
        let line = line.trim();
        if let Some((key, value)) =
            line.split_once(": ").or(line.strip_suffix(':').map(|key| (key, "")))
        {
            let value = match value.trim().strip_prefix('[').and_then(|it| it.split_once(']')) {
                Some((items, _)) => {
                    items.split(',').map(unquoted).filter(|it| !it.is_empty()).collect()
                }
                None if inside.is_empty() => unquoted(value).into(),
                None => yaml(inside),
            };
            fields.insert(unquoted(key).into(), value);
        }
        rest = after;
    }
    fields.into()
}

/// The login and password that a netrc file has for a host.
pub(super) fn netrc_pair(text: &str, host: &str) -> Option<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> =
        lines.flat_map(str::split_whitespace).map(|it| it.trim_matches('"')).collect();
    let start =
        words.windows(2).position(|it| it[0] == "machine" && it[1].eq_ignore_ascii_case(host))?;
    let entry = || {
        words[start + 2..].chunks_exact(2).take_while(|it| !["machine", "default"].contains(&it[0]))
    };
    let field = |name: &str| entry().find(|it| it[0] == name).map(|it| it[1]);
    Some(format!("{}:{}", field("login").unwrap_or_default(), field("password")?))
}
