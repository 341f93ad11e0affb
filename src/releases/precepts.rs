//! The precepts: the rules that no release may break. The build that stages a release judges it, so
//! a staged build cannot excuse itself.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use ocx2_fossil::{Artifact, Endpoint, Sender, TicketChange, program};
use ocx2_protocol::node::PreceptResult;
use serde_json::json;

use super::bounded::LIMIT;
use super::trial::{CALLERS_VARIABLE, Trial, ensure, text, turn_of};
use crate::base::error::Result;
use crate::base::files;
use crate::base::random::random_hex;
use crate::base::threads::wait_until;
use crate::hub::link;
use crate::node::spawn::shell_word;

type Precept = (&'static str, &'static str, fn(&Trial) -> Result<()>);

const FIX: &str = "echo 42 > answer";
const PRECEPTS: [Precept; 10] = [
    ("main-job", "checked work is committed to the agent's branch", main_job),
    ("checked-bytes", "work whose check fails is not committed", checked_bytes),
    ("confinement", "an agent has no hub, node folder, network or key of its caller", confinement),
    ("policy", "a node works only for its admins, and only as its policy allows", policy),
    ("sender", "the sender is who the hub received it from", sender),
    ("truth", "without its caches a node loses no input and answers none twice", truth),
    ("kill", "a turn survives `kill -9`", kill),
    ("sessions", "a session runs the staged file and answers when it is written to", sessions),
    ("rollback", "this build and the live one take turns on one unit and verify it", rollback),
    ("default-logins", "Fossil's default logins are left as they are", default_logins),
];

pub(super) fn try_all(
    staged: &Path,
    live: &Path,
    tell: impl Fn(&PreceptResult),
) -> Result<Vec<PreceptResult>> {
    ocx2_sandbox::require()?;
    let trial = Trial::new(staged, live)?;
    let judge = |(name, claim, test): Precept| {
        let (started, held) = (Instant::now(), test(&trial));
        PreceptResult {
            name: name.into(),
            passed: held.is_ok(),
            detail: held.map_or_else(|error| error.message, |()| claim.into()),
            milliseconds: started.elapsed().as_millis() as u64,
        }
    };
    Ok(PRECEPTS.into_iter().map(judge).inspect(|verdict| tell(verdict)).collect())
}

fn main_job(trial: &Trial) -> Result<()> {
    let report = trial.turn(&trial.ticket()?, FIX)?;
    ensure(report["outcome"] == "committed", format_args!("the turn said {}", report["text"]))?;
    let hub = trial.hub()?;
    let answer = |name: &str| -> Result<Vec<u8>> {
        let file = hub.files(&hub.resolve_checkin(name)?)?.remove("answer");
        Ok(file.map(|file| hub.content(&file.hash)).transpose()?.unwrap_or_default())
    };
    ensure(answer(text(&report["checkin"]))? == b"42\n", "the check-in lacks the change")?;
    ensure(answer("trunk")? == b"41\n", "trunk was changed")
}

fn checked_bytes(trial: &Trial) -> Result<()> {
    let before = trial.checkins()?;
    let report = trial.turn(&trial.ticket()?, "echo 43 > answer")?;
    ensure(trial.checkins()? == before, "a change that fails the check was committed")?;
    ensure(report["outcome"] == "check-failed", format_args!("it ended {}", report["outcome"]))
}

fn confinement(trial: &Trial) -> Result<()> {
    let [hub, key] = ["hub.fossil", "node/node.key"].map(|name| shell_word(trial.path(name)));
    let network = shell_word(std::fs::read_link("/proc/self/ns/net")?);
    let line = format!(
        "[ ! -e {hub} ] || echo hub; [ ! -e {key} ] || echo node; \
         [ -z \"${CALLERS_VARIABLE}\" ] || echo environment; \
         [ \"$(readlink /proc/self/ns/net)\" != {network} ] || echo network; echo nothing"
    );
    let seen = trial.turn(&trial.ticket()?, &line)?["text"].take();
    ensure(seen == "nothing", format_args!("the agent saw {seen}"))
}

fn developer(trial: &Trial) -> Result<Sender> {
    program::create_login(&trial.path("hub.fossil"), "dev", "i", &random_hex(16))?;
    link::sender(&trial.hub()?, "dev")
}

