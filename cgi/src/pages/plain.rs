//! Any tool's answer: a line for each field, a table for each list of objects.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{badge, checkin, each, next_page, raw, short};
use super::text;

fn is_table(value: &Value) -> bool {
    value[0].is_object()
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

pub fn answer(page: &Page, answer: &Value) -> Markup {
    let fields = answer.as_object().into_iter().flatten().filter(|(name, _)| *name != "next");
    let (tables, lines): (Vec<_>, Vec<_>) = fields.partition(|(_, value)| is_table(value));
    html! {
        dl.ocx-lines {
            @for (name, value) in lines.iter().filter(|(_, value)| !value.is_null()) {
                dt { (name) }
                dd { @if is_blank(value) { "none" } @else { (cell(page, name, value)) } }
            }
        }
        @for (name, rows) in tables { h2.ocx-name { (name) } (table(page, name, rows)) }
        (next_page(page, answer))
    }
}

pub fn table(page: &Page, name: &str, rows: &Value) -> Markup {
    let mut columns = Vec::new();
    for (column, value) in each(rows).filter_map(Value::as_object).flatten() {
        if !columns.contains(&column) && !is_blank(value) {
            columns.push(column);
        }
    }
    let role = |column: &'_ str| {
        if (name, column) == ("tools", "name") { "tool" } else { column }.to_owned()
    };
    html! {
        div.ocx-table { table {
            tr { @for column in &columns { th { (column) } } }
            @for row in each(rows) {
                tr { @for column in &columns { td { (cell(page, &role(column), &row[column])) } } }
            }
        } }
    }
}

fn cell(page: &Page, name: &str, value: &Value) -> Markup {
    let is_hash = |it: &str| it.len() >= 40 && it.bytes().all(|byte| byte.is_ascii_hexdigit());
    html! {
        @match value {
            Value::Null => {}
            Value::String(said) => @match name {
                "record" => a href=(page.record(said)) { (short(said)) },
                "tool" => a href=(page.link(said, &[])) { (said) },
                "state" | "outcome" => (badge(said)),
                "text" => (text::markdown(said)),
                _ if is_hash(said) => (checkin(page, said, short(said))),
                _ => (text::line(said)),
            },
            Value::Array(items) if !is_table(value) => {
                @for item in items { (cell(page, name, item)) " " }
            }
            Value::Array(_) | Value::Object(_) => details { summary { "Show" } (raw(value)) },
            other => (other),
        }
    }
}
