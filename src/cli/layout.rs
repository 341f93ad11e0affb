//! Lays a JSON answer out for a person: a line for each field, a table for each list of objects.

use serde_json::Value;

use crate::protocol::{short, validate};

pub fn of(answer: &Value) -> String {
    let (mut lines, mut tables) = (String::new(), Vec::new());
    for (name, value) in answer.as_object().into_iter().flatten() {
        match value {
            Value::Array(rows) if rows.first().is_some_and(Value::is_object) => {
                tables.push(table(rows))
            }
            Value::Array(rows) if rows.is_empty() => lines += &format!("{name}: none\n"),
            Value::Null => {}
            value => lines += &format!("{name}: {}\n", cell(value)),
        }
    }
    Some(lines)
        .filter(|lines| !lines.is_empty())
        .into_iter()
        .chain(tables)
        .collect::<Vec<_>>()
        .join("\n")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if validate::is_hash(text) => short(text).into(),
        Value::String(text) => text.replace(['\n', '\t'], " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            fields
                .map(|(name, value)| format!("{name} {}", cell(value)))
                .collect::<Vec<_>>()
                .join(", ")
        }
        other => other.to_string(),
    }
}

pub fn table(rows: &[Value]) -> String {
    let mut names: Vec<&String> = Vec::new();
    for (name, value) in rows.iter().filter_map(Value::as_object).flatten() {
        if !names.contains(&name) && !value.is_object() && !cell(value).is_empty() {
            names.push(name);
        }
    }
    let mut lines = vec![names.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| names.iter().map(|name| cell(&row[name])).collect()));
    let width = |column: usize| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(200)
    };
    let widths: Vec<_> = (0..names.len()).map(width).collect();
    let padded = |line: &Vec<String>| {
        line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    lines.iter().map(|line| format!("{}\n", padded(line).trim_end())).collect()
}
