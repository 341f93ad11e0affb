//! What the models have used, summed from the reports and handoffs on the hub.

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::Result;
use crate::hub::spending::SPENDING;
use crate::tools::common::call::Call;

#[derive(Serialize, JsonSchema)]
pub struct Used {
    pub login: String,
    pub runner: Option<String>,
    /// Turns and handoffs.
    pub turns: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// Only what the runner states.
    pub cost_usd: f64,
}

/// One row for each login and runner, over the records that the caller may read.
pub fn by_login_and_runner(call: &Call) -> Result<Vec<Used>> {
    let sums = format!(
        "SELECT login, runner, count(*), total(input_tokens), total(output_tokens), total(cost_usd)
         FROM ({SPENDING}) AS used WHERE {} GROUP BY login, runner ORDER BY login, runner",
        call.readable("used.record")?
    );
    call.hub()?.rows(&sums, [], |row| {
        Ok(Used {
            login: row.get(0)?,
            runner: row.get(1)?,
            turns: row.get(2)?,
            input_tokens: row.get::<_, f64>(3)? as i64,
            output_tokens: row.get::<_, f64>(4)? as i64,
            cost_usd: (row.get::<_, f64>(5)? * 1e6).round() / 1e6,
        })
    })
}
