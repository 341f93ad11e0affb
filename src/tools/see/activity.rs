//! A factual report of a period. Every figure is a sum over the reports and handoffs that count.

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, Unit, civil};
use ocx2_protocol::text::clock_time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::queue::{shown, table};
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::spending::SPENDING;
use crate::review::queue::{self, Item, WaitsFor};
use crate::terminal::layout;
use crate::tools::common::call::Call;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};
use crate::tools::common::views::PAGE;

const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;
const SPENT: &str = "coalesce(sum(is_turn), 0), total(input_tokens), total(output_tokens), total(cost_usd), total(milliseconds)";

/// Reports a period: what was done, what is blocked and what was spent.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// Only this record.
    pub record: Option<String>,
    /// A time ago such as `36h` or `2w`, a UTC date, or a time such as `2026-03-01T09:00Z`.
    /// Default: `7d`.
    pub since: Option<String>,
    /// The period's end, in the same forms. Default: now.
    pub until: Option<String>,
    /// The most rows in each list. Default: 200.
    pub limit: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Period {
    /// In Unix seconds, as all times here are.
    pub since: i64,
    pub until: i64,
    /// How many changes landed. `done` lists no more than `limit` of them.
    pub landed: i64,
    /// What landed, newest first.
    pub done: Vec<Step>,
    /// What waits for a person now.
    pub blocked: Vec<Item>,
    /// Helpers' tokens and cost are included. Their work is part of their caller's turn and time.
    pub spent: Spent,
    /// Each unit's and each helper's share, most recently active first.
    pub units: Vec<UnitSpent>,
    /// The length of each span of `usage`: an hour for up to two days, and otherwise a day.
    pub span_seconds: i64,
    /// The spans that had a turn, oldest first.
    pub usage: Vec<SpanSpent>,
    /// Turns, verdicts, CI tags, landings and decisions, newest first.
    pub steps: Vec<Step>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Spent {
    pub turns: i64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
    pub seconds: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct UnitSpent {
    pub record: String,
    pub title: String,
    pub login: String,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize, JsonSchema)]
pub struct SpanSpent {
    pub start: i64,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize, JsonSchema)]
pub struct Step {
    pub at: i64,
    /// `turn`, `verdict`, `ci`, `landing`, `proposal`, `decision`, `approve`, `unheard` or
    /// `upstream`.
    pub kind: String,
    pub record: String,
    pub title: String,
    pub login: String,
    pub outcome: Option<String>,
    pub checkin: Option<String>,
    pub summary: Option<String>,
    /// The artifact on the hub that says so.
    pub hash: String,
}

/// Each gives a step's columns, and `seq` for the order within a second.
const TURNS: &str = "SELECT turn.received AS at, 'turn' AS kind, turn.record AS record, login,
    outcome, checkin, message ->> 'summary' AS summary, hash, entry.seq AS seq
    FROM turn JOIN entry ON hash = turn.entry";
const MARKS: &str = "SELECT mark.received AS at, iif(name = 'audited', 'verdict', 'ci') AS kind,
    record, mark.sender AS login,
    iif(name = 'audited', iif(passed, 'pass', 'fail'), iif(passed, 'green', 'red')) AS outcome,
    mark.checkin AS checkin, substr(note, 1, 200) AS summary, mark.hash AS hash, mark.seq AS seq
    FROM mark JOIN checkin ON checkin.hash = mark.checkin WHERE record IS NOT NULL";
const SIGNALS: &str = "SELECT received AS at, kind, record, sender AS login,
    CASE message ->> 'accepted' WHEN 1 THEN 'accepted' WHEN 0 THEN 'rejected'
      ELSE iif(kind = 'upstream', iif(message ->> 'merged' IS NULL, 'pushed', 'merged'),
        CAST(message ->> 'outcome' AS TEXT)) END AS outcome,
    CAST(coalesce(message ->> 'landed', message ->> 'checkin') AS TEXT) AS checkin,
    CAST(coalesce(message ->> 'into', message ->> 'why', message ->> 'ticket',
      message ->> 'branch', message ->> 'launch') AS TEXT) AS summary, hash, seq
    FROM entry WHERE kind IN ('landing', 'proposal', 'decision', 'approve', 'unheard', 'upstream')
      AND rank IN ('retired', 'developer', 'trusted')";

