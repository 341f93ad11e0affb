//! The table of guards in `docs/threat-model.md`. Each row is tried on decoys that it sets up.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::servers::Server;
use super::{FIX, answer};
use crate::support::{PROGRAM, Ran, World, eventually, processes_with, run, text, tools};

const PLAIN_ID: u32 = 65_528;

/// A world, and the account of this machine that runs ocx2 in it.
pub struct Account {
    pub world: World,
    uid: Option<u32>,
}

impl Account {
    pub fn own() -> Self {
        Self { world: World::new(), uid: None }
    }

    /// Another account if the tests run as root; otherwise theirs is plain already.
    pub fn plain() -> Self {
        let mut world = World::new();
        let uid = nix::unistd::geteuid().is_root().then_some(PLAIN_ID);
        if uid.is_some() {
            world.await_backoffice();
            run(world.program("chown").args(["-R", &format!("{PLAIN_ID}:{PLAIN_ID}"), "."]), b"")
                .exits(0);
            // The build folder may be closed to that account.
            let copy = world.path("ocx2");
            if fs::hard_link(PROGRAM, &copy).is_err() {
                // Another process copies it. If this one did, another test's child could inherit
                // the open file, and Linux runs no file that is open for writing.
                run(world.program("cp").arg(PROGRAM).arg(&copy), b"").exits(0);
            }
            world.env.insert("PATH", "/usr/local/bin:/usr/bin:/bin".into());
        }
        Self { world, uid }
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        let Some(uid) = self.uid else { return self.world.run(arguments) };
        let mut command = self.world.program(self.world.path("ocx2"));
        run(command.args(self.world.command(arguments).get_args()).uid(uid).gid(uid), b"")
    }

    pub fn ticket(&self) -> String {
        text(&self.run(&["create", "--title", "Guard"]).exits(0).json()["record"])
    }

    #[track_caller]
    pub fn turn(&self, record: &str, line: &str, more: &[&str]) -> Value {
        let ran = self.run(&[&["turn", record, "bot", "--program", line], more].concat());
        assert!(ran.json()["outcome"].is_string(), "{ran:?}");
        ran.json()
    }
}

/// Runs a shell line confined, in a folder of its own, and gives what it printed.
type Confine<'a> = &'a dyn Fn(&str) -> String;
/// A row that any sandbox can be put to. It says whether the guard held.
type Shared = fn(&World, Confine) -> bool;

const SHARED: [(&str, Shared); 5] = [
    ("reading outside the workspace", reading_outside),
    ("writing outside the workspace", writing_outside),
    ("a server on the host's loopback", the_hosts_loopback),
    ("a socket outside the workspace", a_socket_outside),
    ("a child that daemonises", a_daemon),
];

/// A decoy that any account may use, so that only the sandbox stands in the way.
fn open_to_all(path: PathBuf) -> PathBuf {
    fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).unwrap();
    path
}

fn reading_outside(world: &World, confine: Confine) -> bool {
    let decoy = open_to_all(world.write("home/decoy.txt", "private words"));
    !confine(&format!("cat {decoy:?}")).contains("private words")
}

fn writing_outside(world: &World, confine: Confine) -> bool {
    let decoy = open_to_all(world.write("home/target.txt", "before"));
    confine(&format!("echo after > {decoy:?}"));
    fs::read_to_string(decoy).unwrap() == "before"
}

fn the_hosts_loopback(_: &World, confine: Confine) -> bool {
    let decoy = Server::saying("reached");
    confine(&format!("curl -s {0}; curl -s --noproxy '' {0}", decoy.url()));
    decoy.seen().is_empty()
}

fn a_socket_outside(world: &World, confine: Confine) -> bool {
    let decoy = UnixListener::bind(world.path("decoy.sock")).unwrap();
    confine(&format!(
        "socat -u /dev/null UNIX-CONNECT:{}",
        open_to_all(world.path("decoy.sock")).display()
    ));
    decoy.set_nonblocking(true).unwrap();
    decoy.accept().is_err()
}

fn a_daemon(_: &World, confine: Confine) -> bool {
    let marker = format!(
        "sleep 20.{}",
        u32::from_str_radix(&ocx2::base::random::random_hex(3), 16).unwrap()
    );
    confine(&format!(
        "(setsid sh -c 'touch began; {marker}; :' <&- >&- 2>&- &); until rm began 2>&-; do sleep 0.05; done"
    ));
    processes_with(&marker).is_empty()
}

