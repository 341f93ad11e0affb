//! Landing: merge with the tip, check the merged tree, and commit it only onto that same tip.

use ocx2_fossil::{Artifact, Control, Tag, TagKind};
use ocx2_protocol::report::Report;
use ocx2_protocol::run::{Closing, Names, Run, Sandbox};
use ocx2_protocol::signal::{CI_TAG, Landing, LandingOutcome, OLD_TESTS_TAG, Signal};
use ocx2_protocol::text::summary;
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape, fragment, short};
use serde_json::{Value, json};

use super::candidate::Candidate;
use super::retire;
use crate::base::error::{Error, Result};
use crate::base::{fault, files};
use crate::confine::admit::admit;
use crate::confine::sandbox::RunSandbox;
use crate::hub::push::Push;
use crate::hub::records::{Record, RecordKind};
use crate::hub::unit_folder::UnitFolder;
use crate::hub::{Hub, link};
use crate::session::asked;
use crate::template::{self, Options, RunRequest, Template};
use crate::turn::fault::{Cause, Fault};
use crate::turn::gate::DraftReport;
use crate::turn::{build, check};
use crate::workspace::merge::merge;
use crate::workspace::snapshot::Snapshot;

/// How often a merge is made and checked anew because the tip moved meanwhile.
const MERGES: usize = 5;
const LISTED_PATHS: usize = 200;
/// For a run that sets no limit of its own: a check that hangs must not hold the queue for ever.
const CHECK_SECONDS: u64 = 3600;
/// The signed tag on the landing of a check-in that has no record.
const LANDED_TAG: &str = "landed";
pub const STAYS_OPEN: &str = " The ticket stays open: ";

/// One landing under way.
pub struct Lander<'a> {
    pub hub: &'a Hub,
    pub candidate: &'a Candidate,
    /// The login that commits.
    by: &'a str,
    pub record: Option<Record>,
}

/// What came of a landing, as its entry has it.
pub struct LandingResult {
    pub landing: Landing,
    pub text: String,
}

/// The check on a merged tree.
pub struct CheckResult {
    pub fault: Option<Fault>,
    /// Its report, output and logs.
    pub draft: DraftReport,
}

impl<'a> Lander<'a> {
    pub fn new(hub: &'a Hub, candidate: &'a Candidate, by: &'a str) -> Result<Self> {
        hub.require_own_file()?;
        let record = candidate.unit.as_ref().map(|unit| hub.record(&unit.record)).transpose()?;
        Ok(Self { hub, candidate, by, record })
    }

    /// Waits for the landings ahead of it. `set` changes the check's run, as `FIELD=JSON`.
    /// `is_wanted` can call it off until the hub has the merge.
    pub fn land(
        &self,
        set: &[String],
        is_wanted: &dyn Fn() -> Result<()>,
    ) -> Result<LandingResult> {
        let Self { hub, candidate, .. } = self;
        let _one_at_a_time = files::lock(&hub.folder.join("landing.lock"))?;
        let ready = || {
            hub.refresh()?;
            is_wanted()?;
            candidate.ready(hub)
        };
        for _ in 0..MERGES {
            let (tip, check) = ready()?;
            let (merged, conflicts) = self.merged_with(&tip)?;
            if !conflicts.is_empty() {
                return self.send_back_conflict(&tip, conflicts);
            }
            let run = self.run(&check, set)?;
            // These go first, so that the build which is kept is that of the merged tree.
            let old_tests = self.judge_old_tests(&merged, &run)?;
            let mut judged = self.judge(&merged, run, "landing.log")?;
            if judged.fault.is_some() {
                return self.send_back_red(&merged, judged);
            }
            if let Some(old_tests) = old_tests {
                if old_tests.fault.is_some() {
                    return self.hold(old_tests);
                }
                let push = &mut judged.draft.push;
                hub.signed_tag(push, &candidate.checkin, OLD_TESTS_TAG, "green")?;
            }
            hub.refresh()?;
            let is_ready = || ready().is_ok_and(|(_, now)| now == check);
            if let Some(told) = self.commit(&merged, judged, &is_ready)? {
                if candidate.into == hub.repo.main_branch()? {
                    build::keep_as_main(hub, &self.unit_folder(), &merged.files);
                }
                return Ok(told);
            }
        }
        Err(Error::unavailable(
            format!("`{}` moved during each of {MERGES} checks", candidate.into),
            "land it again when the branch is quieter",
        ))
    }