fn moment(text: &str, now: i64) -> Result<i64> {
    let text = text.trim();
    let ago = || {
        let span = text.to_lowercase().parse::<Span>().ok()?;
        let seconds = span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok()?;
        Some(now - seconds.abs() as i64)
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let named = || text.parse::<Timestamp>().ok().or_else(in_utc).map(Timestamp::as_second);
    ago().or_else(named).ok_or_else(|| {
        Error::bad_input(
            format!("`{text}` is not a time"),
            "give one such as `36h`, `7d` or `2026-03-01`",
        )
    })
}

/// The columns of `SPENT`, from `first` on.
fn spent(row: &rusqlite::Row, first: usize) -> rusqlite::Result<Spent> {
    let total = |column: usize| row.get::<_, f64>(first + column);
    Ok(Spent {
        turns: row.get(first)?,
        input_tokens: total(1)? as u64,
        output_tokens: total(2)? as u64,
        cost_usd: (total(3)? * 1e6).round() / 1e6,
        seconds: (total(4)? / 1e3).round() as u64,
    })
}

fn steps(hub: &Hub, source: &str, condition: &str, limit: u32) -> Result<Vec<Step>> {
    let sql = format!(
        "SELECT at, kind, record, (SELECT title FROM record WHERE hash = step.record), login, outcome,
           checkin, summary, hash
         FROM ({source}) AS step WHERE {condition} ORDER BY at DESC, seq DESC LIMIT {limit}"
    );
    hub.rows(&sql, [], |row| {
        let (at, kind, record, title, login, outcome, checkin, summary, hash) = row.try_into()?;
        Ok(Step { at, kind, record, title, login, outcome, checkin, summary, hash })
    })
}

/// The newest steps of every kind. Within one second, only the hub's receipts give their order.
fn all_steps(hub: &Hub, condition: &str, limit: u32) -> Result<Vec<Step>> {
    let mut all = Vec::new();
    for source in [SIGNALS, MARKS, TURNS] {
        for step in steps(hub, source, condition, limit)? {
            all.push((hub.arrival(&step.hash)?.map(|arrival| arrival.receipt), step));
        }
    }
    all.sort_by_key(|(receipt, step)| std::cmp::Reverse((step.at, *receipt)));
    Ok(all.into_iter().take(limit as usize).map(|(_, step)| step).collect())
}

impl Tool for Activity {
    const SPEC: Spec = Spec::new("activity", HelpGroup::See, Need::Read, Effect::Reads)
        .everywhere()
        .words(&["record"]);
    type Output = Period;

    fn run(self, call: &Call) -> Result<Period> {
        let (hub, limit) = (call.hub()?, self.limit.unwrap_or(PAGE).max(1));
        let since = moment(self.since.as_deref().unwrap_or("7d"), hub.now())?;
        let until = self.until.map_or(Ok(hub.now()), |until| moment(&until, hub.now()))?;
        if until < since {
            return Err(Error::bad_input(
                "the period ends before it begins",
                "give an earlier `--since`",
            ));
        }
        let shown = |column: &str| shown(call, self.record.as_deref(), column);
        let turns = format!(
            "({SPENDING}) AS turn WHERE received BETWEEN {since} AND {until} AND {}",
            shown("turn.record")?
        );
        let by_unit = format!(
            "SELECT record, (SELECT title FROM record WHERE hash = turn.record), login, {SPENT}
             FROM {turns} GROUP BY +record, +login ORDER BY max(received) DESC, max(seq) DESC LIMIT {limit}"
        );
        let units = hub.rows(&by_unit, [], |row| {
            let (record, title, login) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(UnitSpent { record, title, login, spent: spent(row, 3)? })
        })?;
        let span_seconds = if until - since <= 2 * DAY { HOUR } else { DAY };
        let by_span =
            format!("SELECT received / ?1 * ?1, {SPENT} FROM {turns} GROUP BY 1 ORDER BY 1");
        let usage = hub.rows(&by_span, [span_seconds], |row| {
            Ok(SpanSpent { start: row.get(0)?, spent: spent(row, 1)? })
        })?;
        let total = hub.rows(&format!("SELECT {SPENT} FROM {turns}"), [], |row| spent(row, 0))?;

        let in_period = format!("at BETWEEN {since} AND {until} AND {}", shown("step.record")?);
        let is_done = format!("{in_period} AND outcome IN ('landed', 'merged')");
        let done = steps(hub, SIGNALS, &is_done, limit)?;
        let count = format!("SELECT count(*) FROM ({SIGNALS}) AS step WHERE {is_done}");
        let landed = hub.value(&count, [])?.unwrap_or(0);
        let steps = all_steps(hub, &in_period, limit)?;
        let mut blocked = queue::page(hub, &shown, limit, 0)?.items;
        blocked.retain(|item| item.waits_for == WaitsFor::Person);
        let spent = total.into_iter().next().unwrap_or_default();
        Ok(Period { since, until, landed, done, blocked, spent, units, span_seconds, usage, steps })
    }

    fn show(it: &Period) -> Option<String> {
        let Spent { turns, input_tokens, output_tokens, cost_usd, seconds } = it.spent;
        let rows = |steps: &[Step]| {
            let row = |it: &Step| {
                let Step { kind, record, login, outcome, checkin, summary, .. } = it;
                json!({
                    "at": clock_time(it.at), "record": record, "kind": kind, "login": login,
                    "outcome": outcome, "checkin": checkin, "summary": summary,
                })
            };
            layout::table(&steps.iter().map(row).collect::<Vec<_>>())
        };
        let landed = |it: &Step| json!({"at": clock_time(it.at), "record": it.record, "as": it.checkin, "title": it.title});
        let done = match it.done.len() {
            listed if it.landed > listed as i64 => {
                format!("Done, the newest {listed} of {}", it.landed)
            }
            _ => "Done".into(),
        };
        let section = |name: &str, count, table: String| match count {
            0 => format!("\n{name}: nothing\n"),
            _ => format!("\n{name}:\n{table}"),
        };
        Some(format!(
            "From {} to {}\n{}{}\nSpent: {turns} turns, {seconds} s, {input_tokens} tokens in, \
             {output_tokens} out, ${cost_usd:.2}\n{}",
            clock_time(it.since),
            clock_time(it.until),
            section(
                &done,
                it.done.len(),
                layout::table(&it.done.iter().map(landed).collect::<Vec<_>>())
            ),
            section("Blocked", it.blocked.len(), table(&it.blocked)),
            section("Steps", it.steps.len(), rows(&it.steps)),
        ))
    }
}
