//! The tool `run`, which takes a unit's turn by hand.

use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ocx2_protocol::run::Run;

use super::attach::{self, Attached};
use super::relay::{Keys, relay};
use super::subject::Subject;
use crate::base::error::AtPath;
use crate::base::threads::wait_until;
use crate::confine::admit::admit;
use crate::confine::live;
use crate::confine::sandbox::shell;
use crate::hub::unit_folder::UnitFolder;
use crate::node::process_folder::has_ended;
use crate::node::spawn;
use crate::session::{self, Judged, Session};
use crate::terminal::raw;
use crate::tools::common::prelude::*;
use crate::tools::common::views::{failure_of, show_report};
use crate::turn::gate::Posted;
use crate::turn::{Checkout, ManualOptions, claim};
use crate::workspace::no_links;

const SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";
/// How long to wait for a turn whose report is already on the hub. Such a turn ends in a moment.
const CLOSING: Duration = Duration::from_secs(3);

/// Starts a posted run in the foreground, or runs your own command in its sandbox.
///
/// The result is posted as a reply. Your own command or shell takes no input and commits nothing.
/// To see why a check failed, give the report's hash with `--as-check`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunNow {
    /// A run's entry, a report's, or a record that has one run: a hash prefix or a URL.
    pub message: String,
    /// A program and its arguments, in place of the run's own.
    #[serde(default)]
    pub command: Vec<String>,
    /// A shell, in place of the run's own program.
    #[serde(default)]
    pub shell: bool,
    /// Use the check's sandbox: the snapshot, the caches and an empty HOME. Alone, run the check.
    #[serde(default)]
    pub as_check: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Ran {
    Reported(Box<Posted>),
    /// Its terminal was joined.
    Left(Attached),
    /// It goes on in the background.
    Started {
        record: String,
        login: String,
    },
}

impl Tool for RunNow {
    const SPEC: Spec = Spec::new("run", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["message"])
        .terminal_only(&["command", "shell", "as_check"]);
    type Output = Ran;

    fn run(self, call: &Call) -> Result<Ran> {
        if self.shell && !self.command.is_empty() {
            return Err(Error::bad_input("`--shell` and a command exclude each other", "give one"));
        }
        let (hub, subject) = (call.hub()?, Subject::find(call, &self.message)?);
        hub.require_senders()?;
        let unit = hub.require_unit(&subject.record.hash, &subject.login)?;
        let unit = subject.check(hub, unit, self.is_by_hand())?;
        let unit_folder = UnitFolder::of(hub, &unit.record, &unit.login);
        if !wait_until(CLOSING, || !unit_folder.is_working()) {
            let (login, name) = (&unit.login, short(&unit.record));
            let hint = format!(
                "wait for it with `ocx2 wait {name}`, or end it with `ocx2 stop RECORD LOGIN`"
            );
            return Err(Error::refused(format!("`{login}` is in the middle of a turn"), hint));
        }
        let is_joined = unit.run().is_some_and(|run| run.process.terminal) && stdin().is_terminal();
        if call.surface != Surface::Terminal || (is_joined && !self.is_by_hand()) {
            return in_background(call, &subject, &unit_folder);
        }
        hub.check_agent_login(&unit.login)?;
        hub.care_for(&unit.login)?;
        // An idle session holds nothing but the unit's lock, so it makes way and is started anew.
        let had_session = session::end(hub, &unit.record, &unit.login)?;
        let posted = self.here(call, &subject);
        if had_session {
            session::start(hub, &unit.record, &unit.login)?;
        } else {
            session::start_for_newer_run(hub, &unit)?;
        }
        Ok(Ran::Reported(Box::new(posted?)))
    }

    fn show(ran: &Ran) -> Option<String> {
        Some(match ran {
            Ran::Left(attached) => attached.show(),
            Ran::Started { record, login } => format!("`{login}` works on {}.", short(record)),
            // Standard output is the command's own, and has been shown.
            Ran::Reported(it) if it.report.command.is_some() => String::new(),
            Ran::Reported(it) => show_report(&it.text, &it.report),
        })
    }

    fn failure(ran: &Ran) -> Option<Kind> {
        if let Ran::Reported(it) = ran { failure_of(it.report.outcome) } else { None }
    }
}

