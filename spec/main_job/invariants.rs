//! The ten invariants of `docs/architecture.md`, in their order.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ocx2::hub::push::Push;
use ocx2::secrets::keys::check_signature;
use ocx2_fossil::{Artifact, TicketChange};
use serde_json::{Value, json};

use super::{FIX, GATED, PARROT};
use crate::support::{World, eventually, kill, processes_with, run, text};

#[test]
fn i01_the_repository_is_the_truth() {
    let world = World::new();
    let record = world.ticket("Truth");
    world.start(&record, PARROT, &[]);
    let first = world.post(&record, "one");
    world.ok(&["wait", &record]);
    world.ok(&["down"]);
    let (before, second) = (world.reports(&record).len(), world.post(&record, "two"));

    fs::remove_dir_all(world.path("node/index")).unwrap();
    fs::remove_dir_all(world.place(&record, "bot").parent().unwrap()).unwrap();
    world.up();
    let reports = world.await_reports(&record, before + 1);
    world.ok(&["wait", &record]);
    let answered = |input: &str| {
        reports
            .iter()
            .filter(|it| it["answers"].as_array().unwrap().contains(&json!(input)))
            .count()
    };
    assert_eq!(
        (answered(&first), answered(&second), world.reports(&record).len()),
        (1, 1, before + 1)
    );
}

#[test]
fn i02_the_sender_is_who_the_hub_received_it_from() {
    let world = World::new();
    let (url, record) = (world.up(), world.ticket("Forgery"));
    world.login("mallory", "v");
    world.checkout(&url, "mallory");
    world.start(&record, "cat", &[]);
    world.await_reports(&record, 1);

    let fields =
        [("icomment".to_owned(), "I am the boss".to_owned()), ("login".into(), "boss".into())]
            .into();
    let forged = TicketChange {
        ticket: record.clone(),
        date: jiff::Timestamp::now(),
        user: "boss".into(),
        fields,
    };
    world.push_as("mallory", &Artifact::Ticket(forged));
    assert!(world.entries(&record).contains(&"I am the boss".to_owned()));
    let real = world.post(&record, "really me");
    let report = world.await_reports(&record, 2).remove(1);
    assert_eq!(report["answers"], json!([real]));
    assert!(!text(&report["text"]).contains("I am the boss"));

    assert_eq!(world.ok(&["standing", &record])["senders"], "verified");
    assert_eq!(world.ok(&["standing", &record, "-R", "mallory.fossil"])["senders"], "unverified");
}

#[test]
fn i03_a_node_runs_only_what_it_should() {
    let world = World::new();
    let record = world.ticket("Limits");
    world.turn(&record, "true", &[]);
    world.login("dev", "v");
    world.up();
    let run = world.ok(&["start", &record, "bot", "--program", FIX, "--dry-run"]);
    let refusal = |user: &str, change: &dyn Fn(&mut Value), count| {
        let mut run = run.clone();
        change(&mut run);
        world.comment_as(user, &record, &run.to_string());
        let report = world.await_reports(&record, count).pop().unwrap();
        assert_eq!(report["outcome"], "refused", "{report}");
        text(&report["text"])
    };
    assert!(refusal("dev", &|_| (), 2).contains("does not work for `dev`"));
    assert!(
        refusal("boss", &|run| run["sandbox"]["read_write"] = json!([world.path("home")]), 3)
            .contains("read_write")
    );
    assert!(
        refusal("boss", &|run| run["limits"]["gpu_seconds"] = json!(1), 4).contains("gpu_seconds")
    );

    world.login("stranger", "i");
    let other = world.ticket("Not in its care");
    world.comment_as("boss", &other, &run.to_string().replace("\"bot\"", "\"stranger\""));
    world.post(&record, "a later input, so that the dispatcher has looked");
    world.start(&record, "true", &[]);
    world.ok(&["wait", &record]);
    assert_eq!((world.reports(&other).len(), world.checkins().len()), (0, 2));
}

#[test]
fn i04_an_agent_never_holds_a_credential_of_the_hub() {
    let world = World::new();
    let record = world.ticket("Credentials");
    let line = format!(
        "env; cat; find /ocx2 /run/ocx2 /tmp ~ -type f ! -name ocx2 -exec cat {{}} +; ls {:?} {:?}; true",
        world.hub(),
        world.path("node")
    );
    let said = text(&world.turn(&record, &format!("({line}) 2>&1"), &[])["text"]);
    assert_eq!(said.matches("No such file").count(), 2, "{said}");
    assert!(
        world
            .sql("SELECT pw FROM user WHERE length(pw) = 40")
            .iter()
            .all(|secret| !said.contains(secret))
    );
    let shown = format!("sandbox.read_only=[{:?}]", world.hub());
    world
        .run(&["turn", &record, "bot", "--program", "true", "--set", &shown])
        .fails(3, "hub's file");
    world
        .run(&["turn", &record, "bot", "--program", FIX, "--set", "workspace.branch=trunk"])
        .fails(3, "main branch");
    world.run(&["turn", &record, "boss", "--program", FIX]).fails(3, "admin");

    let planted = "printf 'D 2030-01-01T00:00:00\\nJ status Closed\\nK %s\\nU boss\\n' RECORD > a; echo Z $(md5sum < a | cut -c-32) >> a";
    let report =
        world.turn(&record, &format!("{FIX}; {}", planted.replace("RECORD", &record)), &[]);
    assert_eq!((&report["outcome"], &report["checkin"]), (&json!("refused"), &Value::Null));
    assert_eq!(world.sql("SELECT status FROM ticket"), ["Open"]);
}

