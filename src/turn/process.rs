//! Runs a turn's process: its input, its bound tools, and what is read from its output.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use ocx2_protocol::unit::{Input, InputKind};
use ocx2_protocol::values::HISTORY;
use ocx2_runners::{ParsedOutput, Reader, Reading, Trouble, Usage};
use ocx2_sandbox::{Access, Ending, Io, Stream};
use serde::{Deserialize, Serialize};

use super::feed::{self, Portion};
use super::gate::DraftReport;
use super::{Checkout, Turn, gate_socket, given, projected};
use crate::base::error::Result;
use crate::base::{files, threads};
use crate::confine::homes::LentSignIn;
use crate::confine::live::{self, Keyboard};
use crate::confine::log::Log;
use crate::confine::sandbox::{RunSandbox, SandboxCommand, mount};
use crate::confine::spent;
use crate::git::view;
use crate::hub::Hub;
use crate::proxy::Traffic;
use crate::workspace::no_links::Folder;
use crate::workspace::working::WorkingCopy;

pub(super) const OUTPUT_LOG: &str = "output.log";
/// Earlier turns whose output `$$history$$` holds.
const HISTORY_TURNS: u32 = 20;
/// The endings of the attached files that `OCX2_IMAGES` names.
const IMAGES: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

pub(crate) struct Finished {
    pub ending: Ending,
    pub parsed: ParsedOutput,
    pub traffic: Traffic,
    pub output: Log,
    pub errors: Log,
    fed: Vec<Input>,
    /// The process carried on a saved conversation.
    is_resumed: bool,
}

