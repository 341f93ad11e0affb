//! Small pieces that several pages use.

use maud::{Markup, html};
use serde_json::Value;

use super::page::Page;

pub fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn each(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

pub fn short(hash: &str) -> &str {
    hash.get(..10).unwrap_or(hash)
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

/// A whole number with its thousands set apart.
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

/// A count with its noun, as in "1 file" or "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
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

/// The same page from its `next` row on, if there is one.
pub fn more(page: &Page, label: &str, tool: &str, query: &[(&str, &str)], next: &Value) -> Markup {
    let offset = next.to_string();
    let mut query = query.to_vec();
    query.retain(|(_, value)| !value.is_empty());
    query.push(("offset", &offset));
    html! { @if next.is_number() { p.ocx-more { a href=(page.link(tool, &query)) { (label) } } } }
}

pub fn raw(value: &Value) -> Markup {
    html! { pre { (format!("{value:#}")) } }
}
