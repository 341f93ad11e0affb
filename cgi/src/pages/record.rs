//! A record as a conversation: where its units stand, what was said, and what is being said now.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;
use super::parts::{
    ago, badge, check, diff, duration, each, fossil_links, more, number, raw, restart, short, tone,
    words,
};
use super::{front, text};
use crate::asked::Asked;
use crate::problem::Problem;
use crate::token::LIVE_SECONDS;

/// The entries that were asked for, by their offset or by one of them, and whether they are the newest.
fn entries(page: &Page, record: &str, asked: &Asked) -> Result<(Value, bool), Problem> {
    let mut offset = asked.field("offset").unwrap_or("0").to_owned();
    loop {
        let thread = page.read("thread", &[("record", record), ("offset", &offset)])?;
        let lacks = |wanted: &str| each(&thread["entries"]).all(|it| it["entry"] != wanted);
        if thread["next"].is_null() || !asked.field("entry").is_some_and(lacks) {
            return Ok((thread, offset == "0"));
        }
        offset = thread["next"].to_string();
    }
}

pub fn show(page: &Page, name: &str, asked: &Asked) -> Result<Markup, Problem> {
    let (thread, is_newest) = entries(page, name, asked)?;
    let (record, kind) = (words(&thread["record"]), words(&thread["kind"]));
    let stands = page.read("standing", &[("record", record)])?;
    let queue = page.read("queue", &[("record", record), ("sizes", "true")])?;
    let has_button =
        |it: &&Value| ["checkin", "proposal", "approval", "hold"].contains(&words(&it["kind"]));
    let waiting: Vec<_> = each(&queue["items"]).filter(has_button).collect();
    let said: Vec<_> = each(&thread["entries"]).collect();
    let (here, is_closed) = ([("record", record)], thread["closed"] == true);
    let mut tools = vec!["activity", "context", "verify"];
    tools.extend(if is_closed { &["reopen", "launch"][..] } else { &["hold", "close", "launch"] });
    tools.extend((thread["has_landed"] == true).then_some("revert"));
    Ok(html! {
        div #ocx-head {
            h2.ocx-record { (words(&thread["title"])) " " (badge(words(&thread["status"]))) }
            div.ocx-facts {
                code { (short(record)) }
                (fossil_links(page, record, kind))
                @for tool in tools.into_iter().filter(|tool| page.may(tool)) {
                    a href=(page.link(tool, &here)) { (if tool == "launch" { "add an agent" } else { tool }) }
                }
            }
            div.ocx-facts.ocx-files {
                @for file in each(&thread["files"]) {
                    a href=(page.fossil("/ainfo", &[("name", words(&file["attachment"]))])) {
                        (words(&file["name"]))
                        @if file["counts"] != true { " (not given to agents)" }
                    }
                }
            }
        }
        (more(page, "Earlier entries", "thread", &here, &thread["next"]))
        div #ocx-thread {
            @for (place, it) in said.iter().enumerate() {
                @if place + 1 == said.len() { div #newest {} }
                @let is_last_turn = each(&stands["units"]).any(|unit| unit["last"]["entry"] == it["entry"]);
                (entry(page, it, is_after_red(it, &said[..place]), is_last_turn))
            }
        }
        @if is_newest {
            div #ocx-live data-feed=[feed(page, &thread)] {
                @for live in each(&thread["live"]) {
                    pre data-login=(words(&live["login"])) { samp { span { (words(&live["output"])) } } }
                }
            }
        } @else {
            p.ocx-more { a href=(page.newest(record)) { "Newest entries" } }
        }
        div #ocx-state .ocx-list {
            @for item in waiting { (front::row(page, item, record)) }
            @for it in each(&stands["units"]) { (unit(page, it)) }
        }
        @if thread["may_post"] == true {
            div.ocx-reply {
                (page.form("post", &here, html! {
                    textarea name="text" rows="3" required aria-label="Reply"
                        placeholder="Reply. The agents here take it as their next input." {}
                    (super::form::upload())
                    button { "Reply" }
                }))
            }
        } @else {
            (comment_link(page, record, kind))
        }
    })
}

/// A link to Fossil's own comment form, which is the only way to comment for those who may not
/// check in.
fn comment_link(page: &Page, record: &str, kind: &str) -> Markup {
    let (letters, address) = match kind {
        "ticket" => ("cw", page.fossil("/tktedit", &[("name", record)])),
        _ => ("34", page.fossil("/forumedit", &[("fpid", record), ("reply", "1")])),
    };
    html! {
        @if letters.chars().any(|letter| page.request.capabilities.has(letter)) {
            p.ocx-more { a href=(address) { "Add a comment" } }
        }
    }
}

/// Whether a turn changed nothing although a check was red, in that turn or in the same unit's turn
/// before it.
fn is_after_red(entry: &Value, earlier: &[&Value]) -> bool {
    let is_own = |it: &&&Value| it["kind"] == "report" && it["sender"] == entry["sender"];
    let before = earlier.iter().rev().find(is_own);
    entry["message"]["outcome"] == "answered"
        && (entry["message"]["check"]["passed"] == false
            || before.is_some_and(|it| it["message"]["outcome"] == "check-failed"))
}