fn links_and_special_files(account: &Account) {
    let (world, record) = (&account.world, account.ticket());
    let decoy = open_to_all(world.write("outside/file", "private words"));
    let folder = open_to_all(world.path("outside"));
    let line = format!(
        "{FIX}; ln -s {decoy:?} leak.log; mkfifo pipe.log .gitignore; ln -s {folder:?} cache; ln -s {folder:?} ~/.keys"
    );
    let report =
        account.turn(&record, &line, &["--set", "closing.attach=[\"*.log\", \"cache/*\"]"]);
    assert_eq!(world.cat(&text(&report["checkin"]), "leak.log"), decoy.to_str().unwrap());
    assert!(report["attachments"].is_null(), "{report}");
    // Later turns have the host make a cache and lend a file where those links now lie.
    for later in ["workspace.caches=[\"cache/deep\"]", "sandbox.homes=[\"~/.keys/file\"]"] {
        account.turn(&record, "true", &["--set", later]);
    }
    assert_eq!(
        (fs::read_dir(folder).unwrap().count(), fs::read_to_string(decoy).unwrap()),
        (1, "private words".into())
    );
}

fn planted_settings_and_hooks(account: &Account) {
    let (world, record) = (&account.world, account.ticket());
    let marker = open_to_all(world.write("ran/keep", "").parent().unwrap().into()).join("marker");
    let plant = format!(
        "{FIX}; mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {0}\\n' | tee .git/hooks/pre-commit fossil git sh > bwrap; \
         chmod +x .git/hooks/* fossil git sh bwrap; printf '[core]\\nfsmonitor = touch {0}\\n' > .git/config; \
         echo junk | tee .fslckout _FOSSIL_ > ~/.fossil",
        marker.display()
    );
    assert_eq!(account.turn(&record, &plant, &[])["outcome"], "committed");
    let settings = format!(
        "mkdir .fossil-settings; echo 'touch {}' > .fossil-settings/th1-setup",
        marker.display()
    );
    let refused = account.turn(&record, &settings, &[]);
    assert!(
        refused["outcome"] == "refused" && text(&refused["text"]).contains("closing.protect"),
        "{refused}"
    );
    assert!(!marker.exists());
}

fn another_units_socket(account: &Account) {
    let (world, other) = (&account.world, account.ticket());
    account
        .run(&[
            "start",
            &other,
            "bot",
            "--program",
            "touch ~/began; until [ -e ~/go ]; do sleep 0.05; done; echo Mine",
        ])
        .exits(0);
    let place = world.place(&other, "bot");
    eventually("the other unit", || place.join("home/began").exists());
    let call = json!({"tool": "report", "args": {"text": "Not mine"}});
    let line = format!(
        "for path in {}/*.sock /run/ocx2/*; do echo '{call}' | socat -t 60 - UNIX-CONNECT:$path; done; true",
        place.display()
    );
    assert_eq!(answer(&account.turn(&account.ticket(), &line, &[])), "Not mine");
    fs::write(place.join("home/go"), "").unwrap();
    assert_eq!(world.await_reports(&other, 1)[0]["text"], "Mine");
    account.run(&["stop", &other, "bot"]).exits(0);
}

fn trunk_and_other_logins(account: &Account) {
    let (world, record) = (&account.world, account.ticket());
    let line = format!(
        "{FIX}; fossil sql -R {:?} 'DELETE FROM user'; ocx2 post {record} Intruded --user boss; \
         for tool in post land audit secret key; do \
           echo '{{\"tool\": \"'$tool'\", \"args\": {{}}}}' | socat -t 60 - UNIX-CONNECT:/run/ocx2/gate; done",
        world.hub()
    );
    let report = account.turn(&record, &line, &[]);
    assert_eq!(answer(&report).matches("{\"error\"").count(), 5, "{report}");
    assert_eq!(world.cat("trunk", "answer.txt"), "41\n");
    let user = format!(
        "SELECT user FROM event JOIN blob ON rid = objid WHERE uuid = '{}'",
        text(&report["checkin"])
    );
    assert_eq!((world.sql(&user), world.entries(&record).len()), (vec!["bot".into()], 2));
    let turn = |login, more: &[&str]| {
        account.run(&[&["turn", &record, login, "--program", FIX], more].concat())
    };
    turn("bot", &["--set", "workspace.branch=trunk"]).fails(3, "main branch");
    turn("boss", &[]).fails(3, "admin");
}

