//! Runs a turn's process: its input, its bound tools, and what is read from its output.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use ocx2_runners::{Heard, Reader, Reading, Trouble, Usage};
use ocx2_sandbox::{Access, Ending, Io, Stream};
use serde::{Deserialize, Serialize};

use super::feed::{self, Portion};
use super::gate::Closed;
use super::homes::Loan;
use super::live::Keyboard;
use super::log::Log;
use super::site::{Job, mount};
use super::values::HISTORY;
use super::{Checkout, Turn, bound, given, live, spent};
use crate::context::gateway::Servers;
use crate::context::{inputs, projected};
use crate::error::Result;
use crate::files;
use crate::hub::Hub;
use crate::protocol::unit::{Input, InputKind};
use crate::trust::proxy::Traffic;
use crate::workspace::working::WorkingCopy;

pub const OUTPUT_LOG: &str = "output.log";
/// Earlier turns whose output `$$history$$` holds.
const HISTORY_TURNS: u32 = 20;

pub struct Finished {
    pub ending: Ending,
    pub heard: Heard,
    pub traffic: Traffic,
    pub output: Log,
    pub errors: Log,
    fed: Vec<Input>,
    /// The process carried on a saved conversation.
    is_resumed: bool,
}

/// An agent's own saved conversation: a hint, without which it is given the whole thread again.
#[derive(Serialize, Deserialize)]
struct Conversation {
    runner: Option<String>,
    id: String,
    totals: Usage,
    /// The newest entry that it has been shown.
    told: Option<String>,
}

impl Turn {
    pub(super) fn run_process(
        &self,
        hub: &Hub,
        later: Receiver<Portion>,
        closed: &mut Closed,
    ) -> Result<Finished> {
        let (process, note) = (&self.site.run.process, self.site.place.0.join("conversation.json"));
        // Each review stands alone, so that no check-in's text reaches the next one's.
        let stands_alone = self.order.command.is_some() || self.site.run.closing.verdict;
        let may_resume = !process.resume.is_empty() && !stands_alone;
        let saved = files::read_hint::<Conversation>(&note)
            .filter(|it| may_resume && it.runner == process.runner);
        let told = hub.value(
            "SELECT hash FROM entry WHERE record = ?1 ORDER BY seq DESC LIMIT 1",
            [&self.record.hash],
        )?;
        let loan = Loan::lend(hub, &self.site)?;
        let later = std::sync::Mutex::new(later);
        let finished = self.start_and_wait(hub, saved.as_ref(), &later).and_then(|finished| {
            let is_lost = saved.is_some()
                && matches!(finished.ending, Ending::Exited(1..))
                && finished.heard.usage.values().all(|used| *used <= 0.0)
                && matches!(finished.heard.trouble, None | Some(Trouble::Failed(_)));
            if is_lost { self.start_and_wait(hub, None, &later) } else { Ok(finished) }
        });
        // What was spent is noted first, so that it is reported even if a later step fails.
        let heard = finished.as_ref().map(|finished| &finished.heard).ok();
        closed.report.usage = heard.map(|it| spent::reported(&it.usage)).unwrap_or_default();
        if let Some(loan) = loan {
            let is_refused =
                heard.is_some_and(|heard| matches!(heard.trouble, Some(Trouble::SignedOut(_))));
            closed.notes.extend(loan.end(&self.site, is_refused)?);
        }
        let finished = finished?;
        let Heard { conversation, totals, trouble, .. } = &finished.heard;
        let (runner, totals) = (process.runner.clone(), totals.clone());
        let next = match conversation.clone().filter(|_| may_resume && trouble.is_none()) {
            Some(id) => Some(Conversation { runner, id, totals, told }),
            // A turn that went wrong will be told the same again, but must not be counted again.
            None => saved.filter(|_| finished.is_resumed).map(|it| Conversation { totals, ..it }),
        };
        next.map_or(Ok(()), |next| files::write_hint(&note, &next))?;
        if self.order.command.is_some() && self.branch().is_some() {
            closed.report.files = self.snapshot(hub)?.changed();
        }
        if self.site.run.is_fed() {
            let taken = || self.inputs.iter().filter(|input| !input.feed).chain(&finished.fed);
            closed.report.answers = taken().map(|input| input.hash.clone()).collect();
            closed.report.scheduled =
                taken().filter(|it| it.kind == InputKind::Schedule).map(|it| it.received).max();
        }
        Ok(finished)
    }

    /// The rows and columns that the process starts with, if it has a terminal.
    pub(super) fn terminal(&self) -> Option<(u16, u16)> {
        let by_run = self.site.run.process.terminal && self.order.command.is_none();
        self.order.terminal.or(by_run.then_some((24, 80)))
    }

