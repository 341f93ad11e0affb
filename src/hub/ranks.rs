//! How far this node heeds a sender: by the hub's logins and the node's `works_for`, both as they
//! were when an artifact was received and as they are now.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use ocx2_fossil::Arrival;
use ocx2_protocol::fold::Rank;
use serde::{Deserialize, Serialize};

use super::Hub;
use super::rights::History;
use crate::base::error::Result;
use crate::base::files;
use crate::node::policy::{Policy, Rights, rank};

/// The node's `works_for` and its earlier values, kept in the node's folder for each hub.
#[derive(Default, Serialize, Deserialize)]
struct WorksFor {
    logins: Vec<String>,
    former: Vec<FormerList>,
}

#[derive(Serialize, Deserialize)]
struct FormerList {
    logins: Vec<String>,
    /// The last receipt that it applies to.
    receipt: i64,
    /// When it was found changed, in Unix seconds. A restored hub numbers its receipts again.
    noted: i64,
}

pub(crate) struct Ranks {
    /// False on a plain clone, where everyone is taken at their word.
    knows_senders: bool,
    now: HashMap<String, Rights>,
    history: History,
    works_for: WorksFor,
}

impl Ranks {
    pub(super) fn has_login(&self, login: &str) -> bool {
        self.now.contains_key(login)
    }

    pub(crate) fn now(&self, login: &str) -> Rank {
        if !self.knows_senders {
            return Rank::Trusted;
        }
        rank(&self.works_for.logins, login, self.rights_now(login))
    }

    fn rights_now(&self, login: &str) -> Rights {
        self.now.get(login).copied().unwrap_or_default()
    }

    /// The rank that an artifact needs to start or pass work: the lower of then and now.
    pub(crate) fn of(&self, login: &str, arrival: &Arrival) -> Rank {
        self.at_receipt(login, arrival).limited_to(self.now(login))
    }

    /// A login's rank when the hub received an artifact from it.
    pub(super) fn at_receipt(&self, login: &str, arrival: &Arrival) -> Rank {
        if !self.knows_senders {
            return Rank::Trusted;
        }
        let held = self.history.held_at(login, arrival.receipt);
        let mut rights = held.map_or_else(|| self.rights_now(login), |held| held.rights);
        // A push proves the right to check in, even one that came and went with no ocx2 running.
        if arrival.was_pushed {
            rights = rights.max(Rights::CheckIn);
        }
        let applies = |list: &&FormerList| {
            arrival.receipt <= list.receipt && arrival.received.as_second() <= list.noted
        };
        let former = self.works_for.former.iter().find(applies);
        rank(former.map_or(&self.works_for.logins, |list| &list.logins), login, rights)
    }

    /// Whether `login` sent an artifact, and has been renamed or deleted since.
    pub(super) fn sent_under_former_name(&self, login: &str, arrival: &Arrival) -> bool {
        let held = self.history.held_at(login, arrival.receipt);
        held.is_some_and(|held| held.id.is_some() && held.id == arrival.sender_id)
    }

    /// All that a login's ranks follow from. The index stays valid for as long as this stays the
    /// same.
    pub(crate) fn basis(&self, login: &str) -> String {
        let (rights, lists) = (self.now.get(login), self.works_for.former.len());
        format!("{:?} {rights:?} {:?} {lists}", self.now(login), self.history.former(login))
    }
}

impl Hub {
    pub(crate) fn ranks(&self) -> Result<Ranks> {
        let (logins, history) = self.logins_and_history()?;
        let now = logins.iter().map(|login| (login.name.clone(), Rights::of(login))).collect();
        let knows_senders = self.knows_senders();
        let works_for = if knows_senders { self.works_for()? } else { WorksFor::default() };
        Ok(Ranks { knows_senders, now, history, works_for })
    }

    /// Reads `works_for` from the policy as it is now. Otherwise processes that started under
    /// different policies would undo each other's folds.
    fn works_for(&self) -> Result<WorksFor> {
        let (policy, path) = (Policy::path(&self.node.folder), self.folder.join("works-for.json"));
        let read = || {
            let saved = files::read_json::<Policy>(&policy).ok().flatten();
            (saved.map(|it| it.works_for), files::read_cached::<WorksFor>(&path))
        };
        if let (listed, Some(known)) = read()
            && listed.is_none_or(|listed| listed == known.logins)
        {
            return Ok(known);
        }
        let unfolded = self.unfolded()?;
        let _one_writer = files::lock(&path.with_extension("lock"))?;
        let (listed, known) = read();
        let listed = listed.unwrap_or_else(|| self.node.policy.works_for.clone());
        let mut known = known.unwrap_or(WorksFor { logins: listed.clone(), former: Vec::new() });
        if known.logins != listed {
            let last = self.link.joined().map(|joined| joined.last_answer()).transpose()?;
            let ahead = SignedDuration::from_millis(last.map_or(0, |it| it.ahead_milliseconds));
            let edited = Timestamp::try_from(policy.metadata()?.modified()?);
            let edited = edited.and_then(|it| it.checked_add(ahead)).unwrap_or(Timestamp::MAX);
            let (logins, receipt) =
                (std::mem::replace(&mut known.logins, listed), unfolded.last_before(edited));
            known.former.push(FormerList { logins, receipt, noted: self.now() + 1 });
        }
        files::write_json(&path, &known).map(|()| known)
    }
}