#[test]
fn i05_only_checked_bytes_are_committed() {
    let world = World::with(
        &[("answer.txt", "41\n"), (".gitignore", "*.local\n")],
        "grep -qx 42 answer.txt",
    );
    let record = world.ticket("Checked");
    let red = world.turn(&record, "echo 43 > answer.txt", &[]);
    assert_eq!((&red["outcome"], &red["files"]), (&json!("check-failed"), &json!(["answer.txt"])));
    assert_eq!(
        world.turn(&record, &format!("cat answer.txt >&2; {FIX}; exit 3"), &[])["outcome"],
        "failed"
    );
    let outside_the_snapshot = ["--check", "test -e x.local || test -e ~/x"];
    assert_eq!(
        world.turn(&record, "touch x.local ~/x", &outside_the_snapshot)["outcome"],
        "check-failed"
    );
    assert_eq!(
        world.turn(&record, "true", &["--set", "closing.check=null"])["outcome"],
        "unchecked"
    );
    assert_eq!(world.checkins().len(), 2);

    let late = "touch new
        (until [ -e ~/go ]; do sleep 0.02; done; echo late > answer.txt) >/dev/null 2>&1 &";
    let go = world.place(&record, "bot").join("home/go");
    world.arm("writing-check", &format!("touch {go:?}"));
    let green = world.turn(
        &record,
        late,
        &["--check", "sleep 0.6; grep -qx 42 answer.txt && echo mine > answer.txt"],
    );
    assert_eq!(world.cat(&text(&green["checkin"]), "answer.txt"), "42\n");
    let left = std::fs::read(world.place(&record, "bot").join("tree/answer.txt")).unwrap();
    assert!(go.exists() && left == b"42\n");
}

#[test]
fn i06_the_host_trusts_nothing_in_a_workspace() {
    let world = World::with(&[("answer.txt", "41\n"), ("docs/a.txt", "a\n")], "true");
    let (record, decoy) = (world.ticket("Links"), world.write("decoy/a.txt", "private"));
    let line = format!(
        "ln -s {decoy:?} leak; rm -r docs; ln -s {:?} docs; mkfifo pipe .gitignore",
        decoy.parent().unwrap()
    );
    let report = world.turn(&record, &line, &[]);
    assert_eq!(report["files"], json!(["docs", "docs/a.txt", "leak"]));
    assert_eq!(world.cat(&text(&report["checkin"]), "leak"), decoy.to_str().unwrap());
    assert_eq!(
        world.turn(&record, "rm docs; mkdir docs; echo b > docs/a.txt", &[])["outcome"],
        "committed"
    );
    assert_eq!(fs::read_to_string(decoy).unwrap(), "private");
}

#[test]
fn i07_a_write_counts_when_it_is_read_back() {
    let world = World::new();
    let record = world.ticket("Shunned");
    let shun = |content: &str| {
        world.sql(&format!(
            "INSERT INTO shun(uuid) VALUES('{}')",
            ocx2_fossil::hash(content.as_bytes())
        ))
    };
    shun("a log\n");
    world.run(&["turn", &record, "bot", "--program", "echo a log >&2"]).fails(3, "did not keep");
    shun("42\n");
    assert_eq!(world.turn(&record, FIX, &[])["outcome"], "refused");

    world.start(&record, &format!("echo 41 > answer.txt; {GATED}; echo Done"), &[]);
    let place = world.place(&record, "bot");
    eventually("the agent", || place.join("home/began").exists());
    world.fossil(&["user", "capabilities", "bot", "o"]);
    fs::write(place.join("home/go"), "").unwrap();
    eventually("the session's end", || world.unit(&record)["pid"].is_null());
    assert_eq!(world.reports(&record).len(), 2);
    world.fossil(&["user", "capabilities", "bot", "i"]);
    world.ok(&["restart", &record, "bot"]);
    assert_eq!(world.ok(&["wait", &record])["text"], "Done");
}

