//! Small pieces that several pages use.

use maud::{Markup, html};
pub use ocx2_protocol::short;
use serde_json::Value;

use super::page::Page;

pub fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn each(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The colour of an outcome or a state.
pub fn tone(word: &str) -> &'static str {
    match word {
        "committed" | "landed" | "pass" | "passed" | "green" | "current" => "good",
        "failed" | "check-failed" | "over-limit" | "refused" | "conflict" | "fail" | "red" => "bad",
        "unchecked" | "interrupted" | "paused" | "stopped" | "approval" | "staged" => "warn",
        "working" | "pending" | "queued" => "busy",
        _ => "calm",
    }
}

pub fn badge(word: &str) -> Markup {
    html! { @if !word.is_empty() { span class={"ocx-badge " (tone(word))} { (word) } } }
}

pub fn clock(seconds: i64, format: &str) -> String {
    jiff::Timestamp::from_second(seconds).unwrap_or_default().strftime(format).to_string()
}

pub fn duration(seconds: i64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7_200 => format!("{} min", seconds / 60),
        7_200..172_800 => format!("{} h", seconds / 3_600),
        _ => format!("{} days", seconds / 86_400),
    }
}

pub fn ago(page: &Page, at: &Value) -> Markup {
    let at = at.as_i64().unwrap_or_default();
    html! {
        time datetime=(clock(at, "%FT%TZ")) title=(clock(at, "%F %T UTC")) {
            @match page.now - at {
                ..60 => "just now",
                seconds => { (duration(seconds)) " ago" }
            }
        }
    }
}

/// A whole number with commas between its thousands.
pub fn number(value: &Value) -> String {
    let digits = value.as_u64().unwrap_or(0).to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Fossil's page of a check-in, which has its diff.
pub fn checkin(page: &Page, hash: &str, label: &str) -> Markup {
    html! { a href=(page.fossil("/info", &[("name", hash)])) { (label) } }
}

/// The review page of a check-in.
pub fn diff(page: &Page, hash: &str, label: &str) -> Markup {
    html! { a href=(page.link("diff", &[("checkin", hash)])) { (label) } }
}

/// The button that restarts a unit. It asks first unless the unit is known to be at rest.
pub fn restart(page: &Page, named: &[(&str, &str)], state: &str) -> Markup {
    html! {
        @if ["stopped", "paused"].contains(&state) {
            (page.button("Restart", "restart", named))
        } @else if page.may("restart") {
            details.ocx-confirm {
                summary { "Restart…" }
                (page.form("restart", named, html! {
                    small { "This cuts off a turn that is under way." }
                    button { "Restart now" }
                }))
            }
        }
    }
}

/// Fossil's own pages about a record. `/info` knows a ticket from a thread.
pub fn fossil_links(page: &Page, record: &str, kind: &str) -> Markup {
    html! {
        a href=(page.fossil("/info", &[("name", record)])) { (kind) }
        @if kind == "ticket" {
            a href=(page.fossil("/tkttimeline", &[("name", record)])) { "timeline" }
        }
    }
}

/// A link to a tool's page from its `next` row on, if there is one.
pub fn more(page: &Page, label: &str, tool: &str, query: &[(&str, &str)], next: &Value) -> Markup {
    let address = page.link(tool, &[query, &[("offset", &next.to_string())]].concat());
    html! { @if next.is_number() { p.ocx-more { a href=(address) { (label) } } } }
}

/// A link to the rest of this page's answer, if it has more rows.
pub fn next_page(page: &Page, answer: &Value) -> Markup {
    let query = page.request.query.iter().filter(|(name, _)| name != "offset");
    let query: Vec<_> = query.map(|(name, value)| (&**name, &**value)).collect();
    more(page, "More", &page.request.path, &query, &answer["next"])
}

/// A check's command and the end of its output. A red one is open.
pub fn check(check: &Value) -> Markup {
    let (has_passed, tail) = (check["passed"] == true, words(&check["tail"]));
    html! {
        @if check.is_object() {
            details open[!has_passed] {
                summary {
                    "Check " (badge(if has_passed { "passed" } else { "failed" })) " "
                    code { (words(&check["command"])) }
                }
                pre.ocx-tail { samp { (if tail.is_empty() { "It printed nothing." } else { tail }) } }
            }
        }
    }
}

pub fn raw(value: &Value) -> Markup {
    html! { pre { (format!("{value:#}")) } }
}