    fn merged_with(&self, tip: &str) -> Result<(Snapshot, Vec<String>)> {
        let (repo, Candidate { checkin, into, .. }) = (&self.hub.repo, self.candidate);
        let ancestor = repo.common_ancestor(tip, checkin)?.ok_or_else(|| {
            let message = format!("{} shares no history with `{into}`", short(checkin));
            Error::refused(message, "merge it by hand with `fossil merge --baseline`")
        })?;
        let mut merged = Snapshot::of(repo, tip)?;
        let conflicts = merge(repo, &mut merged, &ancestor, checkin)?;
        merged.merged = Some(checkin.clone());
        Ok((merged, conflicts))
    }

    /// What the check runs under: its unit's set-up and limits, and nothing of the agent's reach.
    fn run(&self, check: &str, set: &[String]) -> Result<Run> {
        let Self { hub, candidate, .. } = self;
        let check = Some(check.to_owned());
        let options = Options { check: check.clone(), ..Options::default() };
        let template = Template::named(hub, CI_TAG)?;
        let request = RunRequest {
            template: &template,
            record: "",
            login: None,
            runner: None,
            options: &options,
        };
        let mut run = template::expand(hub, &request)?.run;
        if let Some(own) = candidate.unit.as_ref().and_then(|unit| unit.run()).cloned() {
            (run.login, run.workspace, run.limits) = (own.login, own.workspace, own.limits);
            // It also sees CI's programs, since the main branch may have named more meanwhile.
            let read_only = [own.sandbox.read_only, run.sandbox.read_only].concat();
            run.sandbox = Sandbox { read_only, ..Sandbox::default() };
            run.process.env.retain(|_, value| value.starts_with("$$toolchain."));
            run.process.env.extend(own.process.env);
            run.closing = Closing { check, network: own.closing.network, ..Closing::default() };
        }
        run.limits.seconds.get_or_insert(CHECK_SECONDS);
        let mut json: Value = json!(run);
        for assignment in set {
            fragment::set(&mut json, assignment)
                .map_err(|why| Error::bad_input(why, "write it as `--set FIELD=JSON`"))?;
        }
        let run = template::finish(json)?.run;
        admit(hub, "", &run).map(|()| run)
    }

    fn unit_folder(&self) -> UnitFolder {
        UnitFolder(self.hub.folder.join("landing"))
    }

    /// Checks in landing's own folder. If the node is at fault, nobody else is blamed.
    pub fn judge(&self, merged: &Snapshot, run: Run, log: &str) -> Result<CheckResult> {
        let hub = self.hub;
        let command = run.closing.check.clone().ok_or_else(|| {
            Error::bad_input("nothing lands unchecked", "leave `closing.check` as it is")
        })?;
        let unit_folder = self.unit_folder();
        files::make_folder(&unit_folder.0)?;
        let record = self.record.as_ref().map_or("", |record| &record.hash);
        let sandbox = RunSandbox::new(hub, unit_folder, record, run)?;
        let mut draft = DraftReport::new(Report::default(), self.by);
        draft.redactor = sandbox.redactor();
        match check::run(hub, &sandbox, merged, &command)?.report(&mut draft, log) {
            Some(Fault { cause: Cause::Node, sentence, .. }) => {
                let output = draft.report.check.map(|check| check.tail).unwrap_or_default();
                let last = output.lines().last().unwrap_or_default();
                let hint = "`ocx2 check` shows more; mend that, and land again";
                Err(Error::unavailable(format!("{sentence}. {last}").trim_end(), hint))
            }
            fault => Ok(CheckResult { fault, draft }),
        }
    }

    pub fn landing(&self, outcome: LandingOutcome) -> Landing {
        let Candidate { checkin, into, .. } = self.candidate;
        Landing { checkin: checkin.clone(), into: into.clone(), outcome, ..Landing::default() }
    }

    /// The check-in and its target, to begin a sentence of an entry.
    pub fn subject(&self) -> String {
        let Candidate { checkin, into, .. } = self.candidate;
        format!("[{0}]({0}) into {1}", short(checkin), escape::code(into))
    }

    fn send_back_conflict(&self, tip: &str, files: Vec<String>) -> Result<LandingResult> {
        let text = format!("Merging {} conflicts in {}.", self.subject(), listed(&files));
        let landing = Landing { files, ..self.landing(LandingOutcome::Conflict) };
        self.send_back(Push::from(self.by), tip, text, landing)
    }

