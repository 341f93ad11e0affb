//! The review page's evidence: what a change's tests prove, and the other tries at its record.

use maud::{Markup, html};
use serde_json::Value;

use super::code;
use super::page::Page;
use super::parts::{badge, each, number, words};

/// One of our sentences that may hold a file's name. Backticks mark names.
pub fn sentence(said: &str) -> Markup {
    html! {
        @for (place, part) in said.split('`').enumerate() {
            @if place % 2 == 1 { code { (code::text(part)) } } @else { (code::text(part)) }
        }
    }
}

pub fn of_change(evidence: &Value) -> Markup {
    let is_good = evidence["new_tests"] == "red" && evidence["old_tests"] != false;
    html! {
        @if evidence["sentences"][0].is_string() {
            div class={"ocx-warning " (if is_good { "good" } else { "warn" })} {
                @for said in each(&evidence["sentences"]) { div { (sentence(words(said))) } }
            }
        }
    }
}

/// One row for each try. `shown` is the check-in that the page is about.
pub fn side_by_side(page: &Page, tries: &Value, shown: &str) -> Markup {
    html! {
        @if tries[0].is_object() {
            div.ocx-table { table aria-label="The tries, best first" {
                tr { th { "Try" } th { "Check" } th { "Evidence" } th { "Lines" } th { "Cost" } }
                @for it in each(tries) {
                    tr {
                        td {
                            @match it["checkin"].as_str() {
                                Some(checkin) if checkin != shown => {
                                    a href=(page.link("diff", &[("checkin", checkin)])) { (words(&it["login"])) }
                                }
                                _ => { strong { (words(&it["login"])) } }
                            }
                            " " small { (words(&it["runner"])) }
                            @if it["landed"] == true { " " (badge("landed")) }
                            @if it["at_work"] == true { " " (badge("working")) }
                        }
                        td { (sentence(words(&it["check"]))) }
                        td {
                            @for said in each(&it["concerns"]).chain(each(&it["evidence"]["sentences"])) {
                                div { (sentence(words(said))) }
                            }
                        }
                        td.ocx-counts { "+" (number(&it["added"])) " −" (number(&it["removed"])) }
                        td {
                            @if let Some(cost) = it["cost_usd"].as_f64() { (format!("${cost:.2}")) }
                            @else { (number(&it["tokens"])) " tokens" }
                        }
                    }
                }
            } }
        }
    }
}
