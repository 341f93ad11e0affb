//! Keeps each pull request and its unit in step: new work goes there, and what listed people and
//! the forge's checks say comes back as the unit's input.

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::{Landing, LandingOutcome, Signal};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::upstream::{ForgeNote, Offered};
use ocx2_protocol::{NODE_LOGIN, escape};

use crate::base::error::{Error, Kind, Result};
use crate::git::forge::{Comment, Failure, Forge};
use crate::git::issues::quoted;
use crate::git::remote::Remote;
use crate::git::upstream::{close, forge_notes, labelled, offers};
use crate::hub::Hub;
use crate::hub::records::Record;
use crate::hub::settings::{ForgeSettings, Settings};
use crate::review::candidate::{Candidate, only_tip};
use crate::review::unattended::Judging;
use crate::review::upstream::Offer;
use crate::session::asked::nudge;

const COMMENT_CHARACTERS: usize = 20_000;
/// How much is passed on from the end of a log, or of the diff before a line.
const LOG_LINES: usize = 100;
const CONTEXT_LINES: usize = 8;
const LINE_CHARACTERS: usize = 500;
/// What does not fit in one round waits for the next.
const ROUND_BYTES: usize = 200 << 10;

pub(crate) struct Requests<'a> {
    pub hub: &'a Hub,
    pub settings: &'a Settings,
    pub wanted: &'a ForgeSettings,
    pub forge: &'a Forge,
    pub remote: &'a Remote,
}

fn end_of(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("{line:.LINE_CHARACTERS$}")).collect();
    escape::block(&lines[lines.len().saturating_sub(count)..].join("\n"))
}

fn described(comment: &Comment) -> String {
    let mut text = format!("{} wrote", escape::code(comment.author.as_deref().unwrap_or_default()));
    text.extend(comment.path.iter().map(|path| format!(" on {}", escape::code(path))));
    text.extend(comment.line.map(|line| format!(", line {line}")));
    text += ":\n\n";
    text.extend(comment.context.iter().map(|diff| end_of(diff, CONTEXT_LINES) + "\n\n"));
    text + &quoted(comment.body.as_deref().unwrap_or_default(), COMMENT_CHARACTERS)
}

