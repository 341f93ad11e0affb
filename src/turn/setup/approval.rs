//! Asking a person to let set-up do more with an agent's edited files than it may by itself.

use std::collections::{BTreeMap, BTreeSet};

use ocx2_protocol::signal::{Proposal, SetUpRequest, Signal};
use ocx2_protocol::{escape, short};

use super::rules::{RULES, is_match};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::hub::push::Push;
use crate::hub::records::Record;

/// Edited files, each with the hash of its content, which is empty if it was removed.
pub(crate) type Edits = BTreeMap<String, String>;

/// What people have approved for one set of edits.
#[derive(Default)]
pub(crate) struct Approved {
    pub hosts: BTreeSet<String>,
    /// Steps may run what these very files say, with the network.
    pub runs_code: bool,
}

/// A tool rewrites its lock file after a person has approved, so locks are not compared.
fn without_locks(edits: &Edits) -> Edits {
    let mut edits = edits.clone();
    edits.retain(|path, _| !RULES.locks.iter().any(|glob| is_match(glob, path)));
    edits
}

/// An approval holds for the same edits anywhere, so CI and landing need none of their own. A
/// host also stays open to later edits on the record that asked for it.
pub(super) fn approved(hub: &Hub, record: &str, edits: &Edits) -> Result<Approved> {
    let mut approved = Approved::default();
    for proposed in hub.set_up_requests(Some(true))? {
        let Some(request) = proposed.asks.set_up else { continue };
        let asked = without_locks(&request.files);
        let is_same =
            request.files == *edits || (!asked.is_empty() && asked == without_locks(edits));
        approved.runs_code |= is_same && request.runs_code;
        if is_same || proposed.record.hash == record {
            approved.hosts.extend(request.hosts);
        }
    }
    Ok(approved)
}

/// Posts the request as the unit's proposal, unless the same one is open. Gives the next step.
pub(crate) fn ask(
    hub: &Hub,
    record: &Record,
    login: &str,
    request: SetUpRequest,
) -> Result<String> {
    let asks = Proposal { login: login.into(), set_up: Some(request), ..Proposal::default() };
    hub.refresh()?;
    let open = hub.set_up_requests(None)?.into_iter();
    let same = open.into_iter().find(|it| it.record.hash == record.hash && it.asks == asks);
    let proposal = match same {
        Some(open) => open.entry,
        None => {
            let text = escape::markdown(&format!("`{login}` proposes {}.", asks.described()));
            let mut push = Push::from(login);
            let proposal = hub.signed_entry(&mut push, record, &text, &Signal::Proposal(asks))?;
            hub.send(&push)?;
            hub.dispatcher().poke();
            proposal
        }
    };
    Ok(format!("a person decides with `ocx2 approve {}`; the work then goes on", short(&proposal)))
}
