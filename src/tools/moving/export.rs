//! The tools `export` and `ext-git`, which give the hub's history to git.

use ocx2_protocol::upstream::Offered;

use crate::base::error::unless_gone;
use crate::git::outward::disk::{self, Pushed};
use crate::git::outward::http;
use crate::git::outward::mirror::Mirror;
use crate::hub::records::Record;
use crate::review::upstream::Offer;
use crate::tools::common::prelude::*;
use crate::tools::common::web;

/// Updates a git repository on disk, or pushes one reviewed branch to a git remote.
///
/// A record's work goes as one commit. No one else's commit is ever replaced, and private content
/// never leaves.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Export {
    /// A git repository's path, or with one branch its URL. A new path becomes a bare repository.
    /// Default: the one that was first imported, or with one branch the one that is followed.
    pub to: Option<String>,
    /// Push only this branch, which must have passed review.
    pub branch: Option<String>,
    /// Push only the branch of this ticket or thread.
    pub record: Option<String>,
    /// A shell line that opens the pull request, once. It gets OCX2_BRANCH, OCX2_BASE,
    /// OCX2_TITLE, OCX2_RECORD, OCX2_COMMIT and OCX2_REMOTE.
    pub open: Option<String>,
    /// A secret in the vault to sign in with: a token, or `NAME:PASSWORD`.
    pub secret: Option<String>,
    /// Also write agents' branches that have not landed, and refs that were deleted there.
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Exported {
    pub to: String,
    #[serde(flatten)]
    pub all: Option<Pushed>,
    /// The one branch that was pushed.
    pub offered: Option<Offered>,
}

impl Tool for Export {
    const SPEC: Spec =
        Spec::new("export", HelpGroup::Move, Need::Source, Effect::Writes).words(&["to"]).slow();
    type Output = Exported;

    fn run(self, call: &Call) -> Result<Exported> {
        let (hub, user) = (call.hub()?, call.user()?);
        call.require("g", "clone the hub")?;
        let is_one_branch = self.branch.is_some() || self.record.is_some();
        let hint = "name a folder, as in `ocx2 export project.git`";
        let remote = &super::remote(call, self.to, self.secret, is_one_branch)?
            .ok_or_else(|| Error::bad_input("no git repository is named", hint))?;
        let record = self.record.map(|name| call.record(&name)).transpose()?;
        Mirror::with_progress(hub, &|line| call.progress(line))?;
        let branch = match (self.branch, &record) {
            (Some(branch), _) => branch,
            (None, Some(record)) => branch_of(hub, record)?,
            (None, None) if self.open.is_some() => {
                let hint = "name it with `--branch` or `--record`";
                return Err(Error::bad_input("`--open` opens a request for one branch", hint));
            }
            (None, None) => {
                let all = Some(disk::update(hub, remote, self.all)?);
                return Ok(Exported { to: remote.shown(), all, offered: None });
            }
        };
        hub.require_senders()?;
        call.require_need(Need::CheckIn)?;
        let open = self.open.as_deref();
        let offered = Offer { hub, user: &user, remote, branch: &branch, record, open }.make()?;
        Ok(Exported { to: remote.shown(), all: None, offered: Some(offered) })
    }

    fn show(Exported { to, all, offered }: &Exported) -> Option<String> {
        let mut text = String::new();
        if let Some(Offered { branch, request, .. }) = offered {
            text +=
                &format!("Pushed {branch} to {to}.\n{}", request.as_deref().unwrap_or_default());
        }
        if let Some(Pushed { updated, rejected, skipped }) = all {
            text += &match updated.len() {
                0 => format!("Nothing moved in {to}.\n"),
                1..=10 => format!("Updated {} in {to}.\n", updated.join(", ")),
                many => format!("Updated {many} refs in {to}.\n"),
            };
            let left =
                rejected.iter().map(|it| format!("Left {} as it is: {}.\n", it.name, it.why));
            text.extend(left);
            text += &match (&skipped[..], skipped.len()) {
                ([], _) => String::new(),
                ([it], _) => format!("Only `--all` writes {}: {}.\n", it.name, it.why),
                (_, many) => {
                    format!("Only `--all` writes {many} more refs, which `--json` lists.\n")
                }
            };
        }
        Some(text)
    }

    fn failure(exported: &Exported) -> Option<Kind> {
        exported.all.as_ref().filter(|all| !all.rejected.is_empty()).map(|_| Kind::Failed)
    }
}

fn branch_of(hub: &Hub, record: &Record) -> Result<String> {
    let mut branches = hub.branches_of(&record.hash)?;
    let fault = match branches.len() {
        1 => return Ok(branches.remove(0)),
        0 => "no agent has committed on that record".into(),
        _ => format!("that record has several branches: {}", branches.join(", ")),
    };
    Err(Error::bad_input(fault, "name a branch with `--branch`"))
}

/// Answers one request of git's, as Fossil's extension.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Extension {}

impl Tool for Extension {
    const SPEC: Spec = Spec::new("ext-git", HelpGroup::Plumbing, Need::Nothing, Effect::Reads);
    type Output = Nothing;

    fn run(self, _call: &Call) -> Result<Nothing> {
        unless_gone(http::answer(&web::request()?)?.send())?;
        Ok(Nothing {})
    }
}
