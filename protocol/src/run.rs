//! The run: one message, written in layers. Each declaration here is the table that the parser,
//! the defaults, the JSON Schema, the reference page and a node's list of fields are read from.

use std::collections::BTreeMap;

use ocx2_runners::Reading;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares a layer of the run. Every field has a default. An unknown field is refused, since it
/// may be a restriction.
macro_rules! layers {
    ($($layer:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        $layer
    )*};
}

layers! {

/// Asks for work. It is written fully expanded: a node adds nothing to it but `$$values$$`.
pub struct Run {
    /// The kind of message: `run`.
    pub ocx: String,
    /// The protocol's version: 1.
    pub v: u32,
    /// The node that takes the run, or a pool of nodes that claim it. Default: the hub's own.
    pub node: Names,
    /// The login that the work is done under.
    pub login: String,
    /// Logins whose units get this run's reports as inputs.
    pub to: Names,
    /// Records that must land or be closed first.
    pub after: Names,
    /// The logins of the other tries at this record. Their work is hidden from this unit, and only
    /// one of them all lands by itself.
    pub rivals: Names,
    /// The template that the run was made from.
    pub template: Option<String>,
    /// The entry of the unit's run that this one replaces. It then starts no turn and lifts no stop.
    pub renews: Option<String>,
    /// The files that the process works on.
    pub workspace: Workspace,
    /// What the process can reach.
    pub sandbox: Sandbox,
    /// The program, and how it is talked to.
    pub process: Process,
    /// Where inputs come from, beside the messages addressed to the login.
    pub subscriptions: Vec<Subscription>,
    /// Where a turn is cut short. An absent limit is no limit.
    pub limits: Limits,
    /// What follows the process.
    pub closing: Closing,
    /// The sandbox and process that take over when `limits.attempts` is spent.
    pub escalate: Option<Runner>,
    /// The logins that `handoff` may give a subtask to, each with its sandbox and process.
    pub handoff: BTreeMap<String, Runner>,
}

/// A runner's part of a run.
pub struct Runner {
    /// What its process can reach.
    pub sandbox: Sandbox,
    /// Its program.
    pub process: Process,
}

pub struct Workspace {
    /// The unit's own branch; its tree is kept between turns. Without one, each turn gets a clean
    /// tree at its input's check-in, or at `from`.
    pub branch: Option<String>,
    /// The branch, tag or check-in to start from. Default: the main branch.
    pub from: Option<String>,
    /// The process cannot change the tree.
    pub read_only: bool,
    /// Set-up commands, run in order. All that they leave in the tree and in HOME is kept as a
    /// prepared tree, of which the process and the check each get a copy.
    pub steps: Vec<Step>,
    /// Paths in the tree that count as ignored, such as `target`. One in HOME, such as `~/.npm`,
    /// changes nothing, since all of HOME is kept.
    pub caches: Vec<String>,
    /// Read-only files to show in HOME, as `~/path` and the hash of an artifact on the hub.
    pub files: BTreeMap<String, String>,
    /// Read-only files to show in the tree, such as a test's `.env`: each path there, with the
    /// file's full path on the node. They are never committed, and set-up steps do not see them.
    pub node_files: BTreeMap<String, String>,
    /// Package mirrors that the steps with a list of hosts may reach.
    pub mirrors: Vec<Mirror>,
    /// Package managers' settings to show read-only in HOME, as `~/path` and the file's text.
    pub configuration: BTreeMap<String, String>,
    /// Files on the node whose certificates `$$certificates$$` holds beside the system's.
    pub certificates: Vec<String>,
}

pub struct Mirror {
    /// Its HTTP or HTTPS address.
    pub url: String,
    /// The secret in the node's vault that the proxy adds to a step's reads, as `Authorization`.
    pub secret: Option<String>,
}

pub struct Step {
    /// A shell line.
    pub command: String,
    /// This step's own network.
    pub network: Network,
    /// Paths or globs whose change runs set-up again.
    pub files: Vec<String>,
    /// Globs for those of `files` that the step reads only as data, so that it may have its network
    /// after an agent has edited them. `GLOB#KEY` means some top-level keys of a JSON file.
    /// Default: lock files, and common lists of dependencies.
    pub data: Vec<String>,
    /// A shell line that prints the URLs of the tool's registry and download host. It runs on the
    /// main branch's files, and the step may reach those hosts on an agent's edited files too.
    pub hosts: Option<String>,
}

pub struct Sandbox {
    /// `"none"`, `"host"`, or a list of `host:port` that a proxy enforces.
    pub network: Network,
    /// Host paths to show read-only under their own names. One that does not exist is left out.
    pub read_only: Vec<String>,
    /// Host paths that the process may change. The check does not see them.
    pub read_write: Vec<String>,
    /// Host devices that the process may use.
    pub devices: Vec<String>,
    /// Sign-in files, as `~/path`, lent from the login's own home to one turn at a time.
    pub homes: Vec<String>,
    /// Files in the tree, such as an agent program's settings, that the process sees as a read-only
    /// JSON object that sets nothing. The check and the commit have the real ones.
    pub covered: Vec<String>,
    /// Upstreams by name. The sandbox gets `$$service.NAME$$`, a local address, and
    /// `$$service.NAME.key$$`, a dummy key.
    pub services: BTreeMap<String, Service>,
}

pub struct Service {
    /// The URL that requests go on to.
    pub upstream: Option<String>,
    /// Instead of `upstream`: one of the node's own models, served while turns need it.
    pub model: Option<String>,
    /// The secret in the node's vault that takes the dummy key's place, outside the sandbox.
    pub secret: Option<String>,
}

pub struct Process {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Runs instead of `command` when there is a saved `$$conversation$$`.
    pub resume: Vec<String>,
    /// The whole environment.
    pub env: BTreeMap<String, String>,
    /// Inputs wait until a person starts the process.
    pub manual: bool,
    /// The run itself starts no turn; the first input after it does.
    pub waits: bool,
    /// The process gets a pseudo-terminal, which `attach` joins.
    pub terminal: bool,
    /// How inputs are written to standard input.
    pub input: InputForm,
    /// The most inputs that one turn takes. Default and maximum: 200.
    pub inputs: Option<usize>,
    /// The role's own instructions, added to the prompt.
    pub instructions: Option<String>,
    /// The prompt also holds entries from logins that may not check in.
    pub outsiders: bool,
    /// A new conversation is given the continuity packet, of at most this many tokens, in place of
    /// the thread.
    pub context_tokens: Option<u32>,
    /// The unit's earlier output, from the record, is at `$$history$$`.
    pub history: bool,
    /// The ocx2 tools that the process may call. Default: all.
    pub tools: Option<Vec<String>>,
    /// How the answer, usage and errors are read from standard output.
    pub output: Reading,
    /// The runner's name, for reports.
    pub runner: Option<String>,
    /// Why `auto` chose that runner.
    pub chosen: Option<String>,
    /// Units with the same account pause together when a provider says to wait.
    pub account: Option<String>,
}

/// One source of inputs: exactly one of `record`, `branch`, `schedule` and `attention`.
pub struct Subscription {
    /// A record's entries: its hash, or `self`.
    pub record: Option<String>,
    /// With `record`: in place of its entries, the files attached to it whose names match one of
    /// these globs. The process is shown each one, and its input is the file's path.
    pub attachments: Vec<String>,
    /// The check-ins of a branch, or of the branches that a glob matches.
    pub branch: Option<String>,
    /// A period such as `15m`, or five cron fields in UTC. Missed times fire once.
    pub schedule: Option<String>,
    /// Whatever needs a person, anywhere on the hub.
    pub attention: bool,
    /// Only these senders, or `*` for anyone. Default: whoever may check in.
    pub from: Names,
    /// Inputs are written to the running process instead of waiting for its next start.
    pub feed: bool,
}

pub struct Limits {
    /// Wall-clock time of the process, and of each step and check.
    pub seconds: Option<u64>,
    /// Time without output or a call of an ocx2 tool.
    pub idle_seconds: Option<u64>,
    /// Processor time of the whole sandbox.
    pub cpu_seconds: Option<u64>,
    /// Memory of the whole sandbox.
    pub memory_bytes: Option<u64>,
    /// Processes and threads at once.
    pub processes: Option<u64>,
    /// Output of the process. At most 4 MiB of it is attached.
    pub output_bytes: Option<u64>,
    /// Growth of the tree and HOME in one turn.
    pub disk_bytes: Option<u64>,
    /// Turns since a person's last entry.
    pub turns: Option<u64>,
    /// How many times a red check is fed back.
    pub attempts: Option<u64>,
    /// Model tokens in one turn.
    pub tokens: Option<u64>,
    /// US dollars that all turns and handoffs on the record may cost. At that sum the unit waits.
    pub record_usd: Option<f64>,
    /// Paths in one commit; a renamed file counts once. Default: 5,000.
    pub paths: Option<u64>,
    /// In a pool: how long a claim holds unless it is renewed. Default: 300.
    pub claim_seconds: Option<u32>,
}

pub struct Closing {
    /// A shell line that must exit 0, in a fresh sandbox, on a snapshot of the tree.
    pub check: Option<String>,
    /// The check's own network.
    pub network: Network,
    /// Paths or globs that a turn may not change.
    pub protect: Vec<String>,
    /// If any are given: the only paths or globs that a turn may change.
    pub only: Vec<String>,
    /// Checked changes are committed to `workspace.branch`.
    pub commit: bool,
    /// Tags the input's check-in with this name, `green`, `red` or `cut-off` by the check. With the
    /// name `new-tests`, its new tests run on the main branch's code instead.
    pub tag: Option<String>,
    /// The answer, beginning `pass` or `fail`, is a verdict on the input's check-in.
    pub verdict: bool,
    /// Paths or globs in the tree to attach to the record: at most 50 files, of 32 MiB each.
    pub attach: Vec<String>,
    /// The answer ends with the tail of the output, fenced, instead of being the output.
    pub tail: bool,
}

}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum InputForm {
    /// The instructions, the thread and the inputs, as Markdown.
    #[default]
    Prompt,
    /// Each input's text, ending in a newline.
    Text,
    /// One JSON object a line for each input.
    Json,
    /// Nothing.
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected "none", "host" or a list of "host:port""#)]
pub enum Network {
    Named(Reach),
    Hosts(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    None,
    Host,
}

impl Default for Network {
    fn default() -> Self {
        Self::Named(Reach::None)
    }
}

impl Network {
    pub fn is_host(&self) -> bool {
        *self == Self::Named(Reach::Host)
    }

    pub fn hosts(&self) -> &[String] {
        match self {
            Self::Hosts(hosts) => hosts,
            Self::Named(_) => &[],
        }
    }
}

/// One name, or a list of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "OneOrMany")]
pub struct Names(pub Vec<String>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a list of names")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for Names {
    fn from(names: OneOrMany) -> Self {
        match names {
            OneOrMany::One(name) => Self(vec![name]),
            OneOrMany::Many(names) => Self(names),
        }
    }
}

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|listed| listed == name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Workspace {
    /// The paths in the tree that count as ignored, beside those that the project ignores.
    pub fn ignored(&self) -> Vec<String> {
        let caches = self.caches.iter().filter(|path| !path.starts_with("~/"));
        caches.chain(self.node_files.keys()).cloned().collect()
    }
}

impl Closing {
    /// The tag that a reviewer or CI sets on each check-in. Other runs have none.
    pub fn result_tag(&self) -> Option<&str> {
        if self.verdict { Some(super::VERDICT_TAG) } else { self.tag.as_deref() }
    }
}

impl Step {
    /// The first line of its command, without a leading `#`.
    pub fn name(&self) -> &str {
        self.command.trim().lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}

impl Run {
    pub fn is_pooled(&self) -> bool {
        self.node.0.len() > 1
    }

    /// Whether its process stays open to be fed.
    pub fn is_fed(&self) -> bool {
        self.subscriptions.iter().any(|it| it.feed)
    }

    /// The same run with another runner's sandbox and process.
    pub fn with_runner(&self, runner: &Runner) -> Self {
        let Runner { sandbox, process } = runner.clone();
        Self { sandbox, process, escalate: None, ..self.clone() }
    }
}
