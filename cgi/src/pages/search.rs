//! One search over all that the caller may read.

use maud::{Markup, html};
use serde_json::Value;

use super::form::call;
use super::page::Page;
use super::parts::{badge, each, next_page, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;

pub fn show(page: &Page, asked: &Asked) -> Result<Markup, Problem> {
    let is_asked = asked.field("text").is_some_and(|text| !text.trim().is_empty());
    let found = is_asked.then(|| call(page, asked)).transpose()?;
    Ok(html! {
        form.ocx-search action=(page.link("search", &[])) {
            input type="search" name="text" value=[asked.field("text")] aria-label="Search"
                placeholder="Tickets, threads, wiki, memory, check-ins and files";
            button { "Search" }
        }
        @if let Some(found) = found {
            @if found["hits"][0].is_null() { p.ocx-empty { "Nothing matches." } }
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
            (next_page(page, &found))
            @if found["skipped"][0].is_object() {
                h2 { "Sources that were skipped" }
                (super::plain::table(page, "skipped", &found["skipped"]))
            }
        }
    })
}

fn address(page: &Page, hit: &Value) -> Option<String> {
    let place = words(&hit["place"]);
    match words(&hit["kind"]) {
        "ticket" | "thread" => Some(page.entry(place, hit["hash"].as_str()?)),
        "outside" => text::is_web_address(place).then(|| place.into()),
        "wiki" => Some(page.fossil("/wiki", &[("name", place)])),
        "file" => {
            let line = hit["line"].as_u64().unwrap_or(1).to_string();
            Some(page.fossil("/artifact", &[("name", hit["hash"].as_str()?), ("ln", &line)]))
        }
        _ => Some(page.fossil("/info", &[("name", hit["hash"].as_str()?)])),
    }
}
