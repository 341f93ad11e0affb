//! The launch form, and the preview of its run.

use maud::{Markup, html};
use serde_json::Value;

use super::form::{field, labelled, names};
use super::page::Page;
use super::parts::{each, raw, words};
use crate::asked::Asked;

const MAIN_FIELDS: [&str; 5] = ["template", "text", "runner", "check", "dry_run"];

pub fn form(page: &Page, asked: &Asked) -> Markup {
    let schema = page.tools.schema("launch");
    let list = |what| page.read("list", &[("what", what)]).unwrap_or_default()[what].take();
    let check = page.read("status", &[]).unwrap_or_default()["check"].take();
    let template = asked.field("template").unwrap_or("agent");
    let others: Vec<_> = names(&schema).filter(|name| !MAIN_FIELDS.contains(name)).collect();
    let inside = html! {
        (field(asked, &schema, "text"))
        div.ocx-pair {
            (labelled("template", "The kind of work.", html! {
                select name="template" {
                    @for it in each(&list("templates")) {
                        @let name = words(&it["name"]);
                        option value=(name) selected[name == template] title=(words(&it["about"])) {
                            (name)
                        }
                    }
                }
            }))
            (labelled("runner", "The agent program.", html! {
                select name="runner" {
                    option value="" { "the first usable one" }
                    @for it in each(&list("runners")) {
                        @let name = words(&it["name"]);
                        option value=(name) selected[asked.field("runner") == Some(name)] {
                            (name) @if it["usable"] != true { " (not set up)" }
                        }
                    }
                }
            }))
        }
        (labelled("check", "It must pass before anything is committed. Default: the hub's.", html! {
            input name="check" value=[asked.field("check")] placeholder=(words(&check))
                autocapitalize="off";
        }))
        details open[others.iter().any(|name| asked.field(name).is_some())] {
            summary { "More options" }
            @for name in &others { (field(asked, &schema, name)) }
        }
        div.ocx-actions {
            button { "Launch" }
            button.ocx-quiet name="dry_run" value="true" { "Preview" }
        }
    };
    html! { div.ocx-form { (page.form("launch", &[], inside)) } }
}

pub fn preview(run: &Value) -> Markup {
    html! {
        section #ocx-preview {
            h2 { "The run" }
            p { "Nothing has been written. This is all that the node would be asked to do." }
            (raw(run))
        }
    }
}
