//! The small messages. Readers ignore fields that they do not know.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report::Check;
use super::run::Names;
use super::upstream::ForgeNote;

/// The tag that `ci` sets, and that `needs_ci` asks for.
pub const CI_TAG: &str = "ci";
/// The tag that says whether a check-in that edits tests passes them as they were.
pub const OLD_TESTS_TAG: &str = "old-tests";
/// A check's tag has this value, in place of `green` or `red`, if the check went over a limit.
pub const CUT_OFF: &str = "cut-off";

/// What a failing tag with this note says of a check-in.
pub fn failing_tag(name: &str, note: &str) -> String {
    let how = if note == CUT_OFF { "was cut off" } else { "is red" };
    format!("{how} in `{name}`")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "ocx", rename_all = "kebab-case")]
pub enum Signal {
    /// Ends the unit's turn and session. Inputs wait for `restart` or a new run.
    Stop { login: String },
    /// Lifts a stop or a pause.
    Restart { login: String },
    /// The unit's workspace was removed; it takes no input until a new run. With `until_reopened` it
    /// keeps its inputs, and goes on once its record is open.
    Terminated {
        login: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        until_reopened: bool,
        /// The attached patch that holds its uncommitted work.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        patch: Option<String>,
    },
    /// The unit follows another record, or with `stop` no longer does.
    Listen {
        login: String,
        record: String,
        #[serde(default)]
        stop: bool,
    },
    /// A node of a pool takes the unit, or keeps it, for `seconds` by the hub's clock.
    Claim { login: String, node: String, seconds: u32 },
    /// The unit's node waits for a person's approval before its next turn.
    Ask { login: String },
    /// A person approves the unit's next turn.
    Approve { login: String },
    /// The entry's text is an input for the logins in `to`, and for no others. The other fields are
    /// on notes that pass on what a forge said.
    #[schemars(with = "ForgeNote")]
    Note {
        #[serde(default)]
        to: Names,
    },
    /// Asks the jobs in `to` to run at a branch, tag or check-in.
    Request {
        to: Names,
        #[serde(default, rename = "ref")]
        at: Option<String>,
    },
    /// A unit asks for something that it may not do itself.
    Proposal(Proposal),
    /// A person or a policy answers a proposal.
    Decision { proposal: String, accepted: bool },
    /// A person's verdict on the record's check-in, for readers. What counts is the tag.
    Verdict { checkin: String, passed: bool, tag: String },
    /// What came of landing a check-in.
    Landing(Landing),
    /// No unit will take `entry`.
    Unheard { entry: String, why: String },
    /// Holds the record's landing and new turns. With `hub` it holds all landings instead, and with
    /// `turns` all new turns too. Closing the record lifts either.
    Hold {
        reason: String,
        #[serde(default)]
        hub: bool,
        #[serde(default)]
        turns: bool,
    },
    /// Lifts the `hold` that was posted on this record.
    Resume {
        #[serde(default)]
        hub: bool,
    },
    /// Closes a thread. On a ticket it says why, and what counts is the status.
    Close {
        #[serde(default)]
        note: String,
    },
    /// Reopens a thread. On a ticket it says why, and what counts is the status.
    Reopen {
        #[serde(default)]
        note: String,
    },
    /// Tells notifiers of a check-in or a question that needs a person, or of a cap that is reached.
    Waits { about: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Proposal {
    /// The unit that asks.
    pub login: String,
    /// The branch that its checked change should advance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The title of a new ticket; the entry's text is its description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<String>,
    /// The template of an agent to launch, on the new ticket or else on this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<String>,
    /// Records, or earlier proposals of tickets, that must close before that agent starts.
    #[serde(skip_serializing_if = "Names::is_empty")]
    pub after: Names,
    /// What set-up needs for files that an agent has edited. Only a person can accept this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_up: Option<SetUpRequest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SetUpRequest {
    /// The edited files that steps with a network read, each with the hash of its content.
    pub files: BTreeMap<String, String>,
    /// Hosts to reach, beside those of the main branch's set-up.
    pub hosts: Vec<String>,
    /// The steps may run what these very files say, with their network.
    pub runs_code: bool,
    /// For a unit with no branch: the check-in to check again once this is accepted.
    pub checkin: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Landing {
    /// The check-in that was offered.
    pub checkin: String,
    /// The branch that it was to advance.
    pub into: String,
    /// What came of it.
    pub outcome: LandingOutcome,
    /// The merge check-in, when it landed.
    pub landed: Option<String>,
    /// The merge whose tree passed `check`: `landed` itself, or the last merge of its batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<String>,
    /// The tip that the units in `to` must merge before they go on.
    pub merge: Option<String>,
    /// The paths in conflict.
    pub files: Vec<String>,
    /// The login whose unit has to put it right.
    pub to: Names,
    /// The check on the merged tree, if it ran.
    pub check: Option<Box<Check>>,
    /// The tags that met the hub's policy.
    pub marks: Vec<String>,
    /// The merge of an earlier landing that this one takes out again, or was meant to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverts: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LandingOutcome {
    /// A person has asked for it, and the hub's node will try.
    Queued,
    Landed,
    /// `landed` takes the landing of `checkin` out again.
    Reverted,
    Conflict,
    /// The merged tree is red, or its check exceeded a limit.
    CheckFailed,
    /// It edits tests and fails them as they were, so it waits for a person's pass.
    Held,
    /// Also how an outcome from a later release reads.
    #[default]
    #[serde(other)]
    Refused,
}

impl Signal {
    /// The login whose unit the signal is about.
    pub fn login(&self) -> Option<&str> {
        match self {
            Self::Stop { login }
            | Self::Restart { login }
            | Self::Terminated { login, .. }
            | Self::Listen { login, .. }
            | Self::Claim { login, .. }
            | Self::Ask { login }
            | Self::Approve { login }
            | Self::Proposal(Proposal { login, .. }) => Some(login),
            _ => None,
        }
    }
}

impl Proposal {
    /// What it asks for, in words that follow "proposes".
    pub fn described(&self) -> String {
        if let Some(SetUpRequest { files, hosts, runs_code, .. }) = &self.set_up {
            let files = Vec::from_iter(files.keys().map(|path| format!("`{path}`"))).join(", ");
            let runs = runs_code.then(|| "run what they say, with the network".to_owned());
            let reaches = (!hosts.is_empty()).then(|| format!("reach {}", hosts.join(", ")));
            let asked = Vec::from_iter(runs.into_iter().chain(reaches)).join(", and ");
            return format!("that set-up, for its edits to {files}, may {asked}");
        }
        let agent = self.launch.as_ref().map(|template| format!("an agent from `{template}`"));
        match (&self.branch, &self.ticket, agent) {
            (Some(branch), ..) => format!("that its change advance `{branch}`"),
            (_, Some(title), Some(agent)) => format!("the ticket \"{title}\", with {agent}"),
            (_, Some(title), None) => format!("the ticket \"{title}\""),
            (_, _, agent) => format!("the help of {}", agent.unwrap_or_default()),
        }
    }
}
