//! What was done and what was spent. Every figure is a sum over the reports and handoffs that count.

use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use super::shown::Shown;
use crate::base::error::Result;

/// A query of the index with a row for each turn and each handoff. Every sum of usage reads it.
pub(super) const SPENDING: &str =
    "SELECT record, login, runner, input_tokens, output_tokens, cost_usd,
      milliseconds, received, seq, 1 AS is_turn, node FROM turn
    UNION ALL
    SELECT record, sender, CAST(message ->> 'runner' AS TEXT),
      coalesce(message ->> '$.usage.input_tokens', 0), coalesce(message ->> '$.usage.output_tokens', 0),
      message ->> '$.usage.cost_usd', 0, received, 0, 0, message ->> 'node'
    FROM entry WHERE kind = 'handoff' AND is_insiders";
const SPENT: &str = "coalesce(sum(is_turn), 0), total(input_tokens), total(output_tokens), total(cost_usd),
    total(milliseconds), count(cost_usd), total(cost_usd IS NULL AND input_tokens + output_tokens > 0)";

#[derive(Serialize, JsonSchema)]
pub(crate) struct Used {
    pub login: String,
    pub runner: Option<String>,
    /// Turns and handoffs.
    pub turns: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// The sum of the known costs. Null if tokens were used and no cost is known.
    pub cost_usd: Option<f64>,
    /// Turns and handoffs that used tokens at an unknown cost.
    pub unknown_costs: u64,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct Spent {
    pub turns: i64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The sum of the known costs. Null if tokens were used and no cost is known.
    pub cost_usd: Option<f64>,
    /// Turns and handoffs that used tokens at an unknown cost.
    pub unknown_costs: u64,
    pub seconds: u64,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct UnitSpent {
    pub record: String,
    pub title: String,
    pub login: String,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SpanSpent {
    pub start: i64,
    #[serde(flatten)]
    pub spent: Spent,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Step {
    pub at: i64,
    /// `turn`, `verdict`, `ci`, `landing`, `proposal`, `decision`, `approve`, `unheard`,
    /// `upstream`, `hold`, `resume`, `close` or `reopen`.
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

/// Each of these queries gives a step's columns, and `seq` for the order within a second.
const TURNS: &str = "SELECT turn.received AS at, 'turn' AS kind, turn.record AS record, login,
    outcome, checkin, message ->> 'summary' AS summary, hash, entry.seq AS seq
    FROM turn JOIN entry ON hash = turn.entry";
const MARKS: &str = "SELECT mark.received AS at, iif(name = 'audited', 'verdict', 'ci') AS kind,
    record, mark.sender AS login,
    iif(name = 'audited', iif(passed, 'pass', 'fail'), iif(passed, 'green', 'red')) AS outcome,
    mark.checkin AS checkin, substr(note, 1, 200) AS summary, mark.hash AS hash, mark.seq AS seq
    FROM mark JOIN checkin ON checkin.hash = mark.checkin
    WHERE record IS NOT NULL AND name <> 'new-tests'";
const SIGNALS: &str = "SELECT received AS at, kind, record, sender AS login,
    CASE message ->> 'accepted' WHEN 1 THEN 'accepted' WHEN 0 THEN 'rejected'
      ELSE iif(kind = 'upstream', iif(message ->> 'merged' IS NULL, 'pushed', 'merged'),
        CAST(message ->> 'outcome' AS TEXT)) END AS outcome,
    CAST(coalesce(message ->> 'landed', message ->> 'checkin') AS TEXT) AS checkin,
    CAST(coalesce(message ->> 'into', message ->> 'why', message ->> 'ticket',
      message ->> 'branch', message ->> 'launch', message ->> 'reason', message ->> 'note') AS TEXT) AS summary, hash, seq
    FROM entry WHERE kind IN ('landing', 'proposal', 'decision', 'approve', 'unheard', 'upstream',
        'hold', 'resume', 'close', 'reopen') AND is_insiders";

/// A landing counts as done unless it was reverted, or is itself a revert.
const IS_DONE: &str = " AND outcome IN ('landed', 'merged') AND NOT EXISTS (
    SELECT 1 FROM entry AS undo WHERE undo.record = step.record AND +undo.kind = 'landing'
      AND undo.is_insiders
      AND undo.message ->> 'reverts' IS NOT NULL AND undo.message ->> 'landed' IS NOT NULL
      AND step.checkin IN (undo.message ->> 'reverts', undo.message ->> 'landed'))";

/// The columns of `SPENT`, from `first` on.
fn spent(row: &rusqlite::Row, first: usize) -> rusqlite::Result<Spent> {
    let total = |column: usize| row.get::<_, f64>(first + column);
    let unknown_costs = total(6)? as u64;
    let is_known = total(5)? > 0.0 || unknown_costs == 0;
    Ok(Spent {
        turns: row.get(first)?,
        input_tokens: total(1)? as u64,
        output_tokens: total(2)? as u64,
        cost_usd: Some((total(3)? * 1e6).round() / 1e6).filter(|_| is_known),
        unknown_costs,
        seconds: (total(4)? / 1e3).round() as u64,
    })
}

/// A period, on the records that a reader may see.
pub(crate) struct Window<'a> {
    pub hub: &'a Hub,
    pub shown: &'a Shown,
    pub since: i64,
    pub until: i64,
}

impl Window<'_> {
    fn holds(&self, time: &str, record: &str) -> String {
        format!(
            "{time} BETWEEN {} AND {} AND {}",
            self.since,
            self.until,
            self.shown.condition(record)
        )
    }

    fn turns(&self) -> String {
        format!("({SPENDING}) AS turn WHERE {}", self.holds("received", "turn.record"))
    }

    pub(crate) fn spent(&self) -> Result<Spent> {
        let total = format!("SELECT {SPENT} FROM {}", self.turns());
        Ok(self.hub.rows(&total, [], |row| spent(row, 0))?.pop().unwrap_or_default())
    }

    /// Each unit's and each helper's share, most recently active first.
    pub(crate) fn by_unit(&self, limit: u32) -> Result<Vec<UnitSpent>> {
        let by_unit = format!(
            "SELECT record, (SELECT title FROM record WHERE hash = turn.record), login, {SPENT}
             FROM {} GROUP BY +record, +login ORDER BY max(received) DESC, max(seq) DESC LIMIT ?1",
            self.turns()
        );
        self.hub.rows(&by_unit, [limit], |row| {
            let (record, title, login) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(UnitSpent { record, title, login, spent: spent(row, 3)? })
        })
    }

    /// The spans of this length that had a turn, oldest first.
    pub(crate) fn by_span(&self, seconds: i64) -> Result<Vec<SpanSpent>> {
        let turns = self.turns();
        let by_span =
            format!("SELECT received / ?1 * ?1, {SPENT} FROM {turns} GROUP BY 1 ORDER BY 1");
        self.hub.rows(&by_span, [seconds], |row| {
            Ok(SpanSpent { start: row.get(0)?, spent: spent(row, 1)? })
        })
    }

    /// How many changes landed, and the newest of them.
    pub(crate) fn landed(&self, limit: u32) -> Result<(i64, Vec<Step>)> {
        let is_done = self.holds("at", "step.record") + IS_DONE;
        let count = format!("SELECT count(*) FROM ({SIGNALS}) AS step WHERE {is_done}");
        Ok((self.hub.value(&count, [])?.unwrap_or(0), steps(self.hub, SIGNALS, &is_done, limit)?))
    }

    /// The newest steps of every kind. Within one second, only the hub's receipts give their order.
    pub(crate) fn steps(&self, limit: u32) -> Result<Vec<Step>> {
        let mut all = Vec::new();
        for source in [SIGNALS, MARKS, TURNS] {
            for step in steps(self.hub, source, &self.holds("at", "step.record"), limit)? {
                all.push((self.hub.arrival(&step.hash)?.map(|arrival| arrival.receipt), step));
            }
        }
        all.sort_by_key(|(receipt, step)| std::cmp::Reverse((step.at, *receipt)));
        Ok(all.into_iter().take(limit as usize).map(|(_, step)| step).collect())
    }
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

impl Hub {
    /// What the models have used, with one row for each login and runner.
    pub(crate) fn usage(&self, shown: &Shown) -> Result<Vec<Used>> {
        let sums = format!(
            "SELECT login, runner, count(*), {SPENT} FROM ({SPENDING}) AS used
             WHERE {} GROUP BY login, runner ORDER BY login, runner",
            shown.condition("used.record")
        );
        self.rows(&sums, [], |row| {
            let Spent { input_tokens, output_tokens, cost_usd, unknown_costs, .. } = spent(row, 3)?;
            let (login, runner, turns) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let (input_tokens, output_tokens) = (input_tokens as i64, output_tokens as i64);
            Ok(Used { login, runner, turns, input_tokens, output_tokens, cost_usd, unknown_costs })
        })
    }
}
