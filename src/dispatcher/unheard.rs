//! Replies once to each entry that no unit will take.

use ocx2_protocol::signal::Signal;
use ocx2_protocol::{NODE_LOGIN, escape, short};

use crate::base::error::Result;
use crate::hub::Hub;

/// An entry, its record, and why no unit will take it.
type Untaken = (String, String, String);

pub(crate) fn answer(hub: &Hub) -> Result<()> {
    // Any process may fold more meanwhile. With the lists read in this order, a run for which the
    // fold has a more exact reason is sure to be in both.
    let mut unkept = unkept_runs(hub)?;
    let folded = hub.unheard_entries()?;
    unkept.retain(|(run, ..)| folded.iter().all(|(entry, ..)| entry != run));
    let reply = |(entry, record, why): Untaken| {
        let text = escape::markdown(&format!("No agent will take entry {}: {why}.", short(&entry)));
        hub.say(NODE_LOGIN, &hub.record(&record)?, &text, &Signal::Unheard { entry, why }).map(drop)
    };
    // Every reply is tried, so that one which cannot be posted holds up no other.
    let replies: Vec<Result<()>> = folded.into_iter().chain(unkept).map(reply).collect();
    replies.into_iter().collect()
}

/// The runs for this node whose logins are not in its care. No session exists to refuse them.
fn unkept_runs(hub: &Hub) -> Result<Vec<Untaken>> {
    let mut runs = Vec::new();
    for unit in hub.units_out_of_care()? {
        let why = format!(
            "`{}` is not in this node's care; `ocx2 launch agent TEXT` takes it in",
            unit.login
        );
        for posted in unit.unanswered_runs().filter(|it| hub.is_addressed(&it.node)) {
            if !hub.has_message(&unit.record, "unheard", "entry", &posted.hash)? {
                runs.push((posted.hash.clone(), unit.record.clone(), why.clone()));
            }
        }
    }
    Ok(runs)
}
