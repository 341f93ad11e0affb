use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::error::{AtPath, Error, Kind, Result};
use crate::base::files;
use crate::git::inward::{self, Imported};
use crate::git::issues::{self, Tickets};
use crate::git::remote::Remote;
use crate::hub::origin::Origin;
use crate::tools::common::call::Call;
use crate::tools::common::imported::describe;
use crate::tools::common::row::{Effect, HelpGroup, Need, Spec, Tool};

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
        Spec::new("import", HelpGroup::Move, Need::CheckIn, Effect::Writes).words(&["from"]);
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
    files::text(&bytes).at(name)
}
