//! One search over all that the caller may read.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{badge, each, more, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;

const HITS_A_PAGE: usize = 10;
/// How many hits are fetched. Every page shows a part of this same list, since a longer search may
/// rank its hits differently.
const MOST_HITS: usize = 100;

pub fn show(page: &Page, asked: &Asked) -> Result<Markup, Problem> {
    let (most, sought) = (MOST_HITS.to_string(), asked.field("text").unwrap_or_default().trim());
    let given = asked.arguments().map(|(name, value)| (&**name, &**value));
    let query: Vec<_> = given.filter(|(name, _)| *name != "offset").collect();
    let search = || page.read("search", &[&[("limit", &*most)], &query[..]].concat());
    let found = (!sought.is_empty()).then(search).transpose()?;
    let first: usize = asked.field("offset").and_then(|it| it.parse().ok()).unwrap_or(0);
    let next = first.saturating_add(HITS_A_PAGE);
    Ok(html! {
        form.ocx-search action=(page.link("search", &[])) {
            input type="search" name="text" value=[asked.field("text")] aria-label="Search"
                placeholder="Tickets, threads, wiki, memory, check-ins and files";
            button { "Search" }
        }
        @if let Some(found) = found {
            @if each(&found["hits"]).next().is_none() { p.ocx-empty { "Nothing matches." } }
            div.ocx-list {
                @for hit in each(&found["hits"]).skip(first).take(HITS_A_PAGE) {
                    @let title = Some(words(&hit["title"])).filter(|it| !it.is_empty());
                    div.ocx-row { div {
                        a.ocx-title href=[address(page, hit)] { (title.unwrap_or(words(&hit["place"]))) }
                        " " (badge(words(&hit["kind"])))
                        div { (words(&hit["excerpt"])) }
                    } }
                }
            }
            @match each(&found["hits"]).count() {
                count if count > next => (more(page, "More", "search", &query, &next.into())),
                MOST_HITS => p { "A search gives its best " (MOST_HITS) " hits. Add a word to narrow it." },
                _ => {}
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