    /// Gives a job all that the run's own process has, and the check has not.
    fn equip<'a>(
        &'a self,
        hub: &Hub,
        job: &mut Job<'a>,
        saved: Option<&Conversation>,
    ) -> Result<()> {
        let site = &self.site;
        (job.is_process, job.network) = (true, &site.run.sandbox.network);
        job.mounts = projected::mounts(hub, self)?;
        job.mounts.push(mount(site.place.0.join(bound::SOCKET), bound::INSIDE, Access::ReadWrite));
        job.values.extend(saved.map(|saved| ("conversation", saved.id.clone())));
        if site.run.process.history {
            job.mounts.push(mount(self.write_history(hub)?, HISTORY, Access::ReadOnly));
            job.values.insert("history", HISTORY.into());
        }
        Ok(())
    }

    fn start_and_wait(
        &self,
        hub: &Hub,
        saved: Option<&Conversation>,
        later: &std::sync::Mutex<Receiver<Portion>>,
    ) -> Result<Finished> {
        let (site, process) = (&self.site, &self.site.run.process);
        let own = if saved.is_some() { &process.resume } else { &process.command };
        let command = self.order.command.as_ref().unwrap_or(own);
        let gate = site.place.listen(bound::SOCKET)?;
        let as_check = self.order.as_check.then(|| self.lay_out_as_check(hub)).transpose()?;
        let copy = site.place.working_copy();
        let copy @ WorkingCopy { tree, home } =
            as_check.as_ref().map_or(&copy, |(laid, _)| &laid.copy);
        let mut job = Job::new(command, tree, home, &site.run.closing.network);
        if self.order.as_check {
            job.mounts = crate::git::view::of(hub, tree, &self.base());
        } else {
            self.equip(hub, &mut job, saved)?;
        }
        let _overlays = self.open_tree()?;
        let Checkout { base, merged, .. } = super::locked(&self.checkout).clone();
        job.mounts.extend(given::mounts(hub, &site.run, copy, &base, merged.as_deref())?);
        let terminal = self.terminal();
        if let Some((rows, columns)) = terminal {
            job.io = Io::Terminal { rows, columns };
        }
        let first = inputs::first(hub, self, saved.and_then(|saved| saved.told.as_deref()))?;
        if self.order.has_keyboard {
            site.live.wait_for_owner();
        }
        let mut started = site.start(job)?;
        let input = started.process.input.take();
        if let Some(file) = input.as_ref().filter(|_| terminal.is_some() || self.order.has_keyboard)
        {
            let (file, control) = (file.try_clone()?.into(), started.process.control());
            site.live.set_keyboard(Some(Keyboard {
                file,
                control,
                is_terminal: terminal.is_some(),
            }));
        }
        let reading =
            if self.order.command.is_some() { &Reading::default() } else { &process.output };
        let (mut reader, mut output, mut errors) =
            (Reader::new(reading), Log::default(), Log::default());
        let is_over = &AtomicBool::new(false);
        let is_fed = site.run.is_fed() && self.order.command.is_none();
        let servers = Servers::open(self);
        let (waited, fed) = std::thread::scope(|scope| {
            scope.spawn(|| bound::serve(self, &gate));
            let writer = scope.spawn(move || {
                let later = super::locked(later);
                let next = || loop {
                    match later.recv_timeout(Duration::from_millis(100)) {
                        Err(RecvTimeoutError::Timeout) if !is_over.load(Ordering::SeqCst) => {}
                        received => return received.ok(),
                    }
                };
                let portions =
                    first.into_iter().map(Some).chain(std::iter::from_fn(|| is_fed.then(next)?));
                input.map(|pipe| feed::write(pipe, terminal.is_some(), portions, is_over))
            });
            let waited = started.wait(|stream, bytes| {
                if stream == Stream::Out { &mut output } else { &mut errors }.push(bytes);
                let progress = if stream == Stream::Out { reader.feed(bytes) } else { Vec::new() };
                if stream == Stream::Err || reading.is_text() {
                    site.live.push(bytes);
                }
                progress.iter().for_each(|line| site.live.push(format!("{line}\n").as_bytes()));
            });
            is_over.store(true, Ordering::SeqCst);
            site.live.set_keyboard(None);
            live::stop_accepting(&gate);
            site.end_all();
            servers.end();
            (waited, writer.join().ok().flatten().unwrap_or_default())
        });
        let (ending, traffic) = waited?;
        let mut heard = reader.finish(saved.map_or(&Usage::new(), |saved| &saved.totals));
        heard.usage = spent::whole(&site.run, &traffic, &heard.usage);
        spent::note(&site.place, &heard.usage);
        Ok(Finished { ending, heard, traffic, output, errors, fed, is_resumed: saved.is_some() })
    }

    /// Gathers the unit's earlier output from the record, so that any node can carry on.
    fn write_history(&self, hub: &Hub) -> Result<std::path::PathBuf> {
        let earlier = "SELECT entry FROM turn WHERE record = ?1 AND login = ?2 AND runner IS ?3 ORDER BY seq DESC LIMIT ?4";
        let key = rusqlite::params![
            self.unit.record,
            self.unit.login,
            self.site.run.process.runner,
            HISTORY_TURNS
        ];
        let mut history = Vec::new();
        for entry in hub.rows(earlier, key, |row| row.get::<_, String>(0))?.iter().rev() {
            let (_, report) = hub.report(entry)?;
            for log in report
                .attachments
                .iter()
                .filter(|it| it.name == OUTPUT_LOG && report.command.is_none())
            {
                history.extend(hub.repo.content(&log.hash)?);
                history.push(b'\n');
            }
        }
        crate::workspace::beneath::Folder::open(&self.site.place.0)?.write(
            "history".as_ref(),
            &history,
            0o644,
        )?;
        Ok(self.site.place.0.join("history"))
    }
}
