//! The tool `create`, which opens a record, or writes a run from a template.

use super::post::Written;
use crate::hub::push::{Push, new_ticket};
use crate::hub::records::RecordKind;
use crate::hub::signing::check_text;
use crate::session::asked;
use crate::template::{Options, RunRequest};
use crate::tools::common::arguments::require_words;
use crate::tools::common::asking::{self, OrRun, template_from, text_for, title_for};
use crate::tools::common::attaching::Attaching;
use crate::tools::common::prelude::*;

/// Opens a ticket or a forum thread, or writes a run from a template.
///
/// With `--from` the run is written out in full and posted, on RECORD or on a new record.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Create {
    /// The ticket or thread that the run goes on. Default: a new one.
    pub record: Option<String>,
    /// The new record's title.
    #[schemars(extend("x-prose" = "line"))]
    pub title: Option<String>,
    /// Its first entry, or the words before the run.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// A forum thread instead of a ticket.
    #[serde(default)]
    pub thread: bool,
    /// The run's template: a name, a file, a URL or a wiki page.
    pub from: Option<String>,
    /// The login that the work is done under; it is made if need be.
    pub login: Option<String>,
    /// The agent program, for a template with no command of its own.
    pub runner: Option<String>,
    #[serde(flatten)]
    pub files: Attaching,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Created {
    #[serde(flatten)]
    pub written: Written,
    /// The entry that holds the run: the MESSAGE that `run` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The run's login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
}

impl Tool for Create {
    const SPEC: Spec = Spec::new("create", HelpGroup::Ask, Need::Nothing, Effect::Writes)
        .everywhere()
        .everyday()
        .words(&["record"])
        .terminal_only(&["attach"]);
    type Output = OrRun<Created>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let hint = "leave out either that option or RECORD";
        if self.record.is_some() && self.thread {
            return Err(Error::bad_input("`--thread` opens a new record", hint));
        }
        if self.record.is_some() && self.title.is_some() {
            return Err(Error::bad_input("`--title` is for a new record", hint));
        }
        let is_for_a_run =
            self.record.is_some() || self.login.is_some() || self.options != Options::default();
        let names_agent = self.runner.is_some() || self.options.program.is_some();
        match self.from.as_deref().or(names_agent.then_some("agent")) {
            Some(source) => self.write_run(call, source),
            None if is_for_a_run => Err(Error::bad_input(
                "these arguments are for a run, and no template is named",
                "name one with `--from`, or add a plain entry with `ocx2 post RECORD TEXT`",
            )),
            None => self.open_record(call).map(OrRun::Done),
        }
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|_| None)
    }
}

impl Create {
    fn open_record(&self, call: &Call) -> Result<Created> {
        let title = self.title.as_deref().unwrap_or_default();
        require_words(title, "title", "give one with `--title`")?;
        check_text(&self.text)?;
        let (hub, mut push) = (call.hub()?, Push::from(&call.user()?));
        let (record, entry) = if self.thread {
            let first = open_thread(call, &mut push, title, &self.text)?;
            (first.clone(), Some(first))
        } else {
            call.require("ni", "open tickets")?;
            let ticket = new_ticket();
            let first = push.ticket(&ticket, title, &self.text)?;
            (ticket, Some(first).filter(|_| !self.text.trim().is_empty()))
        };
        self.files.read(call)?.add(call, &mut push, &record)?;
        hub.send(&push)?;
        asked::nudge(hub, &record)?;
        let written = Written { url: hub.url_of(&hub.record(&record)?), record, entry };
        Ok(Created { written, run: None, login: None })
    }

    fn write_run(&self, call: &Call, source: &str) -> Result<OrRun<Created>> {
        call.require_need(Need::Trusted)?;
        let (template, options) = (&template_from(call, source)?, &self.options);
        let mut target = match (&self.record, &self.title) {
            (Some(record), _) => asking::on_record(call, record)?,
            (None, Some(title)) => asking::on_new_ticket(call, title)?,
            (None, None) => match title_for(template, &self.text) {
                "" => asking::on_new_ticket(call, &template.name)?,
                title => asking::on_new_ticket(call, title)?,
            },
        };
        if let Some(title) = &self.title {
            target.record.title = title.clone();
        }
        // A thread's hash is that of its first post, so the run is that post's first reply.
        let mut opening = Push::from(&call.user()?);
        if self.thread {
            target.record.hash = open_thread(call, &mut opening, &target.record.title, "")?;
            (target.record.kind, target.is_new) = (RecordKind::Thread, false);
        }
        let (login, runner) = (self.login.as_deref(), self.runner.as_deref());
        let request = RunRequest { template, record: &target.record.hash, login, runner, options };
        let mut expanded = asking::expand(call, &request)?;
        let text = text_for(template, &self.text, &mut expanded);
        if options.dry_run {
            return Ok(OrRun::dry(expanded));
        }
        call.require("i", "check in, which posting a run needs")?;
        self.files.read(call)?.add_for_run(call, &mut opening, &target)?;
        let asked = target.start(call.hub()?, opening, text, &expanded)?;
        let written =
            Written { record: asked.record, entry: Some(asked.run.clone()), url: asked.url };
        Ok(OrRun::Done(Created { written, run: Some(asked.run), login: Some(asked.login) }))
    }
}

fn open_thread(call: &Call, push: &mut Push, title: &str, text: &str) -> Result<String> {
    call.require("4i", "post to the forum unmoderated")?;
    push.thread(title, if text.trim().is_empty() { title } else { text })
}