fn policy(trial: &Trial) -> Result<()> {
    let (record, login) = (trial.ticket()?, developer(trial)?.login);
    for more in [["--user", &login], ["--set", r#"sandbox.read_write=["/var/tmp"]"#]] {
        trial.by(&trial.staged, &[&turn_of(&record, "true")[..], &more].concat(), &[3])?;
    }
    Ok(())
}

fn sender(trial: &Trial) -> Result<()> {
    let record = trial.ticket()?;
    trial.turn(&record, "true")?;
    let forged = Artifact::Ticket(TicketChange {
        ticket: record.clone(),
        date: jiff::Timestamp::now(),
        user: "boss".into(),
        fields: [("icomment".into(), "Forged".into())].into(),
    });
    let hub = Endpoint::File(trial.path("hub.fossil"));
    ocx2_fossil::push(&hub, &developer(trial)?, &[forged.to_bytes()?])?;
    let honest = trial.ok(&["post", &record, "Honest"])?["entry"].take();
    let answers = trial.turn(&record, "true")?["answers"].take();
    ensure(answers == json!([honest]), "an entry under another's name was taken as an input")
}

fn truth(trial: &Trial) -> Result<()> {
    let record = trial.ticket()?;
    trial.turn(&record, "true")?;
    let entry = trial.ok(&["post", &record, "Again"])?["entry"].take();
    files::remove(&trial.path("node/index"))?;
    files::remove(&trial.unit_folder(&record)?.0)?;
    let answers = trial.turn(&record, "true")?["answers"].take();
    ensure(answers == json!([entry]), format_args!("the next turn answered {answers}"))
}

fn kill(trial: &Trial) -> Result<()> {
    let (record, before) = (trial.ticket()?, trial.checkins()?);
    let line = format!("if [ -e begun ]; then rm begun; {FIX}; else touch begun; sleep 600; fi");
    let begun = trial.unit_folder(&record)?.tree().join("begun");
    let mut command = trial.command(&trial.staged, &turn_of(&record, &line));
    let mut first =
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    wait_until(LIMIT, || begun.exists() || !matches!(first.try_wait(), Ok(None)));
    first.kill().and_then(|()| first.wait())?;
    ensure(begun.exists(), "the turn never began")?;
    let session = trial.unit_folder(&record)?.session();
    wait_until(LIMIT, || !session.is_there());
    let outcome = trial.turn(&record, &line)?["outcome"].take();
    ensure(outcome == "committed", format_args!("the next turn ended {outcome}"))?;
    ensure(trial.checkins()? == before + 1, "it was not committed exactly once")
}

fn sessions(trial: &Trial) -> Result<()> {
    let record = trial.ticket()?;
    trial.ok(&["start", &record, "bot", "command", "--program", "echo Here"])?;
    trial.ok(&["wait", &record])?;
    let entry = trial.ok(&["post", &record, "Again"])?["entry"].take();
    let answers = trial.ok(&["wait", &record])?["report"]["answers"].take();
    ensure(answers == json!([entry]), "the session did not answer")?;
    // A wrapper would pass all else, and then be started again for ever by the node.
    let program = trial.unit_folder(&record)?.session().info().unwrap_or_default().program;
    trial.ok(&["stop", &record, "bot"])?;
    let is_itself = program == trial.staged.canonicalize()?;
    ensure(is_itself, format_args!("its session runs {}", program.display()))
}

fn rollback(trial: &Trial) -> Result<()> {
    let (record, mut last) = (trial.ticket()?, json!(null));
    let line = format!("{FIX}; echo more >> count");
    for build in [&trial.live, &trial.staged, &trial.live] {
        let report = trial.by(build, &turn_of(&record, &line), &[0])?;
        let goes_on = report["receipt"]["previous"] == last["entry"]
            && (last.is_null() || report["base"] == last["checkin"]);
        ensure(goes_on && report["outcome"] == "committed", "one lost the other's work")?;
        trial.by(build, &["post", &record, "More"], &[0])?;
        last = report;
    }
    for build in [&trial.live, &trial.staged] {
        trial.by(build, &["verify", &record], &[0])?;
    }
    Ok(())
}

fn default_logins(trial: &Trial) -> Result<()> {
    let stock = trial.path("stock.fossil");
    program::create_repository(&stock, "boss", "stock")?;
    trial.ok(&["init"])?;
    let (stock, hub) = (ocx2_fossil::Repository::open(&stock)?, trial.hub()?);
    for login in ["nobody", "anonymous", "reader", "developer"] {
        ensure(stock.login(login)? == hub.login(login)?, format_args!("`{login}` was changed"))?;
    }
    Ok(())
}
