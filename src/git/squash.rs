//! A record's work as one commit on an upstream's tip, with that record's change and no other.

use jiff::Timestamp;
use ocx2_protocol::upstream::Offered;
use ocx2_protocol::{escape, short};

use super::commit::{Commit, ORIGIN_TRAILER, inert, subject};
use super::inward::source::Source;
use super::outward::mirror::Pairs;
use super::upstream::RECORD_TRAILER;
use crate::base::error::{Error, Result};
use crate::hub::Hub;
use crate::hub::records::Record;

/// How many of a record's turns are searched for what its agent said of its commits.
const TURNS: u32 = 50;

pub(crate) struct Squash<'a> {
    pub hub: &'a Hub,
    pub source: &'a Source,
    pub pairs: &'a Pairs,
    pub record: &'a Record,
    pub checkin: &'a str,
    /// `Name <address>`.
    pub author: String,
}

/// What the agents on a record said of the check-ins that lead to `checkin`, oldest first, and
/// those agents' names.
pub(crate) fn summaries(hub: &Hub, record: &str, checkin: &str) -> Result<[Vec<String>; 2]> {
    let (mut said, mut agents) = (Vec::new(), Vec::new());
    for (_, report) in hub.newest_turns(record, TURNS)?.into_iter().rev() {
        let Some(made) = &report.checkin else { continue };
        if !hub.repo.is_ancestor(made, checkin)? {
            continue;
        }
        let runner = report.runner.map(|it| format!(" ({it})")).unwrap_or_default();
        for (list, text) in [(&mut said, report.summary), (&mut agents, report.login + &runner)] {
            let text = escape::printable(&text).replace('\n', " ");
            if !text.trim().is_empty() && !list.contains(&text) {
                list.push(text);
            }
        }
    }
    Ok([said, agents])
}

impl Squash<'_> {
    /// The commit for the upstream's branch, which stands at `head` if it exists. `tip` is the
    /// upstream's main branch, and `change` leads from the hub's to the check-in's commit.
    ///
    /// It takes the place of the commit that was offered before. If anyone else has pushed to the
    /// branch, it goes on top instead, with only what is new since that offer.
    pub(crate) fn commit(
        &self,
        change: (&str, &str),
        tip: &str,
        head: Option<&str>,
        earlier: Option<&Offered>,
    ) -> Result<String> {
        let git = &self.source.git;
        let Some(head) = head else { return self.put_on(change, tip, tip) };
        let naming = format!("--grep={ORIGIN_TRAILER}: {}", self.checkin);
        if !git.ask(&["rev-list", "-F", &naming, &format!("{tip}..{head}")])?.is_empty() {
            return Ok(head.into());
        }
        let before = earlier.and_then(|it| self.pairs.commit(&it.checkin));
        let is_only_ours = earlier.is_some_and(|it| it.commit == head && before != Some(head))
            && git.is_ancestor(&format!("{head}^"), tip)?;
        if is_only_ours || git.is_ancestor(head, tip)? {
            return self.put_on(change, tip, tip);
        }
        let since = match before {
            Some(before) if git.is_ancestor(before, change.1)? => before,
            _ => change.0,
        };
        self.put_on((since, change.1), head, tip)
    }

    fn put_on(&self, change: (&str, &str), parent: &str, tip: &str) -> Result<String> {
        let (git, name) = (&self.source.git, short(self.checkin));
        let tree = git.apply(change, parent)?.map_err(|files| {
            let files = escape::printable(&files.join(", "));
            let message = format!("{name} conflicts with the upstream in {files}");
            match self.pairs.checkin(tip) {
                None => Error::unavailable(message, "bring its new commits in with `ocx2 import`"),
                Some(_) => Error::failed(
                    message,
                    "have the agent merge the main branch, or first offer the work that this one builds on",
                ),
            }
        })?;
        if tree == git.tree_of(tip)? {
            let message = format!("the upstream already has all that {name} changes");
            return Err(Error::refused(message, "close the ticket"));
        }
        let [said, agents] = summaries(self.hub, &self.record.hash, self.checkin)?;
        let said = said.iter().map(|it| inert(it)).collect();
        let mut trailers = vec![format!("{RECORD_TRAILER}: {}", self.record.hash)];
        trailers.extend(agents.iter().map(|agent| format!("Ocx2-Agent: {agent}")));
        trailers.push(format!("{ORIGIN_TRAILER}: {}", self.checkin));
        let message = [vec![subject(&self.record.title)], said, vec![trailers.join("\n")]].concat();
        let (parents, author) = (vec![parent.into()], self.author.clone());
        let (committed, message) = (Timestamp::now(), message.join("\n\n"));
        git.put(&Commit { tree, parents, author, committed, message })
    }
}
