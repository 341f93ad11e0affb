//! A factual report of a period. Every figure is a sum over the reports and handoffs that count.

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit, civil};
use ocx2_protocol::text::clock_time;
use serde_json::{Value, json};

use super::queue::row;
use crate::hub::activity::{SpanSpent, Spent, Step, UnitSpent, Window};
use crate::hub::checks::FlakyCheck;
use crate::review::queue::{self, Item, WaitsFor};
use crate::terminal::layout;
use crate::tools::common::prelude::*;
use crate::tools::common::views::page_size;

const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;

/// Shows what was done, what is blocked and what was spent in a period.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Activity {
    /// Only this record.
    pub record: Option<String>,
    /// A time ago such as `36h` or `2w`, `today` or a date in UTC, or a time such as `2026-03-01T09:00Z`.
    /// Default: `7d`.
    pub since: Option<String>,
    /// The period's end, in the same forms. Default: now.
    pub until: Option<String>,
    /// The most rows in each list. Default: 200.
    pub limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Period {
    /// In Unix seconds, as all times here are.
    pub since: i64,
    pub until: i64,
    /// How many changes landed. `done` lists no more than `limit` of them.
    pub landed: i64,
    /// What landed, newest first.
    pub done: Vec<Step>,
    /// What waits for a person now.
    pub blocked: Vec<Item>,
    /// How many checks were both red and green on one tree.
    pub flaky: i64,
    /// Those checks, newest first, each with the output of its red run.
    flakes: Vec<FlakyCheck>,
    /// Helpers' tokens and cost are included. Their work is part of their caller's turn and time.
    pub spent: Spent,
    /// Each unit's and each helper's share, most recently active first.
    pub units: Vec<UnitSpent>,
    /// The length of each span of `usage`: an hour for up to two days, and otherwise a day.
    span_seconds: i64,
    /// The spans that had a turn, oldest first.
    pub usage: Vec<SpanSpent>,
    /// Turns, verdicts, CI tags, landings and decisions, newest first.
    pub steps: Vec<Step>,
}

fn moment(text: &str, now: i64) -> Result<i64> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("today") {
        return Ok(now - now % DAY);
    }
    let ago = || {
        let span = text.to_lowercase().parse::<Span>().ok()?;
        let seconds = span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()?;
        Some(now - seconds.abs() as i64)
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let named = || text.parse::<Timestamp>().ok().or_else(in_utc).map(Timestamp::as_second);
    let hint = "give one such as `36h`, `7d` or `2026-03-01`";
    ago().or_else(named).ok_or_else(|| Error::bad_input(format!("`{text}` is not a time"), hint))
}

fn section(name: &str, rows: impl Iterator<Item = Value>) -> String {
    match &Vec::from_iter(rows)[..] {
        [] => format!("\n{name}: nothing\n"),
        rows => format!("\n{name}:\n{}", layout::table(rows)),
    }
}

impl Tool for Activity {
    const SPEC: Spec = Spec::new("activity", HelpGroup::See, Need::Read, Effect::Reads)
        .everywhere()
        .words(&["record"]);
    type Output = Period;

    fn run(self, call: &Call) -> Result<Period> {
        let (hub, limit) = (call.hub()?, page_size(self.limit));
        let since = moment(self.since.as_deref().unwrap_or("7d"), hub.now())?;
        let until = self.until.map_or(Ok(hub.now()), |until| moment(&until, hub.now()))?;
        if until < since {
            return Err(Error::bad_input(
                "the period ends before it begins",
                "give an earlier `--since`",
            ));
        }
        let shown = call.shown(self.record.as_deref())?;
        let window = Window { hub, shown: &shown, since, until };
        let span_seconds = if until - since <= 2 * DAY { HOUR } else { DAY };
        let (landed, done) = window.landed(limit)?;
        let mut blocked = queue::page(hub, None, &shown, limit, 0)?.items;
        blocked.retain(|item| item.waits_for == WaitsFor::Person);
        let (flaky, flakes) = hub.flaky_checks([since, until], &shown, limit)?;
        Ok(Period {
            since,
            until,
            landed,
            done,
            blocked,
            flaky,
            flakes,
            spent: window.spent()?,
            units: window.by_unit(limit)?,
            span_seconds,
            usage: window.by_span(span_seconds)?,
            steps: window.steps(limit)?,
        })
    }

    fn show(it: &Period) -> Option<String> {
        let Spent { turns, input_tokens, output_tokens, cost_usd, unknown_costs, seconds } =
            it.spent;
        let at_least = if unknown_costs > 0 { "at least " } else { "" };
        let cost = cost_usd.map_or("cost unknown".into(), |usd| format!("{at_least}${usd:.2}"));
        let step = |it: &Step| {
            json!({
                "at": clock_time(it.at), "record": it.record, "kind": it.kind, "login": it.login,
                "outcome": it.outcome, "checkin": it.checkin, "summary": it.summary,
            })
        };
        let landed = |it: &Step| json!({"at": clock_time(it.at), "record": it.record, "as": it.checkin, "title": it.title});
        let flake = |it: &FlakyCheck| {
            let output = it.output.lines().last();
            json!({"at": clock_time(it.at), "record": it.record, "login": it.login, "output": output})
        };
        let done = match it.done.len() as i64 {
            listed if listed < it.landed => format!("Done, the newest {listed} of {}", it.landed),
            _ => "Done".into(),
        };
        let mut text = format!("From {} to {}\n", clock_time(it.since), clock_time(it.until));
        text += &section(&done, it.done.iter().map(landed));
        text += &section("Blocked", it.blocked.iter().map(row));
        if it.flaky > 0 {
            let flakes = layout::table(&Vec::from_iter(it.flakes.iter().map(flake)));
            text += &format!("\nFlaky checks: {}\n{flakes}", it.flaky);
        }
        text += &format!(
            "\nSpent: {turns} turns, {seconds} s, {input_tokens} tokens in, {output_tokens} out, {cost}\n"
        );
        Some(text + &section("Steps", it.steps.iter().map(step)))
    }
}
