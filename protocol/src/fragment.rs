//! Fragments: the parts of a run that templates, runners, settings and `--set` each supply.

pub use ocx2_runners::merge;
use serde_json::{Map, Value};

use super::MESSAGE_DEPTH;

/// Applies `FIELD=JSON`, which replaces the field; `null` removes it. A bare word is text.
pub fn set(run: &mut Value, assignment: &str) -> Result<(), String> {
    let (path, text) =
        assignment.split_once('=').ok_or_else(|| format!("`{assignment}` is not FIELD=JSON"))?;
    let value = match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) if text.trim_start().starts_with(['{', '[', '"']) => {
            return Err(format!("the value of `{path}` is not JSON: {error}"));
        }
        Err(_) => Value::from(text),
    };
    let names: Vec<_> = path.trim().split('.').collect();
    if names.len() > MESSAGE_DEPTH || names.contains(&"") {
        return Err(format!("`{path}` is not a field's name"));
    }
    place(run, &names, value).ok_or_else(|| format!("`{path}` lies inside a field that has none"))
}

fn place(json: &mut Value, names: &[&str], value: Value) -> Option<()> {
    let [name, rest @ ..] = names else {
        *json = value;
        return Some(());
    };
    if json.is_null() {
        *json = Map::new().into();
    }
    match json {
        Value::Array(items) => place(items.get_mut(name.parse::<usize>().ok()?)?, rest, value),
        Value::Object(fields) if rest.is_empty() && value.is_null() => {
            fields.shift_remove(*name);
            Some(())
        }
        Value::Object(fields) => place(fields.entry(*name).or_insert(Value::Null), rest, value),
        _ => None,
    }
}
