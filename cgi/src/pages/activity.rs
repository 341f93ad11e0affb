//! Activity as pictures: each unit's turns along a line of time, and usage by the hour or day.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::{Value, json};

use super::page::Page;
use super::parts::{ago, badge, checkin, clock, duration, each, number, tone, words};
use crate::asked::Asked;

const PERIODS: [(&str, &str); 4] =
    [("today", "Today"), ("24h", "24 hours"), ("7d", "Week"), ("30d", "Month")];
const BARS: i64 = 60;
const STEPS_LISTED: usize = 30;

fn whole(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

pub fn show(page: &Page, period: &Value, asked: &Asked) -> Markup {
    let (spent, chosen) = (&period["spent"], asked.field("since").unwrap_or("7d"));
    let record = asked.field("record").map(|record| ("record", record));
    let totals = [
        (number(&spent["turns"]), "turns"),
        (number(&period["landed"]), "landed"),
        (duration(whole(&spent["seconds"])), "at work"),
        (number(&json!(tokens(spent))), "tokens"),
        match (spent["cost_usd"].as_f64(), whole(&spent["unknown_costs"])) {
            (None, _) => ("unknown".into(), "cost"),
            (Some(usd), 0) => (format!("${usd:.2}"), "spent"),
            (Some(usd), _) => (format!("${usd:.2}"), "or more spent"),
        },
    ];
    html! {
        div.ocx-facts {
            @for (since, label) in PERIODS {
                @if since == chosen { strong { (label) } } @else {
                    a href=(page.link("activity", &[&[("since", since)], record.as_slice()].concat())) {
                        (label)
                    }
                }
            }
        }
        div.ocx-totals { @for (figure, label) in totals { div { strong { (figure) } (label) } } }
        @if each(&period["done"]).next().is_some() {
            section {
                h2 { "What landed" }
                div.ocx-list { @for it in each(&period["done"]) { (step(page, it)) } }
            }
        }
        @if spent["turns"] == 0 { p.ocx-empty { "No turn was taken in this period." } } @else {
            section { h2 { "Turns" } (lanes(page, period)) }
            section { (usage(period)) }
            (costs(period, "agent", "login", |unit| html! { (words(&unit["login"])) }))
            (costs(period, "ticket", "record", |unit| html! {
                a href=(page.newest(words(&unit["record"]))) { (words(&unit["title"])) }
            }))
            section {
                h2 { "Latest steps" }
                div.ocx-list { @for it in each(&period["steps"]).take(STEPS_LISTED) { (step(page, it)) } }
            }
        }
    }
}

fn tokens(spent: &Value) -> i64 {
    whole(&spent["input_tokens"]).saturating_add(whole(&spent["output_tokens"]))
}

/// What the units that share the field `key` have spent together, the costliest first.
fn costs(period: &Value, noun: &str, key: &str, name: impl Fn(&Value) -> Markup) -> Markup {
    let mut groups = BTreeMap::<&str, Vec<&Value>>::new();
    for unit in each(&period["units"]) {
        groups.entry(words(&unit[key])).or_default().push(unit);
    }
    let sum = |units: &[&Value], field: &str| units.iter().map(|it| whole(&it[field])).sum::<i64>();
    let used = |units: &[&Value]| units.iter().map(|it| tokens(it)).sum::<i64>();
    let cost = |units: &[&Value]| {
        units.iter().fold(0.0, |usd, it| usd + it["cost_usd"].as_f64().unwrap_or(0.0))
    };
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by(|a, b| cost(b).total_cmp(&cost(a)).then(used(b).cmp(&used(a))));
    let listed: i64 = groups.iter().map(|units| sum(units, "turns")).sum();
    html! {
        section {
            h2 { "Cost by " (noun) }
            div.ocx-table { table {
                tr { th { (noun) } th { "turns" } th { "tokens" } th { "cost" } }
                @for units in &groups {
                    tr {
                        td { (name(units[0])) }
                        td { (sum(units, "turns")) }
                        td { (number(&json!(used(units)))) }
                        td {
                            @match (cost(units), sum(units, "unknown_costs")) {
                                (usd, 0) => (format!("${usd:.2}")),
                                (usd, _) if usd > 0.0 => (format!("${usd:.2} or more")),
                                _ => "unknown",
                            }
                        }
                    }
                }
            } }
            @if listed < whole(&period["spent"]["turns"]) {
                p { small { "This covers " (listed) " of the period's turns. A shorter period shows all." } }
            }
        }
    }
}

fn axis(from: i64, to: i64) -> Markup {
    html! {
        div.ocx-axis { span { (clock(from, "%b %-d %H:%M")) } span { (clock(to, "%b %-d %H:%M UTC")) } }
    }
}

fn lanes(page: &Page, period: &Value) -> Markup {
    let turns = each(&period["steps"]).filter(|step| step["kind"] == "turn");
    let times = turns.clone().map(|turn| whole(&turn["at"]));
    let (from, to) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
    let across = |turn: &Value| {
        let share = (whole(&turn["at"]) - from) as f64 / (to - from).max(1) as f64;
        format!("{:.1}%", 3.0 + 94.0 * share)
    };
    html! {
        div.ocx-lanes {
            @for unit in each(&period["units"]) {
                @let is_own = |it: &&Value| it["record"] == unit["record"] && it["login"] == unit["login"];
                @let address = page.record(words(&unit["record"]));
                @if turns.clone().any(|turn| is_own(&turn)) {
                    a href=(address) { (words(&unit["title"])) " · " (words(&unit["login"])) }
                    svg height="24" role="img" aria-label={(unit["turns"]) " turns"} {
                        line x1="0" x2="100%" y1="12" y2="12" {}
                        @for turn in turns.clone().rev().filter(is_own) {
                            a href=(page.entry(words(&unit["record"]), words(&turn["hash"]))) {
                                circle class=(tone(words(&turn["outcome"]))) cx=(across(turn)) cy="12" r="6" {
                                    title { (words(&turn["outcome"])) ": " (words(&turn["summary"])) }
                                }
                            }
                        }
                    }
                }
            }
            span {}
            (axis(from, to))
        }
    }
}

/// Tokens where any runner counted them, and otherwise turns.
fn usage(period: &Value) -> Markup {
    let has_tokens = tokens(&period["spent"]) > 0;
    let amount = |span: &Value| if has_tokens { tokens(span) } else { whole(&span["turns"]) };
    let (span, until) = (whole(&period["span_seconds"]).max(1), whole(&period["until"]));
    let first = (whole(&period["since"]) / span).max(until / span - BARS + 1);
    let width = 100.0 / (until / span - first + 1) as f64;
    let spans = each(&period["usage"]).filter(|it| whole(&it["start"]) / span >= first);
    let most = spans.clone().map(amount).max().unwrap_or(0).max(1);
    let what = if has_tokens { "Tokens" } else { "Turns" };
    html! {
        h2 { (what) " by the " (if span > 3_600 { "day" } else { "hour" }) }
        div.ocx-axis { span { "Highest: " (number(&json!(most))) } }
        svg.ocx-bars height="110" role="img" aria-label={(what) " over time"} {
            @for it in spans {
                @let (start, height) = (whole(&it["start"]), 100.0 * amount(it) as f64 / most as f64);
                rect x=(format!("{:.2}%", ((start / span - first) as f64 + 0.1) * width))
                    width=(format!("{:.2}%", width * 0.8))
                    y=(format!("{:.1}%", 100.0 - height)) height=(format!("{height:.1}%")) {
                    title { (clock(start, "%b %-d %H:%M")) ": " (number(&json!(amount(it)))) }
                }
            }
        }
        (axis(first * span, until))
    }
}

fn step(page: &Page, step: &Value) -> Markup {
    html! {
        div.ocx-row { div {
            a.ocx-title href=(page.newest(words(&step["record"]))) { (words(&step["title"])) }
            div.ocx-facts {
                (badge(words(&step["outcome"])))
                span { (words(&step["kind"])) " by " (words(&step["login"])) }
                (ago(page, &step["at"]))
                @if let Some(hash) = step["checkin"].as_str() { (checkin(page, hash, "diff")) }
            }
        } }
    }
}
