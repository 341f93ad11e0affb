//! The front page, which shows what needs a person.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{ago, badge, checkin, each, fossil_links, more, short, words};
use super::text;
use crate::asked::Asked;
use crate::problem::Problem;

/// Rows of each part of the queue, so that no part can push another off the page.
const ROWS: &str = "12";

pub fn all(page: &Page) -> Result<Markup, Problem> {
    let part = |part| page.read("queue", &[("part", part), ("limit", ROWS)]);
    let (checkins, proposals) = (part("checkins")?, part("proposals")?);
    let (troubles, turns) = (part("troubles")?, part("turns")?);
    let (questions, holds) = (part("questions")?, part("holds")?);
    let held = each(&holds["items"]).filter(|item| item["kind"] == "hold");
    let turns_for = |parties: &'static [&str]| {
        each(&turns["items"]).filter(move |item| parties.contains(&words(&item["waits_for"])))
    };
    let rest =
        |part, answer: &Value| more(page, "More", "queue", &[("part", part)], &answer["next"]);
    let decisions = each(&proposals["items"]).chain(turns_for(&["person"]));
    let sections: [(&str, Vec<&Value>, Markup); 7] = [
        (
            "Waiting for your reply",
            each(&questions["items"]).collect(),
            rest("questions", &questions),
        ),
        ("Waiting for review", each(&checkins["items"]).collect(), rest("checkins", &checkins)),
        ("Waiting for your word", decisions.collect(), rest("proposals", &proposals)),
        ("Failed", each(&troubles["items"]).collect(), rest("troubles", &troubles)),
        ("Held", held.collect(), rest("holds", &holds)),
        ("At work now", turns_for(&["agent"]).collect(), html! {}),
        ("In line", turns_for(&["record", "node", "clock"]).collect(), html! {}),
    ];
    let is_above = |unit: &&Value| {
        let is_same = |it: &&Value| it["record"] == unit["record"] && it["login"] == unit["login"];
        sections.iter().any(|(_, items, _)| items.iter().any(is_same))
    };
    let units = page.read("units", &[("limit", ROWS)])?;
    let recent: Vec<_> = each(&units["units"]).filter(|unit| !is_above(unit)).collect();
    Ok(html! {
        div #ocx-inbox {
            @if sections[..4].iter().all(|(_, items, _)| items.is_empty()) {
                p.ocx-empty {
                    "Nothing needs you. "
                    @if page.may("launch") { a href=(page.link("launch", &[])) { "Launch an agent" } }
                }
            }
            @for (title, items, rest) in sections.iter().filter(|(_, items, _)| !items.is_empty()) {
                section {
                    h2 { (title) }
                    div.ocx-list { @for item in items { (row(page, item, "front")) } }
                    (rest)
                }
            }
            (rest("turns", &turns))
            @if page.may("hold") { p.ocx-more { a href=(page.link("hold", &[("back", "front")])) { "Hold the hub" } } }
            @if !recent.is_empty() {
                section {
                    h2 { "Recent" }
                    div.ocx-list { @for unit in &recent { (unit_row(page, unit)) } }
                    (more(page, "More", "units", &[], &units["next"]))
                }
            }
        }
    })
}

pub fn queue(page: &Page, answer: &Value, asked: &Asked) -> Markup {
    let kept = ["part", "record"].map(|name| (name, asked.field(name).unwrap_or_default()));
    html! {
        @if each(&answer["items"]).next().is_none() { p.ocx-empty { "Nothing waits." } } @else {
            div.ocx-list { @for item in each(&answer["items"]) { (row(page, item, "front")) } }
        }
        (more(page, "More", "queue", &kept, &answer["next"]))
    }
}

fn title(page: &Page, about: &Value) -> Markup {
    let Some(record) = about["record"].as_str() else {
        let branch = words(&about["title"]);
        return html! { a.ocx-title href=(page.fossil("/timeline", &[("r", branch)])) { (branch) } };
    };
    let title = Some(words(&about["title"])).filter(|it| !it.is_empty()).unwrap_or(short(record));
    html! { a.ocx-title href=(page.record(record)) { (title) } }
}

fn links(page: &Page, about: &Value) -> Markup {
    html! {
        @if let Some(hash) = about["checkin"].as_str() { (checkin(page, hash, "diff")) }
        @if let Some(record) = about["record"].as_str() {
            (fossil_links(page, record, page.tools.kind_of(record)))
        }
    }
}

fn unit_row(page: &Page, unit: &Value) -> Markup {
    html! {
        div.ocx-row {
            div {
                (title(page, unit))
                div.ocx-facts {
                    (badge(words(&unit["outcome"])))
                    span { (words(&unit["login"])) }
                    span { (words(&unit["state"])) }
                    (links(page, unit))
                }
            }
        }
    }
}

/// Something that waits, with the buttons that move it on. `back` is the page to return to.
pub fn row(page: &Page, item: &Value, back: &str) -> Markup {
    let why = words(&item["why"]);
    // The next step is a button here, not a command.
    let cause =
        why.split_once(" Next: ").filter(|_| item["kind"] == "checkin" || item["kind"] == "hold");
    html! {
        div.ocx-row {
            div {
                @if back == "front" { (title(page, item)) }
                div { (text::line(cause.map_or(why, |(cause, _)| cause))) }
                div.ocx-facts {
                    @if item["waits_for"] == "agent" { (badge("working")) }
                    span { (words(&item["login"])) }
                    (ago(page, &item["since"]))
                    (links(page, item))
                }
            }
            div.ocx-actions { (actions(page, item, back)) }
        }
    }
}

fn actions(page: &Page, item: &Value, back: &str) -> Markup {
    let field = |name| (name, words(&item[name]));
    let (back, proposal) = (("back", back), ("record", words(&item["proposal"])));
    html! {
        @match words(&item["kind"]) {
            "checkin" => {
                @if item["can_land"] == true && item["waits_for"] != "node" {
                    (page.button("Land", "land", &[field("checkin"), ("background", "true"), back]))
                } @else if item["can_land"] != true && page.may("audit") {
                    (page.form("audit", &[field("checkin"), back], html! {
                        input name="note" placeholder="Note" aria-label="Note";
                        // Enter in the note would press the first button. That one is disabled,
                        // since a verdict must be chosen.
                        button disabled hidden {}
                        button name="verdict" value="pass" { "Pass" }
                        button.ocx-quiet name="verdict" value="fail" { "Fail" }
                    }))
                }
            }
            "proposal" if page.may("approve") => {
                (page.form("approve", &[proposal, back], html! {
                    button { "Accept" }
                    button.ocx-quiet name="reject" value="true" { "Reject" }
                }))
            }
            "question" => (page.button("Close", "close", &[field("record"), back])),
            "hold" => (page.button("Resume", "resume", &[field("record"), back])),
            "approval" => (page.button("Approve", "approve", &[field("record"), field("login"), back])),
            _ => {}
        }
    }
}