/// An agent's own saved conversation. It is a cache: without it, the agent is given the whole
/// thread again.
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
        mut later: Receiver<Portion>,
        draft: &mut DraftReport,
    ) -> Result<Finished> {
        let process = &self.sandbox.run.process;
        let note = self.sandbox.unit_folder.0.join("conversation.json");
        // Each review stands alone, so that no check-in's text reaches the next one's.
        let stands_alone = self.manual.command.is_some() || self.sandbox.run.closing.verdict;
        let may_resume = !process.resume.is_empty() && !stands_alone;
        let saved = files::read_cached::<Conversation>(&note)
            .filter(|it| may_resume && it.runner == process.runner);
        let told = hub.newest_entries(&self.record.hash, true, 1, 0)?.pop().map(|it| it.hash);
        let sign_in = LentSignIn::lend(hub, &self.sandbox)?;
        let finished = self.start_and_wait(hub, saved.as_ref(), &mut later).and_then(|finished| {
            let is_lost = saved.is_some()
                && matches!(finished.ending, Ending::Exited(1..))
                && finished.parsed.usage.values().all(|used| *used <= 0.0)
                && finished.parsed.trouble != Some(Trouble::OverTokens)
                && finished.pause().is_none();
            if is_lost { self.start_and_wait(hub, None, &mut later) } else { Ok(finished) }
        });
        // What was spent is noted first, so that it is reported even if a later step fails.
        let parsed = finished.as_ref().map(|finished| &finished.parsed).ok();
        draft.report.usage = parsed.map(|it| spent::reported(&it.usage)).unwrap_or_default();
        if let Some(sign_in) = sign_in {
            let is_refused =
                parsed.is_some_and(|parsed| matches!(parsed.trouble, Some(Trouble::SignedOut(_))));
            draft.notes.extend(sign_in.end(&self.sandbox, is_refused)?);
        }
        let finished = finished?;
        let ParsedOutput { conversation, totals, trouble, usage, .. } = &finished.parsed;
        // A paused conversation holds work as soon as the model has answered once.
        let is_kept = trouble.is_none() || (finished.pause().is_some() && !usage.is_empty());
        let (runner, totals) = (process.runner.clone(), totals.clone());
        let next = match conversation.clone().filter(|_| may_resume && is_kept) {
            Some(id) => Some(Conversation { runner, id, totals, told }),
            // After a turn that went wrong, the conversation is given the same entries again. Its
            // totals are updated, so that no usage is counted twice.
            None => saved.filter(|_| finished.is_resumed).map(|it| Conversation { totals, ..it }),
        };
        next.map_or(Ok(()), |next| files::write_cached(&note, &next))?;
        if self.manual.command.is_some() && self.branch().is_some() {
            draft.report.files = self.snapshot(hub)?.changed();
        }
        if self.sandbox.run.is_fed() {
            let taken = || self.inputs.iter().filter(|input| !input.feed).chain(&finished.fed);
            draft.report.answers = taken().map(|input| input.hash.clone()).collect();
            draft.report.scheduled =
                taken().filter(|it| it.kind == InputKind::Schedule).map(|it| it.received).max();
        }
        Ok(finished)
    }

    /// The rows and columns that the process starts with, if it has a terminal.
    pub(crate) fn terminal(&self) -> Option<(u16, u16)> {
        let by_run = self.sandbox.run.process.terminal && self.manual.command.is_none();
        self.manual.terminal.or(by_run.then_some((24, 80)))
    }

    /// Gives a command all that the run's own process has, and the check has not.
    fn equip<'a>(
        &'a self,
        hub: &Hub,
        sandboxed: &mut SandboxCommand<'a>,
        saved: Option<&Conversation>,
    ) -> Result<()> {
        let sandbox = &self.sandbox;
        (sandboxed.is_process, sandboxed.network) = (true, &sandbox.run.sandbox.network);
        sandboxed.mounts = projected::mounts(hub, self)?;
        let mut images = projected::task_paths(hub, self)?;
        images.retain(|path| IMAGES.iter().any(|ending| path.to_lowercase().ends_with(ending)));
        if !images.is_empty() {
            sandboxed.env.insert("OCX2_IMAGES".into(), images.join(" "));
        }
        sandboxed.values.extend(saved.map(|saved| ("conversation", saved.id.clone())));
        if sandbox.run.process.history {
            sandboxed.mounts.push(mount(self.write_history(hub)?, HISTORY, Access::ReadOnly));
            sandboxed.values.insert("history", HISTORY.into());
        }
        Ok(())
    }

    fn start_and_wait(
        &self,
        hub: &Hub,
        saved: Option<&Conversation>,
        later: &mut Receiver<Portion>,
    ) -> Result<Finished> {
        let (sandbox, process) = (&self.sandbox, &self.sandbox.run.process);
        let own = if saved.is_some() { &process.resume } else { &process.command };
        let command = self.manual.command.as_ref().unwrap_or(own);
        let as_check = self.manual.as_check.then(|| self.lay_out_as_check(hub)).transpose()?;
        let copy = WorkingCopy::within(&sandbox.unit_folder.0);
        let copy @ WorkingCopy { tree, home } =
            as_check.as_ref().map_or(&copy, |(laid, _)| &laid.copy);
        let mut sandboxed = SandboxCommand::new(command, tree, home, &sandbox.run.closing.network);
        if self.manual.as_check {
            sandboxed.mounts = view::of(hub, &sandbox.run, tree, &self.base());
        } else {
            self.equip(hub, &mut sandboxed, saved)?;
        }
        let _overlays = self.open_tree()?;
        let Checkout { base, merged, .. } = threads::locked(&self.checkout).clone();
        sandboxed.mounts.extend(given::mounts(hub, &sandbox.run, copy, &base, merged.as_deref())?);
        let first = feed::first(hub, self, saved.and_then(|saved| saved.told.as_deref()))?;
        if self.manual.has_keyboard {
            sandbox.live.wait_for_owner();
        }
        let later = Some(later).filter(|_| sandbox.run.is_fed() && self.manual.command.is_none());
        self.gateway.open();
        self.run_sandboxed(sandbox, sandboxed, first, later, saved.map(|it| &it.totals), || {
            sandbox.live.set_keyboard(None);
            self.gateway.end();
        })
    }

    /// Runs this turn's process in `sandbox`, with this turn's bound tools. It is given `first`,
    /// and then what comes from `later`. `totals` is the usage of the conversation that it resumes.
    /// `on_end` must end whatever a bound call may still be waiting for.
    pub(super) fn run_sandboxed(
        &self,
        sandbox: &RunSandbox,
        mut sandboxed: SandboxCommand,
        first: Vec<Portion>,
        later: Option<&mut Receiver<Portion>>,
        totals: Option<&Usage>,
        on_end: impl FnOnce(),
    ) -> Result<Finished> {
        let (process, terminal) = (&sandbox.run.process, self.terminal());
        let gate = sandbox.unit_folder.listen(gate_socket::SOCKET)?;
        if sandboxed.is_process {
            let socket = sandbox.unit_folder.0.join(gate_socket::SOCKET);
            sandboxed.mounts.push(mount(socket, gate_socket::INSIDE, Access::ReadWrite));
        }
        if let Some((rows, columns)) = terminal {
            sandboxed.io = Io::Terminal { rows, columns };
        }
        let mut started = sandbox.start(sandboxed)?;
        let input = started.process.input.take();
        let is_terminal = terminal.is_some();
        if let Some(file) = input.as_ref().filter(|_| is_terminal || self.manual.has_keyboard) {
            let (file, control) = (file.try_clone()?.into(), started.process.control());
            sandbox.live.set_keyboard(Some(Keyboard { file, control, is_terminal }));
        }
        let reading =
            if self.manual.command.is_some() { &Reading::default() } else { &process.output };
        let (mut reader, mut output, mut errors) =
            (Reader::new(reading), Log::default(), Log::default());
        let is_over = &AtomicBool::new(false);
        let label = if self.is_helper() { format!("{}: ", self.unit.login) } else { String::new() };
        let (waited, fed) = std::thread::scope(|scope| {
            scope.spawn(|| gate_socket::serve(self, &gate));
            let writer = scope.spawn(move || {
                let next = || loop {
                    match later.as_ref()?.recv_timeout(Duration::from_millis(100)) {
                        Err(RecvTimeoutError::Timeout) if !is_over.load(Ordering::SeqCst) => {}
                        received => return received.ok(),
                    }
                };
                let portions = first.into_iter().chain(std::iter::from_fn(next));
                input.map(|pipe| feed::write(pipe, is_terminal, portions, is_over))
            });
            let waited = started.wait(|stream, bytes| {
                if stream == Stream::Out { &mut output } else { &mut errors }.push(bytes);
                let progress = if stream == Stream::Out { reader.feed(bytes) } else { Vec::new() };
                if !self.is_helper() && (stream == Stream::Err || reading.is_text()) {
                    sandbox.live.push(bytes);
                }
                progress
                    .iter()
                    .for_each(|line| sandbox.live.push(format!("{label}{line}\n").as_bytes()));
            });
            is_over.store(true, Ordering::SeqCst);
            live::stop_accepting(&gate);
            sandbox.end_all();
            on_end();
            (waited, writer.join().ok().flatten().unwrap_or_default())
        });
        let (ending, traffic) = waited?;
        let mut parsed = reader.finish(totals.unwrap_or(&Usage::new()));
        let usage = spent::whole(&sandbox.run, &traffic, &parsed.usage);
        parsed.usage = spent::priced(usage, sandbox.node.policy.price(&sandbox.run));
        spent::note(&sandbox.unit_folder, &parsed.usage);
        Ok(Finished { ending, parsed, traffic, output, errors, fed, is_resumed: totals.is_some() })
    }

    /// Gathers the unit's earlier output from the record, so that any node can carry on.
    fn write_history(&self, hub: &Hub) -> Result<std::path::PathBuf> {
        let runner = self.sandbox.run.process.runner.as_deref();
        let mut history = Vec::new();
        for entry in hub.turns_under(&self.unit, runner, HISTORY_TURNS)?.iter().rev() {
            let (_, report) = hub.report(entry)?;
            let logs = report.attachments.iter().filter(|it| it.name == OUTPUT_LOG);
            for log in logs.filter(|_| report.command.is_none()) {
                history.extend(hub.repo.content(&log.hash)?);
                history.push(b'\n');
            }
        }
        Folder::open(&self.sandbox.unit_folder.0)?.write("history".as_ref(), &history, 0o644)?;
        Ok(self.sandbox.unit_folder.0.join("history"))
    }
}
