//! The front page, which shows what needs a person.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{ago, badge, checkin, each, fossil_links, more, next_page, short, words};
use super::{review_row, text};
use crate::problem::Problem;

/// Rows of each part of the queue, so that no part can push another off the page.
const ROWS: usize = 12;
/// How many waiting units the page searches for those at work and those to approve.
const UNITS_SEARCHED: &str = "1000";

const AT_WORK: &str = "At work now";

/// Some rows of one part of the queue, under a heading.
struct Section<'a> {
    title: &'static str,
    part: &'static str,
    items: Vec<&'a Value>,
    has_more: bool,
}

impl<'a> Section<'a> {
    fn of(
        title: &'static str,
        part: &'static str,
        answer: &'a Value,
        belongs: impl Fn(&Value) -> bool,
    ) -> Self {
        let mut items: Vec<_> = each(&answer["items"]).filter(|it| belongs(it)).collect();
        let has_more = items.len() > ROWS || answer["next"].is_number();
        items.sort_by_key(|it| it["can_land"] != true);
        items.truncate(ROWS);
        Self { title, part, items, has_more }
    }

    fn show(&self, page: &Page) -> Markup {
        let name = if self.title == AT_WORK { "working" } else { self.title };
        html! {
            section id={"ocx-" (name.replace(' ', "-"))} {
                h2 { (self.title) }
                div.ocx-list { @for item in &self.items { (row(page, item, "front")) } }
                @if self.has_more {
                    p.ocx-more { a href=(page.link("queue", &[("part", self.part), ("limit", "50"), ("sizes", "true")])) { "More" } }
                }
            }
        }
    }
}

pub fn all(page: &Page) -> Result<Markup, Problem> {
    let rows = &*ROWS.to_string();
    let part = |part| page.read("queue", &[("part", part), ("limit", rows), ("sizes", "true")]);
    let (checkins, proposals) = (part("checkins")?, part("proposals")?);
    let (troubles, questions, holds) = (part("troubles")?, part("questions")?, part("holds")?);
    let turns = page.read("queue", &[("part", "turns"), ("limit", UNITS_SEARCHED)])?;
    let is_yours = |it: &Value| it["waits_for"] == "person";
    let is_working = |it: &Value| it["waits_for"] == "agent";
    let is_approval = |it: &Value| it["kind"] == "approval";
    let yours = [
        Section::of("Waiting for your reply", "questions", &questions, |_| true),
        Section::of("Waiting for review", "checkins", &checkins, is_yours),
        Section::of("Waiting for your decision", "proposals", &proposals, |_| true),
        Section::of("Waiting for your approval", "turns", &turns, is_approval),
        Section::of("Failed", "troubles", &troubles, |_| true),
    ];
    let working = Section::of(AT_WORK, "turns", &turns, is_working);
    let stuck =
        Section::of("Stopped or stuck", "turns", &turns, |it| is_yours(it) && !is_approval(it));
    let is_calm = yours.iter().chain([&stuck]).all(|section| section.items.is_empty());
    let others = [
        working,
        Section::of("On the way to landing", "checkins", &checkins, |it| !is_yours(it)),
        stuck,
        Section::of("Held", "holds", &holds, |it| it["kind"] == "hold"),
        Section::of("In line", "turns", &turns, |it| !is_yours(it) && !is_working(it)),
    ];
    let sections = yours.iter().chain(&others).filter(|section| !section.items.is_empty());
    let is_above = |unit: &&Value| {
        let is_same = |it: &&Value| it["record"] == unit["record"] && it["login"] == unit["login"];
        sections.clone().any(|section| section.items.iter().any(is_same))
    };
    let units = page.read("units", &[("limit", rows)])?;
    let recent: Vec<_> = each(&units["units"]).filter(|unit| !is_above(unit)).collect();
    Ok(html! {
        div #ocx-inbox {
            @if is_calm {
                p.ocx-empty {
                    "Nothing needs you. "
                    @if page.may("launch") { a href=(page.link("launch", &[])) { "Launch an agent" } }
                }
            }
            @for section in sections.clone() { (section.show(page)) }
            @if !recent.is_empty() {
                section #ocx-recent {
                    h2 { "Recent" }
                    div.ocx-list { @for unit in &recent { (unit_row(page, unit)) } }
                    (more(page, "More", "units", &[], &units["next"]))
                }
            }
            @if page.may("hold") {
                p #ocx-hold-link .ocx-more { a href=(page.link("hold", &[("back", "front")])) { "Hold the hub" } }
            }
        }
    })
}

pub fn queue(page: &Page, answer: &Value) -> Markup {
    html! {
        @if each(&answer["items"]).next().is_none() { p.ocx-empty { "Nothing waits." } } @else {
            div.ocx-list { @for item in each(&answer["items"]) { (row(page, item, "front")) } }
        }
        (next_page(page, answer))
    }
}

fn title(page: &Page, about: &Value) -> Markup {
    let Some(record) = about["record"].as_str() else {
        let branch = words(&about["title"]);
        return html! { a.ocx-title href=(page.fossil("/timeline", &[("r", branch)])) { (branch) } };
    };
    let title = Some(words(&about["title"])).filter(|it| !it.is_empty()).unwrap_or(short(record));
    html! { a.ocx-title href=(page.newest(record)) { (title) } }
}

fn links(page: &Page, about: &Value) -> Markup {
    html! {
        @if let Some(hash) = about["checkin"].as_str() { (checkin(page, hash, short(hash))) }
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
                    @let is_done = unit["landed"] == true && !["working", "pending"].contains(&words(&unit["state"]));
                    (badge(if is_done { "landed" } else { words(&unit["outcome"]) }))
                    span { (words(&unit["login"])) }
                    @if !is_done { span { (words(&unit["state"])) } }
                    (links(page, unit))
                }
            }
        }
    }
}

/// One item of the queue, with the buttons that act on it. `back` is the page to return to.
pub fn row(page: &Page, item: &Value, back: &str) -> Markup {
    let why = words(&item["why"]);
    // The next step is a button here, not a command.
    let cause = why.split_once(" Next: ").filter(|_| item["kind"] == "hold");
    let is_review = item["kind"] == "checkin";
    let id = ["kind", "record", "login", "checkin", "proposal"].map(|name| words(&item[name]));
    html! {
        div.ocx-row id=(id.join("-")) {
            div {
                @if back == "front" { (title(page, item)) }
                @if is_review { (review_row::about(page, item)) } @else {
                    div.ocx-why { (text::summary(cause.map_or(why, |(cause, _)| cause))) }
                }
                div.ocx-facts {
                    @if item["waits_for"] == "agent" && !is_review { (badge("working")) }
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
            "checkin" => (review_row::actions(page, item, back.1)),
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