#[test]
fn i08_a_turn_survives_being_killed() {
    let world = World::new();
    let record = world.ticket("Killed");
    let marker = format!("sleep 1000.{}", std::process::id());
    let pid = world.start(&record, &format!("{FIX}; setsid {marker} & {GATED}"), &[])["pid"]
        .as_i64()
        .unwrap();
    let place = world.place(&record, "bot");
    eventually("the agent", || place.join("home/began").exists());
    kill(pid);
    eventually("the end of every process", || processes_with(&marker).is_empty());
    fs::write(place.join("home/go"), "").unwrap();

    // The hub is busy when the report is due, so the session is killed with it saved but unsent.
    world.ok(&["down"]);
    let busy = rusqlite::Connection::open(world.hub()).unwrap();
    busy.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut session = world.command(&["serve", &record, "bot"]).spawn().unwrap();
    eventually("the saved report", || place.join("outbox.json").exists());
    let saved = Push::load(&place.join("outbox.json")).unwrap().unwrap();
    session.kill().and_then(|()| session.wait()).unwrap();
    drop(busy);

    world.ok(&["restart", &record, "bot"]);
    world.ok(&["wait", &record]);
    let outcomes: Vec<_> =
        world.reports(&record).iter().map(|report| text(&report["outcome"])).collect();
    assert_eq!(
        (outcomes, world.checkins().len()),
        (vec!["interrupted".into(), "committed".into()], 3)
    );
    assert_eq!(world.unit(&record)["last"]["entry"], saved.last().unwrap());
}

#[test]
fn i08_nothing_relaunches_in_a_loop() {
    let world = World::new();
    let record = world.ticket("Poison");
    world.up();
    world.start(&record, GATED, &[]);
    let began = world.place(&record, "bot").join("home/began");
    for _ in 0..3 {
        eventually("the agent", || fs::remove_file(&began).is_ok());
        kill(world.unit(&record)["pid"].as_i64().unwrap());
    }
    let outcomes: Vec<_> =
        world.await_reports(&record, 3).iter().map(|report| text(&report["outcome"])).collect();
    assert_eq!(outcomes, ["interrupted", "interrupted", "failed"]);
    assert_eq!(world.unit(&record)["pending"], json!([]));
}

#[test]
fn i09_the_hook_only_hands_on() {
    let world = World::new();
    world.ok(&["hook"]);
    let line = ocx2_fossil::program::hooks(&world.hub()).unwrap().remove(0);
    // Whatever opens a pipe that nobody writes to would wait for ever.
    let pipe = world.place("", "").ancestors().nth(2).unwrap().join("dispatcher/wake");
    fs::create_dir_all(pipe.parent().unwrap()).unwrap();
    let dispatcher = ocx2_hook::Wake::listen(&pipe).unwrap();
    fs::rename(world.hub(), world.path("away")).unwrap();
    nix::unistd::mkfifo(&world.hub(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    run(
        world.program("timeout").args(["60", "sh", "-c", &line]),
        "hash text\n".repeat(50_000).as_bytes(),
    )
    .exits(0);
    assert!(dispatcher.wait(Some(std::time::Duration::ZERO)).unwrap());
    fs::remove_file(world.hub()).unwrap();

    drop(dispatcher);
    fs::write(world.path("node/policy.json"), "broken").unwrap();
    fs::set_permissions(world.path("away"), PermissionsExt::from_mode(0o0)).unwrap();
    run(world.program("sh").args(["-c", &line]), b"").exits(0);
}

#[test]
fn i10_default_logins_are_left_alone_and_capabilities_bound_every_tool() {
    let mut world = World::empty();
    world.fossil_in("", &["init", "hub.fossil", "--admin-user", "boss"]).exits(0);
    let logins =
        "SELECT login || ':' || cap FROM user WHERE login NOT IN ('bot', 'ocx2') ORDER BY login";
    let before = world.sql(logins);
    world.ok(&["init"]);
    world.env.insert("ANTHROPIC_API_KEY", "the-callers-own".into());
    let record = world.ticket("Rights");
    assert!(!text(&world.turn(&record, "env", &[])["text"]).contains("the-callers-own"));
    world.run(&["turn", &record, "bot", "claude"]).fails(4, "signin");
    assert_eq!(
        (world.sql(logins), world.sql("SELECT cap FROM user WHERE login = 'bot'")),
        (before, vec!["i".into()])
    );

    world.login("guest", "");
    world.fossil(&["user", "capabilities", "nobody", ""]);
    world.fossil(&["user", "capabilities", "anonymous", ""]);
    for tool in [
        &["standing", &record][..],
        &["post", &record, "hi"],
        &["stop", &record, "bot"],
        &["launch", "agent", "x"],
        &["units"],
        &["hook"],
    ] {
        world.run(&[tool, &["--user", "guest"]].concat()).fails(3, "`guest`");
    }
}

#[test]
fn receipts_are_signed_and_chained() {
    let world = World::new();
    let record = world.ticket("Receipts");
    let (first, second) =
        (world.turn(&record, "echo one", &[]), world.turn(&record, "echo two", &[]));
    assert_eq!(
        (&first["receipt"]["previous"], &second["receipt"]["previous"]),
        (&Value::Null, &first["entry"])
    );
    let mut report = world.reports(&record).remove(1);
    let said = text(&report.as_object_mut().unwrap().shift_remove("text").unwrap());
    assert_eq!(check_signature(&report, "receipt", &said), Ok(text(&report["receipt"]["key"])));
    assert!(check_signature(&report, "receipt", "three").is_err());
    report["outcome"] = "committed".into();
    assert!(check_signature(&report, "receipt", &said).is_err());
}
