//! A tool's form, from its schema.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{each, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;
use crate::tools::Arguments;

fn kind(field: &Value) -> &str {
    field["type"].as_str().or(field["type"][0].as_str()).unwrap_or("string")
}

pub fn labelled(label: &str, help: &str, input: Markup) -> Markup {
    html! { label.ocx-field { strong { (label) } (input) small { (text::line(help)) } } }
}

/// One argument's input, holding what was sent for it.
pub fn field(asked: &Asked, schema: &Value, name: &str) -> Markup {
    let (field, given) = (&schema["properties"][name], asked.field(name).unwrap_or_default());
    if field["x-upload"] == true {
        return upload();
    }
    let is_required = each(&schema["required"]).any(|it| it == name);
    let is_prose = field["x-prose"] == "lines";
    let input = html! {
        @if kind(field) == "boolean" {
            input type="checkbox" name=(name) checked[!["", "false"].contains(&given)];
        } @else if kind(field) == "array" || is_prose {
            // A browser drops the first line break of a text area.
            textarea name=(name) rows=(if is_prose { 5 } else { 2 }) required[is_required] {
                "\n" (given)
            }
        } @else {
            input name=(name) value=(given) required[is_required] autocapitalize="off";
        }
    };
    let one_a_line = if kind(field) == "array" { " One a line." } else { "" };
    labelled(name, &format!("{}{one_a_line}", words(&field["description"])), input)
}

/// The input for files to attach. A form that holds it is sent as multipart.
pub fn upload() -> Markup {
    let input = html! { input type="file" name="upload" multiple; };
    labelled("files", "Up to 10 MiB each, and 16 MiB together. The agents can read them.", input)
}

pub fn names(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str())
}

pub fn of_schema(page: &Page, asked: &Asked, schema: &Value, writes: bool) -> Markup {
    let inside = html! {
        @for name in names(schema) { (field(asked, schema, name)) }
        button { (asked.tool) }
    };
    let back = asked.field("back").map(|back| ("back", back));
    let needs_input = each(&schema["required"]).any(|name| asked.field(words(name)).is_none());
    html! {
        div.ocx-form {
            (text::markdown(&words(&schema["description"]).replace('\n', " ")))
            @if writes {
                (page.form(asked.tool, back.as_slice(), inside))
            } @else if names(schema).next().is_some() {
                details open[needs_input] {
                    summary { "Arguments" }
                    form action=(page.link(asked.tool, &[])) { (inside) }
                }
            }
        }
    }
}

/// Calls a tool with a form's fields, as a person means them: a blank field is left out, a
/// list has an item a line, and a line ends as it would in a file.
pub fn call(page: &Page, asked: &Asked) -> Result<Value, Problem> {
    let (schema, mut fields) = (page.tools.schema(asked.tool), Vec::new());
    for (name, value) in asked.arguments() {
        let value = value.replace("\r\n", "\n");
        let values = match kind(&schema["properties"][name]) {
            "array" => value.lines().collect(),
            _ => vec![value.as_str()],
        };
        let filled = values.into_iter().filter(|value| !value.trim().is_empty());
        fields.extend(filled.map(|value| (name.clone(), value.to_owned())));
    }
    let is_blank = |name: &&str| fields.iter().all(|(it, _)| it != name);
    if let Some(name) = each(&schema["required"]).map(words).find(is_blank) {
        return Err(Problem::new(400, &format!("the field `{name}` is blank"), "fill it in"));
    }
    // The id includes the form's fields, since the same form with other words in it is another
    // request.
    let once = asked.field("once").filter(|_| asked.is_post).map(|once| {
        let files = asked.files.iter().map(|(name, bytes)| (name, ocx2_fossil::hash(bytes)));
        let files = Vec::from_iter(files);
        let form = serde_json::json!([page.request.user, once, asked.tool, fields, files]);
        ocx2_fossil::hash(form.to_string().as_bytes())
    });
    let files = asked.files.clone();
    page.tools.call(asked.tool, Arguments { fields, files, once, ..Arguments::default() })
}
