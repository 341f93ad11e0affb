//! One search over all that the caller may read.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{badge, each, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;

pub fn show(page: &Page, asked: &Asked) -> Result<Markup, Problem> {
    let found = asked.field("text").map(|_| super::form::call(page, asked)).transpose()?;
    Ok(html! {
        form.ocx-search action=(page.link("search", &[])) {
            input type="search" name="text" value=[asked.field("text")] aria-label="Search"
                placeholder="Tickets, threads, wiki, memory, check-ins and files";
            button { "Search" }
        }
        @if let Some(found) = found {
            @if each(&found["hits"]).next().is_none() { p.ocx-empty { "Nothing matches." } }
            div.ocx-list {
                @for hit in each(&found["hits"]) {
                    @let title = Some(words(&hit["title"])).filter(|it| !it.is_empty());
                    div.ocx-row { div {
                        a.ocx-title href=[address(page, hit)] { (title.unwrap_or(words(&hit["place"]))) }
                        " " (badge(words(&hit["kind"])))
                        div { (words(&hit["excerpt"])) }
                    } }
                }
            }
            @if each(&found["skipped"]).next().is_some() {
                h2 { "Sources that were skipped" }
                (super::plain::table(page, "skipped", &found["skipped"]))
            }
        }
    })
}

fn address(page: &Page, hit: &Value) -> Option<String> {
    let place = words(&hit["place"]);
    match words(&hit["kind"]) {
        "ticket" | "thread" => Some(page.record(place)),
        "outside" => text::is_web_address(place).then(|| place.into()),
        "wiki" => Some(page.fossil("/wiki", &[("name", place)])),
        "file" => {
            let line = hit["line"].as_u64().unwrap_or(1).to_string();
            Some(page.fossil("/artifact", &[("name", hit["hash"].as_str()?), ("ln", &line)]))
        }
        _ => Some(page.fossil("/info", &[("name", hit["hash"].as_str()?)])),
    }
}
