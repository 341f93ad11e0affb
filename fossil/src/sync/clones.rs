//! Making, updating and writing to a clone, through stock Fossil.

use std::path::Path;
use std::time::Duration;

use super::web::{HubUrl, unreachable};
use super::{Sender, explain};
use crate::encoding::compress;
use crate::program::{self, QUICK, Run};
use crate::writers::patiently;
use crate::{Error, ErrorKind, Repository, Result, hash};

const PULL_LIMIT: Duration = Duration::from_secs(15 * 60);
const CLONE_LIMIT: Duration = Duration::from_secs(4 * 60 * 60);
/// How the warnings begin that do not mean a failure: a fork, a skewed clock, a recovered log.
const NOTICES: [&str; 4] = ["***", "use \"fossil leaves", "SQLITE_NOTICE", "SQLITE_WARNING"];

/// Clones a hub, whole or not at all. The clone remembers the URL and the login, but no secret.
pub fn clone(url: &str, sender: &Sender, dest: &Path) -> Result<()> {
    program::check_login_name(&sender.login)?;
    let remembered = HubUrl::parse(url)?.with_user(&format!("{}@", encoded_login(sender)));
    program::make_file(dest, |draft| {
        let run = Run::new(&["clone", "--once", "--no-open", "--admin-user", &sender.login])?;
        exchange(run.arg("--args").arg("-").arg(draft), url, sender, CLONE_LIMIT)?;
        if Repository::open(draft)?.project_code()? != sender.project_code {
            return Err(explain("wrong project", &sender.login));
        }
        program::set_setting(draft, "last-sync-url", Some(&remembered))
    })
}

/// Brings a clone up to date.
pub fn pull(clone: &Path, url: &str, sender: &Sender) -> Result<()> {
    let clone = Repository::open(clone)?;
    patiently(|| {
        let run = Run::new(&["pull", "--once", "-R"])?.arg(clone.path());
        exchange(
            as_user(run, &clone, &sender.login)?.arg("--args").arg("-"),
            url,
            sender,
            PULL_LIMIT,
        )
    })
}

/// Stores artifacts in a clone, all or none, with no check of rights. A later sync sends them.
pub fn push_unchecked(path: &Path, login: &str, artifacts: &[Vec<u8>]) -> Result<()> {
    let clone = Repository::open(path)?;
    let folder = tempfile::Builder::new().prefix("ocx2-").tempdir()?;
    let file = folder.path().join("artifacts.bundle");
    let bundle = rusqlite::Connection::open(&file)?;
    bundle.execute_batch(
        "PRAGMA synchronous = OFF; BEGIN;
        CREATE TABLE bconfig(bcname TEXT, bcvalue ANY);
        CREATE TABLE bblob(blobid INTEGER PRIMARY KEY, uuid TEXT, sz INT, delta ANY, notes TEXT,
            data BLOB);",
    )?;
    bundle.execute("INSERT INTO bconfig VALUES('project-code', ?)", [clone.project_code()?])?;
    for artifact in artifacts {
        let row = (hash(artifact), artifact.len() as i64, compress(artifact)?);
        bundle.execute("INSERT INTO bblob(uuid, sz, data) VALUES(?, ?, ?)", row)?;
    }
    bundle.execute_batch("COMMIT")?;
    patiently(|| {
        let run = Run::new(&["bundle", "import", "--publish", "-R"])?.arg(clone.path()).arg(&file);
        as_user(run, &clone, login)?.succeed(&[], QUICK).map(drop)
    })
}

/// Fossil insists on a user that the file knows, and a clone may not know `login`.
fn as_user(run: Run, clone: &Repository, login: &str) -> Result<Run> {
    let known = clone.login(login)?.is_some() && !login.starts_with('-');
    Ok(run.arg("--user").arg(if known { login } else { "nobody" }))
}

/// Runs a command that reads its URL from standard input, where no other process can see it.
fn exchange(mut run: Run, url: &str, sender: &Sender, limit: Duration) -> Result<()> {
    if sender.secret.len() != 40 || !crate::hashes::is_hash(&sender.secret) {
        return Err(super::wrong_password(&sender.login));
    }
    let hub = HubUrl::parse(url)?;
    if !hub.is_loopback {
        run = run.inherit(&["http_proxy", "no_proxy"]);
    }
    let line = hub.with_user(&format!("{}:{}@", encoded_login(sender), sender.secret)) + "\n";
    let output =
        run.inherit(&["SSL_CERT_FILE", "SSL_CERT_DIR"]).output(&[line.as_bytes()], limit)?;
    // A pull exits with 0 even when it is refused or cut off, so only its output shows a failure.
    let [errors, progress] = [&output.stderr, &output.stdout].map(|o| String::from_utf8_lossy(o));
    let harmless =
        |line: &str| line.trim().is_empty() || NOTICES.iter().any(|n| line.starts_with(n));
    let refusals = progress.lines().filter(|line| line.contains("Error: "));
    let said: Vec<_> = errors.lines().filter(|line| !harmless(line)).chain(refusals).collect();
    if output.status.success() && said.is_empty() {
        return Ok(());
    }
    let said = if said.is_empty() { output.status.to_string() } else { said.join(" ") };
    let error = explain(&said.replace(&sender.secret, "…"), &sender.login);
    let unexplained =
        error.kind == ErrorKind::Unavailable && error.hint == Error::diagnose("").hint;
    Err(if unexplained { unreachable(url, &error) } else { error })
}

fn encoded_login(sender: &Sender) -> String {
    form_urlencoded::byte_serialize(sender.login.as_bytes()).collect::<String>().replace('+', "%20")
}