    fn send_back_red(
        &self,
        merged: &Snapshot,
        CheckResult { fault, draft }: CheckResult,
    ) -> Result<LandingResult> {
        let files = merged.changed();
        let is_red = fault.as_ref().is_some_and(|fault| fault.cause == Cause::Red);
        let result = if is_red { "a red tree" } else { "a tree that could not be checked" };
        let text = format!(
            "Merging {} gives {result}. {}. The merge changes {}.",
            self.subject(),
            escape::markdown(&fault.map(|fault| fault.sentence).unwrap_or_default()),
            listed(&files)
        );
        let text = [text].into_iter().chain(draft.notes.clone()).collect::<Vec<_>>().join("\n\n");
        let check = draft.report.check.clone().map(Box::new);
        let landing = Landing { files, check, ..self.landing(LandingOutcome::CheckFailed) };
        self.send_back(self.parcel_with_logs(draft)?, &merged.base, text, landing)
    }

    /// Has the unit merge the tip into its own tree, and put it right there.
    fn send_back(
        &self,
        push: Push,
        tip: &str,
        mut text: String,
        mut landing: Landing,
    ) -> Result<LandingResult> {
        let is_there = |unit: &&Unit| !unit.terminated && unit.login != self.by;
        if let Some(unit) = self.candidate.unit.as_ref().filter(is_there) {
            (landing.to, landing.merge) = (Names(vec![unit.login.clone()]), Some(tip.into()));
            text += &format!(
                "\n\nNothing landed. The next turn of `{}` has [{1}]({1}) merged into its tree, to put this right.",
                unit.login,
                short(tip)
            );
        }
        landing.files.truncate(LISTED_PATHS);
        self.tell(push, text, landing)
    }

    /// Says on the record, if there is one, why nothing has landed.
    pub fn tell(&self, mut push: Push, text: String, landing: Landing) -> Result<LandingResult> {
        if let Some(record) = &self.record {
            self.hub.signed_entry(&mut push, record, &text, &signal(&landing))?;
            self.hub.send(&push)?;
            asked::nudge(self.hub, &record.hash)?;
        }
        Ok(LandingResult { landing, text })
    }

    pub fn parcel_with_logs(&self, draft: DraftReport) -> Result<Push> {
        let DraftReport { mut push, attachments, redactor, .. } = draft;
        if let Some(record) = &self.record {
            for (name, bytes) in attachments {
                push.attach(record, &name, redactor.bytes(&bytes))?;
            }
        }
        Ok(push)
    }

    /// Sends the merge, its entry and the ticket's closing as one. `None` if the tip has moved,
    /// or if what they were built on no longer holds.
    fn commit(
        &self,
        merged: &Snapshot,
        CheckResult { draft, .. }: CheckResult,
        is_ready: &dyn Fn() -> bool,
    ) -> Result<Option<LandingResult>> {
        let (hub, Candidate { checkin, into, .. }) = (self.hub, self.candidate);
        let (check, mut marks) = (draft.report.check.clone().map(Box::new), hub.marks(checkin)?);
        marks.retain(|mark| !mark.is_old_tests());
        let command = check.as_ref().map(|it| summary(&it.command)).unwrap_or_default();
        let vouchers: Vec<_> = marks.iter().map(|mark| mark.sender.as_str()).collect();
        let vouched = match &vouchers[..] {
            [] => String::new(),
            logins => format!(", passed by {}", logins.join(", ")),
        };
        let intent = match &self.record {
            Some(it) => format!("{} [{}]", escape::comment(&summary(&it.title)), short(&it.hash)),
            None => escape::comment(&summary(&hub.repo.checkin(checkin)?.comment)),
        };
        let comment = draft.redactor.text(&format!(
            "Intent: {intent}\nExpression: Land [{}]{}\nDemonstrates: {} passed on the merged tree",
            short(checkin),
            escape::comment(&vouched),
            escape::comment(&command),
        ));
        let mut push = self.parcel_with_logs(draft)?;
        let landed = merged.commit(&hub.repo, &mut push, into, &comment, Some(checkin))?;
        let mut text = format!(
            "Landed {} as [{1}]({1}){2}. {3} passed on the merged tree.",
            self.subject(),
            short(&landed),
            escape::literal(&vouched),
            escape::code(&command)
        );
        let landing = Landing {
            landed: Some(landed.clone()),
            check,
            marks: marks.into_iter().map(|mark| mark.hash).collect(),
            ..self.landing(LandingOutcome::Landed)
        };
        let rest = self.work_left()?;
        match &self.record {
            None => drop(hub.signed_tag(&mut push, &landed, LANDED_TAG, checkin)?),
            Some(record) => {
                match &rest {
                    Some(rest) => text += &format!("{STAYS_OPEN}{rest}."),
                    None => self.close_branch(&mut push)?,
                }
                hub.signed_entry(&mut push, record, &text, &signal(&landing))?;
                if record.kind == RecordKind::Ticket && rest.is_none() {
                    let fields = [("status", "Closed"), ("resolution", "Fixed")];
                    hub.follow_fields(&mut push, &record.hash)?;
                    push.change_ticket(&record.hash, &fields, "")?;
                }
            }
        }
        fault::point("sending", "landing");
        let sender = link::sender(&hub.repo, self.by)?;
        let holds = || is_ready() && self.work_left().is_ok_and(|now| now == rest);
        if !hub.repo.push_onto(into, &merged.base, &sender, push.artifacts(), holds)? {
            return Ok(None);
        }
        fault::point("sent", "landing");
        hub.read_back(&push)?;
        Ok(Some(LandingResult { landing, text }))
    }

