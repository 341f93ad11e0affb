use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{AtPath, Error, Kind, Result};
use crate::git::inward::{self, Imported, LeftOut};
use crate::git::issues::{self, Tickets};
use crate::git::origin::Origin;
use crate::git::remote::Remote;
use crate::protocol::short;
use crate::tools::{Call, Effect, Job, Need, Spec, Tool};

/// Of the things that were left out, how many a person is shown.
const SHOWN: usize = 20;
/// Room for some tens of thousands of issues with their comments.
const ISSUES_BYTES: u64 = 128 << 20;

/// Brings in a git repository's new commits, branches and tags, or a tracker's issues.
///
/// A branch with new commits on both sides is merged. A ticket whose exported branch has been
/// merged upstream is closed. Running it again adds nothing twice.
#[derive(Deserialize, JsonSchema)]
pub struct Import {
    /// A git repository's path or URL. Default: the one that was first imported.
    pub from: Option<String>,
    /// Git's main branch, which becomes the hub's. Default: as at the first import.
    pub branch: Option<String>,
    /// A secret in the vault to sign in with: a token, or `NAME:PASSWORD`.
    pub secret: Option<String>,
    /// A file with the output of `gh issue list --json`, or `-` for standard input.
    pub issues: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Brought {
    #[serde(flatten)]
    pub history: Option<Imported>,
    #[serde(flatten)]
    pub tickets: Option<Tickets>,
}

impl Tool for Import {
    const SPEC: Spec =
        Spec::new("import", Job::Move, Need::CheckIn, Effect::Writes).words(&["from"]);
    type Output = Brought;

    fn run(mut self, call: &Call) -> Result<Brought> {
        let (hub, user) = (call.hub()?, call.user()?);
        hub.require_own_file()?;
        if self.issues.is_none() {
            self.issues = self.from.take_if(|from| from == "-" || is_json(from));
        }
        let is_only_issues = self.issues.is_some() && self.from.is_none();
        if is_only_issues && (self.branch.is_some() || self.secret.is_some()) {
            let message = "`--branch` and `--secret` are for a git repository";
            return Err(Error::bad_input(message, "name one too, or leave them out"));
        }
        let issues = self.issues.as_deref().map(read).transpose()?;
        let tickets = issues.map(|text| issues::import(hub, &user, &text)).transpose()?;
        let mut history = None;
        if self.from.is_some() || tickets.is_none() {
            let from = self.from.or(Origin::of(&hub.repo)?.from).ok_or_else(|| {
                Error::bad_input(
                    "this hub has imported nothing yet",
                    "name a git repository's path or URL",
                )
            })?;
            let remote = &Remote::named(&from)?.with_secret(hub, &user, self.secret.as_deref())?;
            let (branch, progress) = (self.branch.as_deref(), &|line: &str| call.progress(line));
            history = Some(inward::Import { hub, user: &user, remote, branch, progress }.run()?);
        }
        hub.dispatcher().poke();
        Ok(Brought { history, tickets })
    }

    fn show(brought: &Brought) -> Option<String> {
        let tickets = brought.tickets.iter().map(|Tickets { created, updated, unchanged }| {
            let (created, updated) = (created.len(), updated.len());
            format!("Tickets: {created} made, {updated} updated, {unchanged} unchanged.\n")
        });
        Some(brought.history.iter().map(describe).chain(tickets).collect())
    }

    fn failure(brought: &Brought) -> Option<Kind> {
        brought.history.as_ref().filter(|it| !it.conflicts.is_empty()).map(|_| Kind::Failed)
    }
}

/// A git bundle is a file too, but starts with `#`.
fn is_json(name: &str) -> bool {
    let mut start = Vec::new();
    let read = std::fs::File::open(name).and_then(|it| it.take(64).read_to_end(&mut start));
    Path::new(name).is_file() && read.is_ok() && !start.starts_with(b"#")
}

fn read(name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(ISSUES_BYTES + 1).read_to_end(&mut bytes);
    let (name, read) = match name {
        "-" => ("standard input", take(&mut std::io::stdin())),
        _ => (name, std::fs::File::open(name).and_then(|mut file| take(&mut file))),
    };
    read.map_err(|error| Error::bad_input(format!("{name}: {error}"), "name a file of issues"))?;
    if bytes.len() as u64 > ISSUES_BYTES {
        let message = format!("{name} holds more than {} MiB", ISSUES_BYTES >> 20);
        return Err(Error::bad_input(message, "import the issues in several parts"));
    }
    crate::files::text(&bytes).at(name)
}

pub fn describe(imported: &Imported) -> String {
    let Imported { commits, tags, branches, .. } = imported;
    let mut text = match (commits, branches.len(), tags) {
        (0, 0, 0) => "Git has nothing new.\n".into(),
        (_, branches, _) => {
            format!("Imported commits: {commits}, branches: {branches}, tags: {tags}.\n")
        }
    };
    for branch in &imported.merged {
        text += &format!("Merged {branch}, which had new commits on both sides.\n");
    }
    for record in &imported.closed {
        text += &format!("Closed {}: it was merged upstream.\n", short(record));
    }
    text += &describe_left_out(&imported.left_out);
    for inward::Conflict { branch, files, kept_on } in &imported.conflicts {
        text += &format!(
            "Git's {branch} conflicts with the hub's in {}, so its commits are on {kept_on}.\n\
             Next: pull the hub's {branch} into yours, resolve that in git, then import again.\n",
            files.join(", ")
        );
    }
    text
}

pub fn describe_left_out(left_out: &[LeftOut]) -> String {
    let lines =
        left_out.iter().take(SHOWN).map(|it| format!("Left out {}: {}.\n", it.path, it.why));
    let more = left_out.len().checked_sub(SHOWN).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("And {more} more, which `--json` lists.\n"))).collect()
}
