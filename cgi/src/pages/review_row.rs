//! What a row says of a check-in that waits, and the buttons that can move it on.

use maud::{Markup, html};
use ocx2_protocol::text::counted;
use serde_json::Value;

use super::page::Page;
use super::parts::{badge, diff, each, number, words};
use super::text;

/// Why the check-in waits. The commands in the queue's sentence are cut off, since they are buttons here.
fn standing(item: &Value) -> String {
    let why = words(&item["why"]);
    let before = |text: &'_ str, end| text.split(end).next().unwrap_or_default().to_owned();
    let cause = before(&before(why, " Next: "), ", so only `");
    let missing = item["review"]["missing_passes"].as_u64().unwrap_or(0) as usize;
    match cause.split_once("`passes` asks for") {
        Some((_, rest)) if missing == 1 => format!("it needs a verdict{rest}"),
        Some((_, rest)) => format!("it needs {}{rest}", counted(missing, "more passing verdict")),
        None if cause.starts_with("it is ready:") => "it is ready to land".into(),
        None => cause,
    }
}

pub fn about(page: &Page, item: &Value) -> Markup {
    let (review, checkin) = (&item["review"], words(&item["checkin"]));
    let size = &review["size"];
    html! {
        div { (text::summary(words(&review["summary"]))) }
        div.ocx-facts {
            (badge(words(&review["setback"])))
            @if let Some(ending) = review["check"].as_str() {
                span.ocx-badge.good[ending == "passed"] { "check " (ending) }
            }
            @if let Some(files) = size["files"].as_u64() {
                span {
                    (counted(files as usize, "file")) " "
                    span.ocx-added { "+" (number(&size["added"])) } " "
                    span.ocx-removed { "−" (number(&size["removed"])) }
                }
            }
            @if page.may("diff") { (diff(page, checkin, "Review the change")) }
        }
        @for said in each(&item["evidence"]).map(words) { div { (text::line(said)) } }
        @for notice in each(&item["notices"]).map(words) {
            div { span.ocx-badge.warn { "note" } " It " (text::line(notice)) "." }
        }
        div.ocx-why { (text::line(&standing(item))) }
    }
}

pub fn actions(page: &Page, item: &Value, back: &str) -> Markup {
    let (checkin, back) = (("checkin", words(&item["checkin"])), ("back", back));
    let is_sent_back = item["review"]["setback"].is_string();
    html! {
        @if item["can_land"] == true {
            @if item["waits_for"] != "node" {
                (page.button("Land", "land", &[checkin, ("background", "true"), back]))
            }
        } @else if !is_sent_back && page.may("audit") {
            (page.form("audit", &[checkin, back], html! {
                input name="note" placeholder="Note" aria-label="Note";
                // Enter in the note would press the first button: a verdict needs a choice.
                button disabled hidden {}
                button name="verdict" value="pass" { "Pass" }
                button.ocx-quiet name="verdict" value="fail" { "Fail" }
            }))
        }
    }
}
