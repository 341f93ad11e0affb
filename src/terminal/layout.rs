//! Lays a JSON answer out for a person: a line for each field, a table for each list of objects.

use ocx2_protocol::escape::printable;
use ocx2_protocol::{short, validate};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::style;

const GAP: &str = "  ";
const WIDEST_CELL: usize = 200;
const NARROWEST_CELL: usize = 12;

pub(crate) fn of(answer: &Value) -> String {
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
    if !lines.is_empty() {
        tables.insert(0, lines);
    }
    tables.join("\n")
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if validate::is_hash(text) => short(text).into(),
        Value::String(text) => printable(text).replace(['\n', '\t'], " "),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let fields = fields.iter().filter(|(_, value)| !value.is_null());
            Vec::from_iter(fields.map(|(name, value)| format!("{name} {}", cell(value)))).join(", ")
        }
        other => other.to_string(),
    }
}

pub(crate) fn table(rows: &[Value]) -> String {
    let mut names: Vec<&String> = Vec::new();
    for (name, value) in rows.iter().filter_map(Value::as_object).flatten() {
        if !names.contains(&name) && !value.is_object() && !cell(value).is_empty() {
            names.push(name);
        }
    }
    let mut lines = vec![names.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>()];
    lines.extend(rows.iter().map(|row| names.iter().map(|name| cell(&row[name])).collect()));
    let width = |column: usize| lines.iter().map(|line| line[column].width()).max().unwrap_or(0);
    let mut widths: Vec<_> = (0..names.len()).map(|it| width(it).min(WIDEST_CELL)).collect();
    if let Some(room) = style::width() {
        fit(&mut widths, room);
    }
    let padded = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).map(|(cell, width)| sized(cell, *width));
        format!("{}\n", cells.collect::<Vec<_>>().join(GAP).trim_end())
    };
    lines.iter().map(padded).collect()
}

/// Narrows the widest columns, never so far as to cut a hash, and then drops the last ones.
fn fit(widths: &mut Vec<usize>, room: usize) {
    while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > room + GAP.len() {
        let is_alone = widths.len() == 1;
        match widths.iter_mut().max() {
            Some(widest) if *widest > NARROWEST_CELL || is_alone => *widest -= 1,
            _ => drop(widths.pop()),
        }
    }
}

/// A cell cut or padded to exactly this many columns of the terminal.
fn sized(cell: &str, width: usize) -> String {
    let mut shown = String::new();
    if cell.width() <= width {
        shown += cell;
    } else {
        for character in cell.chars() {
            shown.push(character);
            if shown.width() >= width {
                shown.pop();
                break;
            }
        }
        shown.push('…');
    }
    let padding = " ".repeat(width.saturating_sub(shown.width()));
    shown + &padding
}