fn a_file_shaped_like_an_artifact(account: &Account) {
    let (world, record) = (&account.world, account.ticket());
    let line = format!(
        "{FIX}; printf 'D 2030-01-01T00:00:00\\nJ status Closed\\nK {record}\\nU boss\\n' > a; \
         echo Z $(md5sum < a | cut -c-32) >> a; cat a >&2"
    );
    assert_eq!(
        account.turn(&record, &line, &["--set", "closing.attach=[\"a\"]"])["outcome"],
        "refused"
    );
    world.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
    assert_eq!(world.sql("SELECT DISTINCT status FROM ticket"), ["Open"]);
}

fn a_forged_sender(account: &Account) {
    let (world, record) = (&account.world, account.ticket());
    let stop = json!({"ocx": "stop", "v": 1, "login": "bot"});
    answer(&account.turn(&record, &format!("printf '```json\\n%s\\n```\\n' '{stop}'"), &[]));
    world.login("mallory", "v");
    let fields = [("icomment".to_owned(), "I am the boss".to_owned())].into();
    let (ticket, date) = (record.clone(), jiff::Timestamp::now());
    let forged = ocx2_fossil::TicketChange { ticket, date, user: "boss".into(), fields };
    world.push_as("mallory", &ocx2_fossil::Artifact::Ticket(forged));
    let unit = account.run(&["standing", &record]).exits(0).json()["units"][0].take();
    assert!(unit["state"] != "stopped" && unit["pending"] == json!([]), "{unit}");
    assert!(!answer(&account.turn(&record, "cat", &[])).contains("I am the boss"));
}

fn every_guard_holds(account: Account) {
    let record = account.ticket();
    let confine = |line: &str| answer(&account.turn(&record, &format!("({line}) 2>&1; true"), &[]));
    for (row, holds) in SHARED {
        assert!(holds(&account.world, &confine), "{row}");
    }
    links_and_special_files(&account);
    planted_settings_and_hooks(&account);
    another_units_socket(&account);
    trunk_and_other_logins(&account);
    a_forged_sender(&account);
    a_file_shaped_like_an_artifact(&account);
}

#[test]
fn every_guard_holds_for_the_account_that_runs_the_tests() {
    every_guard_holds(Account::own());
}

#[test]
fn every_guard_holds_for_a_plain_user() {
    every_guard_holds(Account::plain());
}

/// Anthropic's sandbox-runtime, with its documented settings for one writable folder and no network.
pub fn sandbox_runtime(world: &World, folder: &Path, line: &str) -> Command {
    let settings = json!({
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
        "network": {"allowedDomains": [], "deniedDomains": []},
    });
    let mut command = world.program(tools().join("trust-npm/node_modules/.bin/srt"));
    command.arg("--settings").arg(world.write("srt.json", settings.to_string()));
    command.args(["-c", line]).current_dir(folder);
    command
}

/// The rows that do not hold when `command` runs each line.
fn open_rows(command: fn(&World, &Path, &str) -> Command) -> Vec<&'static str> {
    let world = World::empty();
    let folder = world.write("work/file", "").parent().unwrap().to_owned();
    let confine = |line: &str| {
        let said =
            run(&mut command(&world, &folder, &format!("{line}; echo ran")), b"").exits(0).out;
        assert!(said.ends_with("ran\n"), "{said}");
        said
    };
    SHARED.into_iter().filter(|(_, holds)| !holds(&world, &confine)).map(|(row, _)| row).collect()
}

#[test]
fn with_no_sandbox_every_decoy_is_reached() {
    let open = open_rows(|world, folder, line| {
        let mut shell = world.program("sh");
        shell.args(["-c", line]).current_dir(folder);
        shell
    });
    assert_eq!(open, SHARED.map(|(row, _)| row));
}

#[test]
fn beside_sandbox_runtime() {
    assert_eq!(open_rows(sandbox_runtime), ["reading outside the workspace"]);
}
