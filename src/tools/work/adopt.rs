//! Adoption: a unit whose process is a person's own agent, already running somewhere else. It has
//! a run and a chain of receipts like any other, but nothing is started, confined or checked.

use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::text::{quoted, summary};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{VERSION, escape};
use serde_json::json;

use crate::base::files;
use crate::context::packet::{self, DEFAULT_TOKENS, Packet};
use crate::context::{ADOPTED, inputs};
use crate::hub::unit_folder::UnitFolder;
use crate::session::Session;
use crate::session::asked::{self, Target};
use crate::template;
use crate::tools::common::arguments::require_words;
use crate::tools::common::asking;
use crate::tools::common::prelude::*;
use crate::turn::gate::DraftReport;

/// The inputs that the agent was last shown, which its next report answers.
const SHOWN: &str = "shown.json";

/// Lets your own agent work on a record, with no sandbox, and gives its context. Call it again to report.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Adopt {
    pub record: String,
    /// Your report, in Markdown.
    #[schemars(extend("x-prose" = "lines"))]
    pub text: Option<String>,
    /// The work failed or is blocked.
    #[serde(default)]
    pub failed: bool,
    /// The login to report under. Default: yours, followed by `-agent`.
    pub login: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Adopted {
    pub login: String,
    /// The entry of the report, if one was posted.
    pub entry: Option<String>,
    pub context: Packet,
    /// What waits for an answer, whole.
    pub inputs: Vec<Waiting>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Waiting {
    pub hash: String,
    pub from: String,
    pub text: String,
}

impl Tool for Adopt {
    const SPEC: Spec = Spec::new("adopt", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .on(&[Surface::Terminal, Surface::Mcp])
        .everyday()
        .words(&["record", "text"]);
    type Output = Adopted;

    fn run(self, call: &Call) -> Result<Adopted> {
        if self.failed && self.text.is_none() {
            return Err(Error::bad_input("`failed` needs a report", "say why in the text"));
        }
        let (hub, target) = (call.hub()?, asking::on_record(call, &self.record)?);
        let (record, user) = (&target.record, call.user()?);
        let login = self.login.unwrap_or_else(|| format!("{user}-agent"));
        let unit = hub.unit(&record.hash, &login)?.filter(|unit| !unit.terminated);
        match (unit.as_ref().and_then(Unit::run), &self.text) {
            (Some(run), _) if run.template.as_deref() != Some(ADOPTED) => {
                let message = format!("`{login}` already works on this record in a sandbox");
                return Err(Error::refused(message, "name another `login`"));
            }
            (Some(_), _) if unit.as_ref().is_some_and(|unit| unit.stopped) => {
                return Err(Error::refused(
                    format!("`{login}` was stopped"),
                    "`ocx2 restart RECORD LOGIN` lifts that",
                ));
            }
            (Some(_), _) => {}
            (None, Some(_)) => {
                let message = format!("`{login}` has not adopted {}", short(&record.hash));
                return Err(Error::bad_input(message, "call `adopt` without a text first"));
            }
            (None, None) => take(call, &target, &login)?,
        }
        let outcome = if self.failed { Outcome::Failed } else { Outcome::Answered };
        let entry =
            self.text.map(|text| report(call, &target, &login, text, outcome)).transpose()?;

        let waiting = hub.require_unit(&record.hash, &login)?.next_inputs(hub.now());
        let hashes: Vec<_> = waiting.iter().map(|input| &input.hash).collect();
        files::write_json(&UnitFolder::of(hub, &record.hash, &login).0.join(SHOWN), &hashes)?;
        let mut inputs = Vec::new();
        for input in waiting {
            let text = inputs::text(hub, &input)?;
            if !text.trim().is_empty() {
                inputs.push(Waiting { hash: input.hash, from: input.sender, text });
            }
        }
        let context = packet::of(hub, record, Some(&login), DEFAULT_TOKENS)?;
        Ok(Adopted { login, entry, context, inputs })
    }

    fn show(it: &Adopted) -> Option<String> {
        let opening = match &it.entry {
            Some(entry) => format!("Reported as {}, marked as unsandboxed.\n\n", short(entry)),
            None => it.context.markdown() + "\n",
        };
        let input = |it: &Waiting| {
            format!("## Answer {} ({})\n\n{}", it.from, short(&it.hash), quoted(&it.text))
        };
        Some(opening + &it.inputs.iter().map(input).collect::<String>())
    }
}

fn take(call: &Call, target: &Target, login: &str) -> Result<()> {
    let run = json!({
        "ocx": "run", "v": VERSION, "node": call.hub()?.node.name(), "login": login,
        "template": ADOPTED, "subscriptions": [{"record": "self"}],
        // The run is manual, so no node ever starts this command.
        "process": {"command": ["false"], "manual": true, "input": "none"},
    });
    let expanded = template::finish(run)?;
    target.check(call.hub()?, &expanded)?;
    target.post(call.hub()?, asking::push_of(call)?, "", &expanded).map(drop)
}

fn report(
    call: &Call,
    target: &Target,
    login: &str,
    text: String,
    outcome: Outcome,
) -> Result<String> {
    require_words(&text, "text", "say what you did or found")?;
    let (hub, user) = (call.hub()?, call.user()?);
    let session = Session::open(hub, target.record.clone(), login, call.table)?;
    session.gate(hub).recover()?;
    let unit = session.unit(hub)?;
    let run = unit.governing().map(|(hash, _)| hash.to_owned()).unwrap_or_default();
    let shown: Vec<String> =
        files::read_cached(&session.unit_folder.0.join(SHOWN)).unwrap_or_default();
    let answers = unit.pending.iter().map(|input| input.hash.clone());
    let answers = answers.filter(|hash| *hash == run || shown.contains(hash)).collect();
    let redactor = hub.node.redactor(Vec::new())?;
    let summary = summary(&redactor.text(&text));
    let report = Report { run, answers, outcome, summary, unsandboxed: true, ..Report::default() };
    let note = format!(
        "Unsandboxed: {} wrote this through an agent of their own, and nothing checked it.",
        escape::code(&user)
    );
    let notes = vec![note];
    let draft = DraftReport { answer: text, notes, redactor, ..DraftReport::new(report, login) };
    let entry = session.gate(hub).close(&unit, draft)?.entry;
    drop(session);
    asked::nudge(hub, &target.record.hash).map(|()| entry)
}
