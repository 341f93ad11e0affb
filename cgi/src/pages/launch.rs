//! The launch form, and the preview of its run.

use maud::{Markup, html};
use serde_json::Value;

use super::form::{field, labelled, names};
use super::page::Page;
use super::parts::{each, raw, words};
use super::text;
use crate::asked::Asked;

const MAIN_FIELDS: [&str; 6] = ["template", "text", "upload", "runner", "check", "dry_run"];

pub fn form(page: &Page, asked: &Asked) -> Markup {
    let schema = page.tools.schema("launch");
    let list = |what| page.read("list", &[("what", what)]).unwrap_or_default()[what].take();
    let check = page.read("status", &[]).unwrap_or_default()["check"].take();
    let template = asked.field("template").unwrap_or("agent");
    let runners = list("runners");
    let stands = asked.field("record").and_then(|it| page.read("standing", &[("record", it)]).ok());
    let units = stands.iter().flat_map(|it| each(&it["units"]));
    let taken: Vec<_> = units.map(|unit| words(&unit["login"])).collect();
    let is_main =
        |name: &str| MAIN_FIELDS.contains(&name) || (name == "login" && !taken.is_empty());
    let others: Vec<_> = names(&schema).filter(|name| !is_main(name)).collect();
    let inside = html! {
        @if each(&runners).all(|it| it["usable"] != true || it["name"] == "command") {
            (how_to_get_a_runner(&runners))
        }
        (field(asked, &schema, "text"))
        (field(asked, &schema, "upload"))
        @if !taken.is_empty() { (another_login(asked, &taken)) }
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
                    @for it in each(&runners) {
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
        details open[others.iter().any(|name| *name != "record" && asked.field(name).is_some())] {
            summary { "More options" }
            @for name in &others { (field(asked, &schema, name)) }
        }
        div.ocx-actions {
            button { "Launch" }
            button.ocx-quiet name="dry_run" value="true" { "Preview" }
        }
    };
    html! {
        div.ocx-form {
            @if let Some(stands) = &stands { h2 { "Add an agent to “" (words(&stands["title"])) "”" } }
            (page.form("launch", &[], inside))
        }
    }
}

/// The field for a second agent's login. A login has one run on a record, so each agent needs its
/// own.
fn another_login(asked: &Asked, taken: &[&str]) -> Markup {
    let mut numbered = (2..=taken.len() + 2).map(|number| format!("agent{number}"));
    let free = numbered.find(|it| !taken.contains(&&**it));
    let help = format!(
        "Already here: `{}`. A new name adds an agent. One of those names replaces that agent's run.",
        taken.join("`, `")
    );
    let login = asked.field("login").or(free.as_deref());
    let input = html! { input name="login" required autocapitalize="off" value=[login]; };
    labelled("login", &help, input)
}

fn how_to_get_a_runner(runners: &Value) -> Markup {
    let mut lacking: Vec<_> = each(runners).filter(|it| it["needs"].is_string()).collect();
    lacking.sort_by_key(|it| it["installed"] != true);
    html! {
        div #ocx-no-runner .ocx-notice {
            p { strong { "No agent program is set up yet." } }
            details {
                summary { "Set one up in a terminal on the hub's machine, then load this page again" }
                dl.ocx-lines {
                    @for it in lacking { dt { (words(&it["name"])) } dd { (text::line(words(&it["needs"]))) } }
                }
            }
            p { "Or let any script be the agent: put its command line in Program, under More options." }
        }
    }
}

pub fn preview(run: &Value) -> Markup {
    html! {
        section #ocx-preview {
            h2 { "The run" }
            p { "Nothing has been written. This is all that the node would be asked to do." }
            (raw(run))
            p { "Launch, below, starts it." }
        }
    }
}
