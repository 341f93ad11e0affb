//! What a well-signed report must also satisfy: its position in its unit's chain, and what it
//! names.

use std::collections::HashMap;

use jiff::SignedDuration;
use ocx2_protocol::report::Report;
use ocx2_protocol::short;
use serde::Deserialize;

use super::found::Found;
use super::{Fault, damage};
use crate::base::error::Result;
use crate::hub::Hub;
use crate::secrets::calls;

/// How far apart the clocks of two nodes may be.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct Chains<'a> {
    hub: &'a Hub,
    reports: HashMap<&'a str, &'a Found>,
    /// The report that follows each link, by record, login, key and link.
    followers: HashMap<[&'a str; 4], &'a Found>,
}

impl<'a> Chains<'a> {
    pub(crate) fn of(hub: &'a Hub, messages: &'a [Found]) -> Self {
        let reports = messages.iter().filter(|it| it.is_report()).map(|it| (&*it.hash, it));
        Self { hub, reports: reports.collect(), followers: HashMap::new() }
    }

    pub(crate) fn check(&mut self, found: &'a Found) -> Result<Fault> {
        let Ok(report) = Report::deserialize(&found.message) else {
            return Ok(Some("it does not read as a report".into()));
        };
        // In a pool, a report whose claim had lapsed shares its link with the one that counts.
        let fork = if report.claim.is_none() { self.fork(found) } else { None };
        Ok(self.link(found)?.or(fork).or(self.named(&report)?))
    }

    fn link(&self, found: &Found) -> Result<Fault> {
        let Some(previous) = found.receipt()["previous"].as_str() else { return Ok(None) };
        let is_same_unit = |it: &&&Found| it.on == found.on && it.user == found.user;
        let Some(before) = self.reports.get(previous).filter(is_same_unit) else {
            return Ok(Some(format!("the report before it, {previous}, was dropped or altered")));
        };
        let is_same_node = before.receipt()["key"] == found.receipt()["key"];
        let skew = if is_same_node { SignedDuration::ZERO } else { SKEW };
        let received = |it: &Found| self.hub.arrival(&it.hash).map(|it| it.map(|it| it.receipt));
        let is_early = before.date.duration_since(found.date) > skew
            || (self.hub.knows_senders() && received(found)? < received(before)?);
        let why =
            || format!("it was reordered: it comes before {}, which it follows", short(previous));
        Ok(is_early.then(why))
    }

    fn fork(&mut self, found: &'a Found) -> Fault {
        let field = |name| found.receipt()[name].as_str().unwrap_or_default();
        let link = [&found.on, &found.user, field("key"), field("previous")];
        let other = self.followers.insert(link, found)?;
        Some(format!(
            "it takes the place of {} in the chain, as if that had been dropped",
            short(&other.hash)
        ))
    }

    fn named(&self, report: &Report) -> Result<Fault> {
        let repo = &self.hub.repo;
        let run = Some(&report.run).filter(|run| !run.is_empty());
        let mut named = Vec::from_iter(run.map(|hash| ("run", hash.clone())));
        named.extend(report.checkin.iter().map(|hash| ("check-in", hash.clone())));
        // A scheduled time is an input with a name, but with no artifact.
        let mut ticks = usize::from(report.scheduled.is_some());
        for input in &report.answers {
            if ticks > 0 && !repo.has(input)? {
                ticks -= 1;
            } else {
                named.push(("input", input.clone()));
            }
        }
        // A log may have been shunned, with good reason.
        for attached in &report.attachments {
            named.extend(repo.has(&attached.hash)?.then(|| ("attachment", attached.hash.clone())));
        }
        let files = report.checkin.as_ref().and_then(|it| repo.files(it).ok()).unwrap_or_default();
        let changed = report.files.iter().filter_map(|path| files.get(path));
        named.extend(changed.map(|file| ("changed file", file.hash.clone())));
        for (what, hash) in named {
            if let Some(why) = damage(self.hub, &hash)? {
                return Ok(Some(format!("its {what} {hash} {why}")));
            }
        }
        let log = report.attachments.iter().rfind(|it| it.name == calls::LOG);
        let log = log.filter(|_| report.calls.is_some()).and_then(|it| repo.content(&it.hash).ok());
        let differs = log.is_some_and(|log| calls::chain(&log) != report.calls);
        Ok(differs.then(|| "its log of calls does not lead to its `calls`".into()))
    }
}
