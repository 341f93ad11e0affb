//! The tools `backup` and `restore`, which save the hub with the node's keys and bring them back.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use serde_json::json;
use zeroize::Zeroizing;

use crate::base::files;
use crate::node::Node;
use crate::secrets::passphrase::is_sealed;
use crate::setup::backup;
use crate::terminal::unseen;
use crate::tools::common::prelude::*;

const LEAST_CHARACTERS: usize = 12;
const MOST_BYTES: u64 = 4096;

/// Reads a passphrase, without the byte order mark and the blank space that editors and `echo` put
/// around it.
fn read_passphrase(prompt: &str) -> Result<Zeroizing<String>> {
    let bytes = unseen::read(prompt, |input, bytes| input.take(MOST_BYTES).read_to_end(bytes))?;
    Ok(Zeroizing::new(files::text(&bytes)?).trim().replace("\r\n", "\n").into())
}

/// Writes the hub, the node's keys, the vault and the sign-ins to one file, sealed by a passphrase.
///
/// It is safe while the hub runs. The passphrase is asked for, or read from standard input.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Backup {
    /// Where to write it. An older backup there is replaced.
    pub file: PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct BackedUp {
    pub file: PathBuf,
    pub bytes: u64,
}

impl Tool for Backup {
    const SPEC: Spec =
        Spec::new("backup", HelpGroup::SetUp, Need::Admin, Effect::Writes).words(&["file"]);
    type Output = BackedUp;

    fn run(self, call: &Call) -> Result<BackedUp> {
        let (hub, file) = (call.hub()?, self.file);
        hub.require_own_file()?;
        if file.exists() && !is_sealed(&file) {
            let message = format!("{} exists, and is not a backup", file.display());
            return Err(Error::bad_input(message, "name a new file"));
        }
        let passphrase = read_passphrase("A passphrase for the backup (not shown)")?;
        if passphrase.chars().count() < LEAST_CHARACTERS {
            return Err(Error::bad_input(
                format!("the passphrase has fewer than {LEAST_CHARACTERS} characters"),
                "give a longer one, at the prompt or on standard input",
            ));
        }
        if std::io::stdin().is_terminal() && read_passphrase("The same again")? != passphrase {
            return Err(Error::bad_input("the two passphrases differ", "try again"));
        }
        Ok(BackedUp { bytes: backup::write(hub, &file, &passphrase)?, file })
    }

    fn show(it: &BackedUp) -> Option<String> {
        let (file, bytes) = (it.file.display(), it.bytes);
        Some(format!("Wrote {file}, {bytes} bytes. Nothing but its passphrase opens it."))
    }
}

/// Brings a hub and its node back from a backup. `-R` names the hub's new file.
///
/// It writes over nothing. The passphrase is asked for, or read from standard input.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Restore {
    /// What `backup` wrote.
    pub file: PathBuf,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Restored {
    pub repository: PathBuf,
    /// The node's files that differ from the backup's, and were left as they are.
    pub kept: Vec<PathBuf>,
}

impl Tool for Restore {
    const SPEC: Spec =
        Spec::new("restore", HelpGroup::SetUp, Need::Nothing, Effect::Writes).words(&["file"]);
    type Output = Restored;

    fn run(self, call: &Call) -> Result<Restored> {
        let repository = call.repository.as_ref().map(PathBuf::from).ok_or_else(|| {
            Error::bad_input("the hub's new file is not named", "name it with `-R FILE`")
        })?;
        if repository.symlink_metadata().is_ok() {
            return Err(Error::refused(
                format!("{} exists, and `restore` writes over nothing", repository.display()),
                "run `ocx2 down` and move that file aside, or name another with `-R`",
            ));
        }
        if !is_sealed(&self.file) {
            let message =
                format!("{} is not a backup that this ocx2 can read", self.file.display());
            return Err(Error::bad_input(message, "name a file that `ocx2 backup FILE` wrote"));
        }
        let passphrase = read_passphrase("The backup's passphrase (not shown)")?;
        let sealed = File::open(&self.file)?;
        let kept = backup::restore(&Node::open()?, sealed, &repository, &passphrase)?;
        call.tool("init", json!({})).map_err(|error| Error {
            hint: format!("the hub is restored, and `ocx2 init` finishes that; {}", error.hint),
            ..error
        })?;
        Ok(Restored { repository, kept })
    }

    fn show(it: &Restored) -> Option<String> {
        let kept = it.kept.iter().map(|path| format!("Kept this node's own {}.\n", path.display()));
        let (kept, hub) = (String::from_iter(kept), it.repository.display());
        Some(format!("{kept}Restored {hub}. Start it with `ocx2 up`."))
    }
}