impl Requests<'_> {
    pub(super) fn tend_all(&self) -> Result<()> {
        let mut outcome = Ok(());
        for record in self.hub.records_with_a_forge()? {
            outcome = outcome.and(self.tend(&record));
        }
        outcome
    }

    fn tend(&self, record: &Record) -> Result<()> {
        let hub = self.hub;
        let offered = offers(hub, &record.hash)?.into_iter().next();
        let is_ours = match &offered {
            Some(offered) => offered.is_open() && offered.remote == self.remote.shown(),
            None => labelled(hub, &record.hash)?.is_some(),
        };
        let maker = offered.as_ref().map(|it| hub.maker(&it.checkin)).transpose()?.flatten();
        let is_maker = |it: &Unit| {
            it.checkin.is_some() && maker.as_ref().is_none_or(|maker| maker.1 == it.login)
        };
        let Some(unit) = hub.units_on(&record.hash)?.into_iter().find(is_maker).filter(|_| is_ours)
        else {
            return Ok(());
        };
        let branch =
            hub.repo.branch_of(unit.checkin.as_deref().unwrap_or_default())?.unwrap_or_default();
        // Its branch is closed once a person has landed it.
        let Some(tip) = hub.repo.branch_tip(&branch)? else { return Ok(()) };
        let has_failed = hub.offer(&tip)?.is_some_and(|it| it.failure.is_some());
        let is_idle = unit.pending.is_empty() && !has_failed;
        if let Some((offered, number)) = offered.and_then(|it| it.number.map(|number| (it, number)))
        {
            let request = self.forge.pull_request(&["request", &number.to_string()])?;
            if let merged @ Some(_) = request.merged {
                return close(hub, NODE_LOGIN, record, Offered { merged, ..offered });
            }
            if !request.open {
                let text = "The pull request was closed without a merge.";
                let declined = Offered { declined: true, ..offered };
                return hub.say(NODE_LOGIN, record, text, &declined).map(drop);
            }
            let is_current = offered.checkin == tip;
            if self.pass_on(record, &unit, &offered, number, is_current && is_idle)? {
                return Ok(());
            }
            if is_current && is_idle && request.conflicts && self.lacks_trunk(&tip)?.is_some() {
                let why =
                    Error::failed("its pull request no longer merges", "merge the main branch");
                return self.send_back(record, &unit, &tip, &why);
            }
            if is_current {
                return Ok(());
            }
        }
        if !is_idle || !self.is_fit(&tip)? {
            return Ok(());
        }
        let (user, remote, branch) = (NODE_LOGIN, self.remote, branch.as_str());
        match (Offer { hub, user, remote, branch, record: Some(record.clone()), open: None }).make()
        {
            Err(error) if error.kind == Kind::Failed => self.send_back(record, &unit, &tip, &error),
            offered => offered.map(drop),
        }
    }

    /// Whether a check-in meets the hub's rules, and no reviewer or CI has yet to judge it.
    fn is_fit(&self, checkin: &str) -> Result<bool> {
        let hub = self.hub;
        let judging = Judging::new(hub, self.settings.clone())?;
        // A pull request is for the main branch, and a backport would bring its own branch along.
        Ok(judging.judge_of(checkin).is_none()
            && hub.base_branch_of(checkin)? == hub.repo.main_branch()?
            && hub.require_autonomy(NODE_LOGIN, "push a branch upstream").is_ok()
            && Candidate::new(hub, checkin.into(), None)?.unmet(hub, self.settings)?.is_none())
    }

    /// The main branch's tip, if a check-in does not yet hold it.
    fn lacks_trunk(&self, checkin: &str) -> Result<Option<String>> {
        let trunk = only_tip(self.hub, &self.hub.repo.main_branch()?)?;
        Ok((!self.hub.repo.is_ancestor(&trunk, checkin)?).then_some(trunk))
    }

    /// Has the unit merge the main branch, as after a landing that conflicts. If it already has,
    /// the check-in waits for a person.
    fn send_back(&self, record: &Record, unit: &Unit, checkin: &str, why: &Error) -> Result<()> {
        let (hub, merge) = (self.hub, self.lacks_trunk(checkin)?);
        let mut text = format!("Could not offer {}: ", escape::link(checkin));
        let (checkin, into) = (checkin.into(), hub.repo.main_branch()?);
        let mut landing =
            Landing { checkin, into, outcome: LandingOutcome::Refused, ..Landing::default() };
        if merge.is_some() {
            text += &escape::markdown(&why.message);
            text += ". The next turn has the main branch merged into its tree, to put this right.";
            (landing.outcome, landing.merge) = (LandingOutcome::Conflict, merge);
            landing.to = Names(vec![unit.login.clone()]);
        } else {
            text += &escape::markdown(&why.explained());
        }
        hub.say(NODE_LOGIN, record, &text, &Signal::Landing(landing))?;
        nudge(hub, &record.hash)
    }

    /// Posts what is new on the pull request as one input, and says whether there was any. Checks
    /// are asked for only if the unit has nothing under way that could mend them.
    fn pass_on(
        &self,
        record: &Record,
        unit: &Unit,
        offered: &Offered,
        number: u64,
        with_checks: bool,
    ) -> Result<bool> {
        let (hub, forge, number) = (self.hub, self.forge, number.to_string());
        let (notes, rounds) = (forge_notes(hub, &record.hash)?, self.wanted.rounds);
        if notes.iter().any(|note| note.out_of_rounds == Some(rounds)) {
            return Ok(false);
        }
        let is_new = |id: &String| notes.iter().all(|note| !note.heard.contains(id));
        let mut comments: Vec<Comment> = forge.ask(&["reviews", &number])?;
        comments.extend(forge.ask(&["comments", &number])?);
        comments.retain(|it| {
            is_new(&it.id)
                && it.author.as_ref().is_some_and(|author| self.wanted.hears(author))
                && it.body.as_ref().is_some_and(|body| !body.trim().is_empty())
        });
        let mut failures: Vec<Failure> =
            if with_checks { forge.ask(&["failures", &offered.commit])? } else { Vec::new() };
        failures.retain(|it| is_new(&it.id));
        if comments.is_empty() && failures.is_empty() {
            return Ok(false);
        }
        if notes.iter().filter(|note| !note.heard.is_empty()).count() >= rounds as usize {
            let text = format!(
                "The pull request has new feedback, but the limit of {rounds} rounds is reached. \
                 `ocx2 settings forge.rounds=N` raises it."
            );
            let note = ForgeNote { out_of_rounds: Some(rounds), ..ForgeNote::default() };
            return hub.say(NODE_LOGIN, record, &text, &note).map(|_| false);
        }
        let mut note = ForgeNote { to: Names(vec![unit.login.clone()]), ..ForgeNote::default() };
        let mut text = format!("Address the feedback on pull request {number}.");
        let said = comments.iter().map(|it| (&it.id, described(it)));
        for (id, part) in said.chain(failures.iter().map(|it| (&it.id, self.failed(it)))) {
            text += &format!("\n\n{part}");
            note.heard.push(id.clone());
            if text.len() > ROUND_BYTES {
                break;
            }
        }
        // A log that a rate limit has kept back can be read later.
        forge.require_no_rate_limit()?;
        hub.say(NODE_LOGIN, record, &text, &note)?;
        nudge(hub, &record.hash).map(|()| true)
    }

    /// Describes a failed check, with its log if that can be had. An expired log must not keep the
    /// failure from being passed on.
    fn failed(&self, failure: &Failure) -> String {
        let log = failure.log.as_ref().map(|log| self.forge.text(&["log", log]));
        let log = log.map(|read| read.unwrap_or_else(|error| error.message));
        let texts = [&failure.text, &log].into_iter().flatten().filter(|it| !it.trim().is_empty());
        let texts: Vec<_> = texts.map(|text| end_of(text, LOG_LINES)).collect();
        let name = escape::code(&failure.name);
        format!("The forge's check {name} is red.\n\n{}", texts.join("\n\n"))
    }
}
