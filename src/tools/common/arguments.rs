//! Reads a tool's arguments by its schema, and checks the kinds that several tools take.

use ocx2_protocol::{NOTE_CHARACTERS, escape};
use serde_json::{Map, Value};

use super::row::{Row, Surface};
use crate::base::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Flag,
    Number,
    List,
    Text,
}

/// Marks an argument that holds words for others to read: one `line`, or many `lines`.
/// Secrets are taken out of both. For `lines`, a form shows a text area and `-` reads standard input.
pub(crate) const PROSE_MARK: &str = "x-prose";

pub(crate) const POST_THE_REST: &str = "put the rest on the record with `ocx2 post RECORD TEXT`";

pub(crate) fn shape(field: &Value) -> Shape {
    match field["type"].as_str().or(field["type"][0].as_str()) {
        Some("boolean") => Shape::Flag,
        Some("integer" | "number") => Shape::Number,
        Some("array") => Shape::List,
        _ => Shape::Text,
    }
}

/// Arguments from a command line or a form, where every value is text and a list is a repeated name.
pub(crate) fn from_text(
    row: &Row,
    given: impl IntoIterator<Item = (String, String)>,
) -> Result<Value> {
    let (schema, mut arguments) = ((row.input)(), Map::new());
    for (name, text) in given {
        let name = name.replace('-', "_");
        let wrong = |what| row.spec.misused(format!("`{name}`: `{text}` is not {what}"));
        let value = match shape(&schema["properties"][&name]) {
            Shape::Text => text.into(),
            Shape::Number => {
                text.trim().parse::<serde_json::Number>().map_err(|_| wrong("a number"))?.into()
            }
            Shape::Flag => match &*text.to_lowercase() {
                "true" | "on" | "yes" | "1" | "" => true.into(),
                "false" | "off" | "no" | "0" => false.into(),
                _ => return Err(wrong("true or false")),
            },
            Shape::List => {
                let earlier = arguments.get(&name).and_then(Value::as_array).into_iter().flatten();
                earlier.cloned().chain([text.into()]).collect()
            }
        };
        arguments.insert(name, value);
    }
    Ok(arguments.into())
}

/// Refuses an argument that the tool does not have, or does not take on this surface.
pub(super) fn checked(row: &Row, surface: Surface, arguments: Value) -> Result<Value> {
    let (tool, schema) = (row.spec.name, (row.input)());
    let mut given = match arguments {
        Value::Null => Map::new(),
        Value::Object(given) => given,
        _ => return Err(row.spec.misused("the arguments are not a JSON object")),
    };
    given.retain(|_, value| !value.is_null());
    for name in given.keys() {
        if schema["properties"].get(name).is_none() {
            return Err(row.spec.misused(format!("`{tool}` has no argument `{name}`")));
        }
        if surface != Surface::Terminal && row.spec.terminal_only.contains(&name.as_str()) {
            return Err(Error::refused(
                format!("`{tool}` takes `{name}` only on the command line"),
                "leave it out",
            ));
        }
    }
    Ok(given.into())
}

/// Fails if a text is blank. `what` names it in the error.
pub(crate) fn require_words(text: &str, what: &str, hint: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::bad_input(format!("the {what} is empty"), hint));
    }
    Ok(())
}

/// A person's reasons for a decision, as the hub may keep them.
pub(crate) fn checked_note(note: &str) -> Result<String> {
    if note.chars().count() > NOTE_CHARACTERS {
        let message = format!("the note is longer than {NOTE_CHARACTERS} characters");
        return Err(Error::bad_input(message, POST_THE_REST));
    }
    Ok(escape::printable(note.trim()))
}
