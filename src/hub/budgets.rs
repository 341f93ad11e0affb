//! Caps on tokens and money. Each is looked at before a turn or a handoff starts.

use ocx2_protocol::run::Run;
use ocx2_protocol::text::clock_time;
use rusqlite::{Params, params};
use serde_json::json;

use super::Hub;
use super::activity::SPENDING;
use crate::base::error::Result;

const DAY: i64 = 86_400;

/// A cap that has been reached.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReachedCap {
    /// The same for every unit that this cap holds up, and for no other cap or day.
    pub name: String,
    /// What was spent of which cap, and what lifts it.
    pub why: String,
    /// When it lifts. A record's cap waits for a person.
    pub until: Option<i64>,
}

impl Hub {
    /// The cap that keeps a run from spending more on a record, if there is one.
    pub(crate) fn reached_cap(&self, record: &str, run: &Run) -> Result<Option<ReachedCap>> {
        if let Some(cap) = run.limits.record_usd
            && let Some(spent) = self.reached(cap, "cost_usd", "record = ?1", [record])?
        {
            let why = format!(
                "its record has cost ${spent:.2}, and `limits.record_usd` is ${cap:.2}; to go on, post a new run with a higher limit"
            );
            let name = format!("record_usd={cap} on {record}");
            return Ok(Some(ReachedCap { name, why, until: None }));
        }
        let (policy, midnight) = (&self.node.policy, self.now() / DAY * DAY);
        let until_tomorrow = |cap: String, spent: String| {
            let name = format!("{cap} on {} from {midnight}", policy.name);
            let why = format!("{spent} until {}", clock_time(midnight + DAY));
            Ok(Some(ReachedCap { name, why, until: Some(midnight + DAY) }))
        };
        let (today, by_node) = ("node = ?1 AND received >= ?2", params![policy.name, midnight]);
        if let Some(cap) = policy.daily_usd.filter(|_| policy.may_cost(run))
            && let Some(spent) = self.reached(cap, "cost_usd", today, by_node)?
        {
            return until_tomorrow(
                format!("daily_usd={cap}"),
                format!(
                    "the node has spent ${spent:.2} today, and its `daily_usd` is ${cap:.2}, so it waits"
                ),
            );
        }
        // The tries at one ticket, `agent`, `agent-2` and so on, share their daily tokens.
        let stem = |login: &str| {
            login.trim_end_matches(|it: char| it == '-' || it.is_numeric()).to_owned()
        };
        let rivals = run.rivals.0.iter().filter(|it| stem(it) == stem(&run.login));
        let logins = Vec::from_iter(rivals.chain([&run.login]));
        let caps = logins.iter().filter_map(|it| Some((*policy.daily_tokens.get(*it)?, it)));
        let Some((cap, login)) = caps.min() else { return Ok(None) };
        let today = "login IN (SELECT value FROM json_each(?1)) AND received >= ?2";
        let by_logins = params![json!(logins).to_string(), midnight];
        if self.reached(cap as f64, "input_tokens + output_tokens", today, by_logins)?.is_none() {
            return Ok(None);
        }
        until_tomorrow(format!("daily_tokens.{login}={cap}"), "its daily tokens are spent".into())
    }

    /// Whether a unit has said, in a `waits` message, that this cap holds it up.
    pub(crate) fn is_announced(&self, cap: &ReachedCap) -> Result<bool> {
        let said = "SELECT 1 FROM entry WHERE kind = 'waits' AND message ->> 'about' = ?1
            AND rank IN ('developer', 'trusted')";
        self.exists(said, [&cap.name])
    }

    /// The sum of `what` over some turns and handoffs, if it has reached `cap`.
    fn reached(&self, cap: f64, what: &str, which: &str, key: impl Params) -> Result<Option<f64>> {
        let sum = format!("SELECT round(total({what}), 6) FROM ({SPENDING}) WHERE {which}");
        Ok(self.value::<f64>(&sum, key)?.filter(|spent| *spent >= cap))
    }
}