    /// What closing the ticket would drop unseen: later work, or an input that came meanwhile.
    fn work_left(&self) -> Result<Option<String>> {
        let Candidate { checkin, unit, .. } = self.candidate;
        let would_close = |it: &Record| it.kind == RecordKind::Ticket && !it.closed;
        let before = unit.as_ref().filter(|_| self.record.as_ref().is_some_and(would_close));
        let Some(before) = before else { return Ok(None) };
        let now = self.hub.require_unit(&before.record, &before.login)?;
        let own = now.checkin.clone().filter(|it| it != checkin);
        if let Some(later) = self.candidate.later(self.hub)?.or(own)
            && self.hub.repo.is_ancestor(checkin, &later)?
        {
            return Ok(Some(format!("the later check-in {} has not landed", short(&later))));
        }
        let has_news = now.pending.iter().any(|input| !before.pending.contains(input));
        Ok(has_news.then(|| format!("`{}` has more to answer", now.login)))
    }

    /// As `fossil merge --integrate` does, unless the branch has gone on.
    fn close_branch(&self, push: &mut Push) -> Result<()> {
        let (repo, checkin) = (&self.hub.repo, &self.candidate.checkin);
        let branch = repo.branch_of(checkin)?.unwrap_or_default();
        if branch != repo.main_branch()? && repo.leaves(&branch)?.contains(checkin) {
            let (name, target) = ("closed".into(), Some(checkin.clone()));
            let tags = vec![Tag { kind: TagKind::Add, name, target, value: None }];
            let (date, user) = (push.date(), self.by.into());
            push.add(&Artifact::Control(Control { date, user, tags }))?;
        }
        Ok(())
    }

    /// After a landing: wakes what waited for it, and frees a closed ticket's workspaces.
    /// Gives what could not be freed, each with its reason.
    pub fn tidy_up(&self) -> Result<Vec<String>> {
        let Some(record) = &self.record else {
            self.hub.dispatcher().poke();
            return Ok(Vec::new());
        };
        asked::nudge(self.hub, &record.hash)?;
        self.hub.refresh()?;
        let is_closed = record.kind == RecordKind::Ticket && self.hub.is_closed(&record.hash)?;
        let mut kept = Vec::new();
        for unit in self.hub.units_on(&record.hash)? {
            let is_here = UnitFolder::of(self.hub, &unit.record, &unit.login).0.exists();
            if is_closed && is_here {
                let freed = retire::after_closing(self.hub, record, &unit.login);
                kept.extend(freed.err().map(|error| error.explained()));
            }
        }
        Ok(kept)
    }
}

fn signal(landing: &Landing) -> Signal {
    Signal::Landing(landing.clone())
}

fn listed(paths: &[String]) -> String {
    let named: Vec<_> = paths.iter().take(20).map(|path| escape::code(path)).collect();
    match paths.len() - named.len() {
        0 if named.is_empty() => "no file".into(),
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
