//! The tool `import`, which brings git history and issues into the hub.

use std::io::Read;
use std::path::Path;

use crate::base::error::AtPath;
use crate::base::files;
use crate::git::forge::Forge;
use crate::git::inward::{self, Imported};
use crate::git::issues::{self, Tickets};
use crate::git::seen::OnRewind;
use crate::review::upstream::check_merge;
use crate::tools::common::imported::describe;
use crate::tools::common::prelude::*;

/// The most bytes of a file of issues: enough for some tens of thousands with their comments.
const ISSUES_BYTES: u64 = 128 << 20;

/// Brings in a git repository's new commits, branches and tags, or a tracker's issues.
///
/// A branch with new commits on both sides is merged, and the main one is then checked. A ticket
/// whose exported branch has been merged upstream is closed. Running it again adds nothing twice.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Import {
    /// A git repository's path or URL. Default: the one that is followed, or was first imported.
    pub from: Option<String>,
    /// Git's main branch, which becomes the hub's. Default: as at the first import.
    pub branch: Option<String>,
    /// A secret in the vault to sign in with: a token, or `NAME:PASSWORD`.
    pub secret: Option<String>,
    /// If git's main branch has dropped commits: `follow` drops them on the hub too, `keep` does not.
    pub rewind: Option<OnRewind>,
    /// A file with the output of `gh issue list --json`, `-` for standard input, or
    /// `FORGE:HOST/OWNER/NAME` to read every issue from a forge.
    pub issues: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Brought {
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
        let forge = self.issues.as_ref().and_then(|it| it.split_once(':'));
        let forge = forge.filter(|(kind, _)| Forge::is_built_in(kind));
        if is_only_issues && (self.branch.is_some() || (self.secret.is_some() && forge.is_none())) {
            let message = "`--branch` and `--secret` are for a git repository";
            return Err(Error::bad_input(message, "name one too, or leave them out"));
        }
        let tickets = match (forge, &self.issues) {
            (Some((kind, address)), _) => {
                let forge =
                    Forge::named(kind, address)?.with_secret(hub, &user, self.secret.as_deref())?;
                let all = serde_json::to_string(&forge.all_issues()?)?;
                // Every page was read, so no warning about a list that is cut short applies.
                Some(Tickets { warnings: Vec::new(), ..issues::import(hub, &user, &all)? })
            }
            (None, Some(name)) => Some(issues::import(hub, &user, &read(name)?)?),
            (None, None) => None,
        };
        let mut history = None;
        if self.from.is_some() || tickets.is_none() {
            let hint = "name a git repository's path or URL";
            let remote = &super::remote(call, self.from, self.secret, true)?
                .ok_or_else(|| Error::bad_input("this hub has imported nothing yet", hint))?;
            let (branch, progress) = (self.branch.as_deref(), &|line: &str| call.progress(line));
            let (on_rewind, check) = (self.rewind, &|tree: &_| check_merge(hub, &user, tree));
            let import =
                inward::Import { hub, user: &user, remote, branch, on_rewind, check, progress };
            history = Some(import.run()?);
        }
        hub.dispatcher().poke();
        Ok(Brought { history, tickets })
    }

    fn show(brought: &Brought) -> Option<String> {
        let mut text = brought.history.as_ref().map(describe).unwrap_or_default();
        if let Some(Tickets { created, updated, unchanged, warnings }) = &brought.tickets {
            let (created, updated) = (created.len(), updated.len());
            text +=
                &format!("Tickets: {created} made, {updated} updated, {unchanged} unchanged.\n");
            text.extend(warnings.iter().map(|it| format!("{it}\n")));
        }
        Some(text)
    }

    fn failure(brought: &Brought) -> Option<Kind> {
        brought.history.as_ref().filter(|it| !it.unsettled().is_empty()).map(|_| Kind::Failed)
    }
}

/// Whether a name is that of a JSON file. A git bundle is a file too, but starts with `#`.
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