impl RunNow {
    fn is_by_hand(&self) -> bool {
        self.shell || self.as_check || !self.command.is_empty()
    }

    fn here(&self, call: &Call, subject: &Subject) -> Result<Posted> {
        let hub = call.hub()?;
        let session = Session::open(hub, subject.record.clone(), &subject.login, call.table)?;
        session.gate(hub).recover()?;
        let unit = loop {
            match session.judge_runs(hub)? {
                Judged::Refused(posted) if posted.report.run == subject.run => return Ok(*posted),
                Judged::Refused(_) => {}
                Judged::Clear(unit) => break subject.check(hub, *unit, self.is_by_hand())?,
            }
        };
        let claimed = || Error::refused("another node of the pool has claimed it", "run it there");
        let unit = claim::take(hub, &subject.record, unit)?.ok_or_else(claimed)?;
        let unit = subject.for_turn(hub, unit, self.is_by_hand());
        let Some(run) = unit.effective_run().filter(|_| self.is_by_hand()) else {
            let manual = ManualOptions { echo: call.is_watched(), ..ManualOptions::default() };
            return session.take_turn(hub, unit, manual);
        };
        let command = self.own_command(hub, &unit.record, &run)?;
        let unit_folder = &session.unit_folder;
        let is_elsewhere =
            Checkout::read(unit_folder).is_some_and(|it| subject.is_elsewhere(&it.base));
        if is_elsewhere && run.workspace.branch.is_none() {
            no_links::remove_whole(&unit_folder.tree()).at(unit_folder.tree())?;
        }
        let keys = match stdin().is_terminal() {
            true if self.shell || stdout().is_terminal() => Keys::Own,
            true => Keys::None,
            false => Keys::Piped,
        };
        let manual = ManualOptions {
            command: Some(command),
            terminal: (keys == Keys::Own).then(raw::size),
            as_check: self.as_check,
            has_keyboard: true,
            echo: false,
        };
        let (is_over, to_stderr) = (&AtomicBool::new(false), call.is_json);
        let posted = std::thread::scope(|scope| {
            scope.spawn(move || {
                feed_of(unit_folder, || is_over.load(Ordering::SeqCst))
                    .map(|feed| relay(feed, keys, to_stderr))
            });
            let posted = session.take_turn(hub, unit, manual);
            is_over.store(true, Ordering::SeqCst);
            posted
        })?;
        call.progress(&format!("{} Posted as {}.", posted.report.summary, short(&posted.entry)));
        Ok(posted)
    }

    /// The person's command, which may ask for no more of the node than a run could.
    fn own_command(&self, hub: &Hub, record: &str, run: &Run) -> Result<Vec<String>> {
        let none =
            || Error::bad_input("the run has no `closing.check`", "give a command after `--`");
        let command = match (self.shell, &self.command[..]) {
            (true, _) => shell(SHELL),
            (false, []) => shell(run.closing.check.as_ref().ok_or_else(none)?),
            (false, words) => words.to_vec(),
        };
        let mut run = run.clone();
        run.process.command = command;
        admit(hub, record, &run).map(|()| run.process.command)
    }
}

/// Starts the run in the background, so that neither a closed terminal nor a closed page ends it.
fn in_background(call: &Call, subject: &Subject, unit_folder: &UnitFolder) -> Result<Ran> {
    let (hub, record, login) = (call.hub()?, &subject.record.hash, &subject.login);
    let command = hub.command("run", &["--user", &call.user()?, &subject.message])?;
    let pid = spawn::detached(command, &unit_folder.session().log())?;
    if call.surface != Surface::Terminal {
        return Ok(Ran::Started { record: record.clone(), login: login.clone() });
    }
    Ok(Ran::Left(match feed_of(unit_folder, || has_ended(pid)) {
        Some(feed) => attach::join(call, feed, record, login, false)?,
        None => Attached { record: record.clone(), login: login.clone(), detached: false },
    }))
}

/// The live feed of a turn that is starting; `None` if it ended first.
fn feed_of(unit_folder: &UnitFolder, is_over: impl Fn() -> bool) -> Option<UnixStream> {
    let mut feed = None;
    wait_until(Duration::MAX, || {
        feed = unit_folder.connect(live::SOCKET).ok();
        feed.is_some() || is_over()
    });
    feed
}
