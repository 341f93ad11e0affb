//! Caps on tokens and money. Each is looked at before a turn or a handoff starts.

use ocx2_protocol::run::Run;
use ocx2_protocol::text::clock_time;
use rusqlite::{Params, params};

use super::Hub;
use super::activity::SPENDING;
use crate::base::error::Result;

const DAY: i64 = 86_400;

/// A cap that has been reached.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReachedCap {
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
            return Ok(Some(ReachedCap { why, until: None }));
        }
        let (policy, midnight) = (&self.node.policy, self.now() / DAY * DAY);
        let until_tomorrow = |spent: String| {
            let why = format!("{spent} until {}", clock_time(midnight + DAY));
            Ok(Some(ReachedCap { why, until: Some(midnight + DAY) }))
        };
        let today = |column: &str| format!("{column} = ?1 AND received >= ?2");
        let (by_node, by_login) = (params![policy.name, midnight], params![run.login, midnight]);
        if let Some(cap) = policy.daily_usd.filter(|_| policy.may_cost(run))
            && let Some(spent) = self.reached(cap, "cost_usd", &today("node"), by_node)?
        {
            return until_tomorrow(format!(
                "the node has spent ${spent:.2} today, and its `daily_usd` is ${cap:.2}, so it waits"
            ));
        }
        let tokens = "input_tokens + output_tokens";
        if let Some(&cap) = policy.daily_tokens.get(&run.login)
            && self.reached(cap as f64, tokens, &today("login"), by_login)?.is_some()
        {
            return until_tomorrow("its daily tokens are spent".into());
        }
        Ok(None)
    }

    /// The sum of `what` over some turns and handoffs, if it has reached `cap`.
    fn reached(&self, cap: f64, what: &str, which: &str, key: impl Params) -> Result<Option<f64>> {
        let sum = format!("SELECT round(total({what}), 6) FROM ({SPENDING}) WHERE {which}");
        Ok(self.value::<f64>(&sum, key)?.filter(|spent| *spent >= cap))
    }
}
