//! The history of each login's rights. Fossil keeps only today's, so whichever ocx2 command first
//! sees a change records it in the hub's `config` table, which no push can reach.

use std::collections::BTreeMap;

use jiff::Timestamp;
use ocx2_fossil::{Arrival, Cursor, Login, program};
use ocx2_protocol::NODE_LOGIN;
use serde::{Deserialize, Serialize};

use super::Hub;
use super::link::Role;
use super::settings::parse_row;
use crate::base::error::Result;
use crate::node::policy::Rights;

pub(crate) const ROW: &str = "ocx2-rights";

/// A login's rights, and its row in Fossil's `user` table, which stays when it is renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldRights {
    pub rights: Rights,
    pub id: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Recorded {
    held: HeldRights,
    /// When `held` was recorded, in Unix seconds.
    noted: i64,
    /// What it held before, oldest first, each with the last receipt that this applies to.
    former: Vec<(i64, HeldRights)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    v: u32,
    /// When the record began, in Unix seconds. Older entries take the rights of that moment.
    began: i64,
    /// A login that has always been an outsider is left out.
    logins: BTreeMap<String, Recorded>,
}

/// The logins that are not outsiders now.
type Holders = BTreeMap<String, HeldRights>;

impl History {
    pub(super) fn former(&self, login: &str) -> &[(i64, HeldRights)] {
        self.logins.get(login).map_or(&[], |recorded| &recorded.former)
    }

    /// What a login held at a receipt, if that has changed since.
    pub(super) fn held_at(&self, login: &str, receipt: i64) -> Option<HeldRights> {
        self.former(login).iter().find(|(until, _)| receipt <= *until).map(|(_, held)| *held)
    }

    /// The logins that no longer hold what was recorded, with what each holds now.
    fn changes(&self, holders: &Holders) -> Holders {
        let names = self.logins.keys().chain(holders.keys());
        let now = names.map(|name| (name, holders.get(name).copied().unwrap_or_default()));
        now.filter(|(name, held)| self.logins.get(*name).is_none_or(|it| it.held != *held))
            .map(|(name, held)| (name.clone(), held))
            .collect()
    }

    fn parse(stored: Option<String>) -> Result<Option<Self>> {
        stored.map(|text| parse_row(ROW, &text, |it: &Self| it.v)).transpose()
    }
}

/// What the hub has received since the last fold. A change of rights that is only now seen happened
/// among these receipts.
pub(crate) struct Unfolded {
    folded: i64,
    arrivals: Vec<Arrival>,
}

impl Unfolded {
    /// The last receipt that came before `moment`.
    pub(super) fn last_before(&self, moment: Timestamp) -> i64 {
        let earlier = self.arrivals.iter().filter(|arrival| arrival.received < moment);
        earlier.map(|arrival| arrival.receipt).fold(self.folded, i64::max)
    }
}

impl Hub {
    pub(super) fn unfolded(&self) -> Result<Unfolded> {
        let mut cursor = self.cursor()?;
        let mut unfolded = Unfolded { folded: cursor.receipt(), arrivals: Vec::new() };
        loop {
            match self.link.arrivals(&self.repo, &cursor)? {
                Some((arrivals, after)) if arrivals.is_empty() && after == cursor => {
                    return Ok(unfolded);
                }
                Some((arrivals, after)) => {
                    unfolded.arrivals.extend(arrivals);
                    cursor = after;
                }
                None => {
                    (cursor, unfolded.folded) = (Cursor::default(), 0);
                    unfolded.arrivals.clear();
                }
            }
        }
    }

    /// The hub's logins, and the history of their rights.
    pub(super) fn logins_and_history(&self) -> Result<(Vec<Login>, History)> {
        if let Some(joined) = self.link.joined() {
            return joined.last_answer().map(|last| (last.facts.logins, last.facts.rights));
        }
        // The history is read second, so that it has every change that the logins show.
        let logins = self.repo.logins()?;
        self.rights_history(&logins).map(|history| (logins, history))
    }

    /// The history, with every change that `logins` shows recorded in it.
    fn rights_history(&self, logins: &[Login]) -> Result<History> {
        if self.link.role() == Role::Clone {
            return Ok(History::default());
        }
        let mut history = match History::parse(self.repo.setting(ROW)?)? {
            Some(history) if history.changes(&self.holders(logins)?).is_empty() => {
                return Ok(history);
            }
            None if !self.is_in_use(logins) => return Ok(History::default()),
            stored => stored.unwrap_or_default(),
        };
        let is_first = history.v == 0;
        let saved = program::change_setting(self.repo.path(), ROW, |stored| -> Result<_> {
            history = self.with_changes(History::parse(stored)?)?;
            Ok(Some(serde_json::to_string(&history)?))
        });
        // The first history changes no answer, so failing to save it is no error. A read-only hub
        // can then still be read.
        if is_first { Ok(history) } else { saved.map(|()| history) }
    }

    /// Whether ocx2 may write the history here. It does not in a repository that it has only read,
    /// or after `init --undo`.
    fn is_in_use(&self, logins: &[Login]) -> bool {
        let node = logins.iter().find(|login| login.name == NODE_LOGIN);
        node.map_or_else(|| !self.logins_in_care().is_empty(), |login| !login.retired)
    }

    fn holders(&self, logins: &[Login]) -> Result<Holders> {
        let holders = logins.iter().filter(|login| Rights::of(login) != Rights::Outsider);
        let held = |login: &Login| {
            let id = self.repo.login_id(&login.name)?;
            Ok((login.name.clone(), HeldRights { rights: Rights::of(login), id }))
        };
        holders.map(held).collect()
    }

    /// Runs while the hub is locked, so no login changes and nothing arrives meanwhile.
    fn with_changes(&self, stored: Option<History>) -> Result<History> {
        let (holders, noted) = (self.holders(&self.repo.logins()?)?, self.now());
        let Some(mut history) = stored else {
            let first = |(name, held)| (name, Recorded { held, noted, former: Vec::new() });
            let logins = holders.into_iter().map(first).collect();
            return Ok(History { v: 1, began: noted, logins });
        };
        let unfolded = self.unfolded()?;
        for (name, held) in history.changes(&holders) {
            let edited = self.repo.login_edited(&name)?;
            let unknown = || Recorded { noted: history.began, ..Recorded::default() };
            let recorded = history.logins.entry(name).or_insert_with(unknown);
            // Fossil dates an edit to the second. Within that second the higher rights apply, so
            // that an entry counts right after a grant, and a `fail` right before a loss.
            let is_loss = held.rights < recorded.held.rights;
            // An edit in bare SQL leaves the old date, so it is taken to have been made just now.
            let edited = edited.filter(|edited| *edited >= recorded.noted);
            let moment = edited.and_then(|it| Timestamp::from_second(it + i64::from(is_loss)).ok());
            let until = unfolded.last_before(moment.unwrap_or(Timestamp::MAX));
            recorded.former.push((until, recorded.held));
            (recorded.held, recorded.noted) = (held, noted);
        }
        Ok(history)
    }
}
