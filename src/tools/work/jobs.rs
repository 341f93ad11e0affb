//! The tools `ci` and `job`, which post runs without an agent, and `request`, which sets one going.

use ocx2_protocol::run::Names;
use ocx2_protocol::signal::Signal;
use ocx2_protocol::unit::Unit;
use serde_json::json;

use crate::hub::signing::check_text;
use crate::session::asked::{self, Asked, Target};
use crate::template::{Options, RunRequest, Template};
use crate::tools::common::arguments::require_words;
use crate::tools::common::asking::{self, OrRun};
use crate::tools::common::prelude::*;
use crate::tools::common::waiting::{self, Waited};

// The part of `Options` that makes sense without an agent.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Placing {
    /// The node that takes the run. Default: this one.
    pub node: Vec<String>,
    /// `FIELD=JSON`, as in `limits.seconds=60`.
    pub set: Vec<String>,
    /// Print the run and write nothing.
    pub dry_run: bool,
}

impl From<Placing> for Options {
    fn from(Placing { node, set, dry_run }: Placing) -> Self {
        Self { node, set, dry_run, ..Self::default() }
    }
}

fn start(
    call: &Call,
    template: &str,
    record: &str,
    login: &str,
    options: &Options,
) -> Result<OrRun<Asked>> {
    let target = asking::on_record(call, record)?;
    let (template, record) = (&Template::named(call.hub()?, template)?, &target.record.hash);
    let request = RunRequest { template, record, login: Some(login), runner: None, options };
    let expanded = asking::expand(call, &request)?;
    if options.dry_run {
        return Ok(OrRun::dry(expanded));
    }
    asking::start(call, &target, "", &expanded).map(OrRun::Done)
}

/// Runs a check on each new check-in, tags it `ci` green or red, and keeps the output on a record.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ci {
    /// The record that holds the results.
    pub record: String,
    /// The login that sets the tags; it is made if need be.
    pub login: String,
    /// A shell line. Default: the hub's check.
    pub check: Option<String>,
    /// A branch, or a pattern such as `agent/*`. Default: every branch.
    pub branch: Option<String>,
    #[serde(flatten)]
    placing: Placing,
}

impl Tool for Ci {
    const SPEC: Spec = Spec::new("ci", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "login", "check"]);
    type Output = OrRun<Asked>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let Self { record, login, check, branch, placing } = self;
        let value = branch.iter().map(|branch| format!("branch={branch}")).collect();
        start(call, "ci", &record, &login, &Options { check, value, ..placing.into() })
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|Asked { login, record, .. }| {
            Some(format!("`{login}` checks each new check-in, and reports on {}.", short(record)))
        })
    }
}

/// Sets up a fixed command, which each `request` on the record runs at the ref that it names.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct StartJob {
    /// The record that takes the requests.
    pub record: String,
    /// The login that it runs under; it is made if need be.
    pub login: String,
    /// A shell line. A request's text is its standard input.
    pub program: String,
    /// A path or glob in the tree, to attach to the record afterwards.
    #[serde(default)]
    pub attach: Vec<String>,
    #[serde(flatten)]
    placing: Placing,
}

impl Tool for StartJob {
    const SPEC: Spec = Spec::new("job", HelpGroup::Work, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "login", "program"]);
    type Output = OrRun<Asked>;

    fn run(self, call: &Call) -> Result<Self::Output> {
        let Self { record, login, program, attach, mut placing } = self;
        require_words(&program, "job's command", "give a shell line")?;
        if !attach.is_empty() {
            placing.set.insert(0, format!("closing.attach={}", json!(attach)));
        }
        let options = Options { program: Some(program), ..placing.into() };
        start(call, "job", &record, &login, &options)
    }

    fn show(output: &Self::Output) -> Option<String> {
        output.show(|it| {
            Some(format!("`{}` waits for `ocx2 request {}`.", it.login, short(&it.record)))
        })
    }
}

/// Asks a record's job to run. Its log's tail and its files come back on the record.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Request {
    /// The job's record.
    pub record: String,
    /// Given to the job on standard input, and never part of a command line.
    #[serde(default)]
    #[schemars(extend("x-prose" = "lines"))]
    pub text: String,
    /// The branch, tag or check-in to run at. Default: the main branch.
    #[serde(rename = "ref")]
    pub at: Option<String>,
    /// The login of the job, CI or reviewer, if the record has several.
    pub(crate) to: Option<String>,
    /// Wait for the report, and exit 1 if the job failed.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Requested {
    pub record: String,
    pub entry: String,
    pub login: String,
    #[serde(flatten)]
    pub waited: Option<Waited>,
}

/// Whether a unit works at whatever ref its input names.
fn takes_requests(unit: &Unit) -> bool {
    !unit.terminated && unit.run().is_some_and(|run| run.workspace.branch.is_none())
}

impl Tool for Request {
    const SPEC: Spec = Spec::new("request", HelpGroup::Ask, Need::Trusted, Effect::Writes)
        .everywhere()
        .words(&["record", "text"])
        .terminal_only(&["wait"])
        .slow();
    type Output = Requested;

    fn run(self, call: &Call) -> Result<Requested> {
        let (hub, Target { record, .. }) = (call.hub()?, asking::on_record(call, &self.record)?);
        let units = hub.units_on(&record.hash)?.into_iter().filter(takes_requests);
        let mut logins: Vec<_> = units.map(|unit| unit.login).collect();
        logins.retain(|login| self.to.as_ref().is_none_or(|to| to == login));
        let [login] = &logins[..] else {
            let (fault, hint) = match &logins[..] {
                [] => ("no such job".into(), "make one with `ocx2 job RECORD LOGIN PROGRAM`"),
                _ => (format!("several jobs: {}", logins.join(", ")), "name one with `--to`"),
            };
            return Err(Error::bad_input(format!("{} has {fault}", short(&record.hash)), hint));
        };
        self.at.iter().try_for_each(|name| hub.repo.resolve_checkin(name).map(drop))?;
        check_text(&format!("{}\n.", self.text))?;
        let said = Signal::Request { to: Names(logins.clone()), at: self.at };
        let entry = hub.say(&call.user()?, &record, &self.text, &said)?;
        asked::nudge(hub, &record.hash)?;
        let waited = self.wait.then(|| waiting::until_settled(call, &record, Some(login), None));
        let waited = waited.transpose()?;
        Ok(Requested { record: record.hash, entry, login: login.clone(), waited })
    }

    fn show(it: &Requested) -> Option<String> {
        let asked = || format!("Asked `{}`; it answers on {}.", it.login, short(&it.record));
        Some(it.waited.as_ref().map_or_else(asked, Waited::show))
    }

    fn failure(it: &Requested) -> Option<Kind> {
        it.waited.as_ref()?.failure
    }
}