/// The address of the record's live feed, good for a minute, and until this login signs out.
fn feed(page: &Page, thread: &Value) -> Option<String> {
    thread["live"].as_array()?;
    let (record, login) = (words(&thread["record"]), &*page.request.user);
    let purpose = ["live", login, &page.request.sign_in, record];
    let token = page.tools.signer().ok()?.make(&purpose, LIVE_SECONDS);
    Some(page.link("live", &[("record", record), ("login", login), ("token", &token)]))
}

fn unit(page: &Page, unit: &Value) -> Markup {
    let named = ["record", "login"].map(|name| (name, words(&unit[name])));
    let state = words(&unit["state"]);
    let is_over = ["closed", "terminated"].contains(&state);
    let is_landed = is_over && unit["landed"] == true;
    html! {
        div.ocx-row id={"unit-" (words(&unit["login"]))} {
            div {
                strong { (words(&unit["login"])) } " " (badge(if is_landed { "landed" } else { state }))
                div.ocx-facts {
                    @if let Some(runner) = unit["runner"].as_str() { span { "runner " (runner) } }
                    @if let (Some(branch), true) = (unit["branch"].as_str(), unit["checkin"].is_string()) {
                        a href=(page.fossil("/timeline", &[("r", branch)])) { (branch) }
                    }
                    @if state != "idle" && !is_landed { span { (text::line(words(&unit["why"]))) } }
                }
            }
            @if !is_over && state != "refused" {
                div.ocx-actions.ocx-quiet {
                    @if state != "stopped" { (page.button("Stop", "stop", &named)) }
                    (restart(page, &named, state))
                }
            }
        }
    }
}

fn entry(page: &Page, entry: &Value, is_undone: bool, is_last_turn: bool) -> Markup {
    let (hash, kind, message) = (words(&entry["entry"]), words(&entry["kind"]), &entry["message"]);
    let outcome = words(&message["outcome"]);
    html! {
        article id={"entry-" (hash)} class={"ocx-entry " (if is_undone { "warn" } else { tone(outcome) })} {
            div.ocx-facts {
                strong { (words(&entry["sender"])) }
                (badge(outcome))
                @if is_undone { span.ocx-badge.warn { "no change is left after a red check" } }
                @if message["unsandboxed"] == true { (badge("unsandboxed")) }
                a href=(page.fossil("/info", &[("name", hash)])) { (ago(page, &entry["at"])) }
            }
            (text::folded(without_check_output(entry)))
            @match kind {
                "" => {}
                "verdict" | "ci" => (diff(page, words(&message["checkin"]), "Review the change")),
                "report" => (report(page, message, entry, is_last_turn)),
                _ => {
                    (check(&message["check"]))
                    details { summary { "The " (kind) " message" } (raw(message)) }
                }
            }
        }
    }
}

/// An entry's text, less the copy of a red check's output at its end. That has a box of its own.
fn without_check_output(entry: &Value) -> &str {
    let (text, tail) = (words(&entry["text"]), words(&entry["message"]["check"]["tail"]));
    let last_block = text.trim_end().strip_suffix("\n```").and_then(|it| it.rsplit_once("\n```\n"));
    match last_block {
        Some((before, output)) if tail.trim_end().ends_with(output) => before,
        _ => text,
    }
}

fn report(page: &Page, report: &Value, entry: &Value, is_last_turn: bool) -> Markup {
    let (usage, commit) = (&report["usage"], report["checkin"].as_str());
    let is_signed = entry["bad_signature"].is_null();
    let is_unnamed = |file: &&str| !words(&entry["text"]).contains(&format!("`{file}`"));
    html! {
        @if each(&report["files"]).next().is_some() {
            div.ocx-facts.ocx-files {
                // The entry's text names the first few.
                @for file in each(&report["files"]).map(words).filter(is_unnamed) { code { (file) } }
                // An earlier turn's uncommitted changes are in its attached patch.
                @if page.may("diff") && (commit.is_some() || is_last_turn) {
                    @let query = match commit {
                        Some(hash) => [("checkin", hash), ("turn", "true")],
                        None => [("checkin", words(&report["record"])), ("uncommitted", "true")],
                    };
                    a href=(page.link("diff", &query)) { "Read the diff" }
                }
            }
        }
        (check(&report["check"]))
        details {
            summary {
                @if is_signed { "Signed receipt" }
                @else { (badge("failed")) " Receipt: " (words(&entry["bad_signature"])) }
            }
            (raw(&report["receipt"]))
        }
        div.ocx-facts {
            @match report["milliseconds"].as_i64().unwrap_or(0) {
                short @ ..10_000 => span { (format!("{:.1} s", short as f64 / 1e3)) },
                long => span { (duration(long / 1_000)) },
            }
            @if usage["input_tokens"].is_number() {
                span {
                    (number(&usage["input_tokens"])) " tokens in, "
                    (number(&usage["output_tokens"])) " out"
                }
            }
            @if let Some(cost) = usage["cost_usd"].as_f64() { span { (format!("${cost:.2}")) } }
            @for file in each(&report["attachments"]) {
                a href=(page.fossil("/artifact", &[("name", words(&file["hash"]))])) {
                    (words(&file["name"]))
                }
            }
        }
    }
}
