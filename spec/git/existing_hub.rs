use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::json;

use super::host::Host;
use crate::support::{CHECK, World, eventually, run, text};

/// A repository that has been in use, with its own users, skin, ticket schema, menu and hook.
fn in_use() -> World {
    let world = World::with_git();
    world.fossil_in("", &["init", "--admin-user", "boss", "hub.fossil"]).exits(0);
    world.login("ann", "v");
    world.fossil_commit("answer.txt", "41\n", &[]);
    world.fossil(&[
        "hook",
        "add",
        "--type",
        "after-receive",
        "--command",
        "true",
        "--sequence",
        "9",
    ]);
    let schema = "CREATE TABLE ticket(tkt_id INTEGER PRIMARY KEY, tkt_uuid TEXT UNIQUE, tkt_mtime DATE, \
        tkt_ctime DATE, title TEXT, status TEXT, customer TEXT); CREATE TABLE ticketchng(tkt_id INTEGER, \
        tkt_rid INTEGER, tkt_mtime DATE, login TEXT, mimetype TEXT, icomment TEXT);";
    for (name, value) in
        [("css", "body {color: teal}"), ("ticket-table", schema), ("mainmenu", "Ours /home * {}")]
    {
        world.fossil(&["sql", &format!("REPLACE INTO config VALUES('{name}', '{value}', now())")]);
    }
    world.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
    world
}

/// All that an admin has set. Fossil's own bookkeeping changes with each request.
fn state(world: &World) -> Vec<String> {
    let settings = "SELECT name || '=' || CAST(value AS TEXT) FROM config
        WHERE name NOT GLOB 'baseurl:*' AND name NOT GLOB 'hook-*' AND name != 'backoffice' ORDER BY name";
    let users = "SELECT login || ' ' || cap || ' ' || coalesce(pw, '') FROM user WHERE cap != '' ORDER BY login";
    let schema = "SELECT sql FROM sqlite_schema WHERE name GLOB 'ticket*'";
    [settings, users, schema, "PRAGMA journal_mode"]
        .iter()
        .flat_map(|query| world.sql(query))
        .collect()
}

#[test]
fn init_keeps_what_is_there_says_what_it_changed_and_can_be_undone() {
    let world = in_use();
    let before = state(&world);
    let made = world.ok(&["init", "--check", CHECK]);
    let (changed, after) = (made["changed"].to_string(), state(&world));
    for change in ["write-ahead log", "login `ocx2`", "check", "menu", "ocx2-keys"] {
        assert!(changed.contains(change), "{change} is not in {changed}");
    }
    let gone: Vec<_> = before.iter().filter(|line| !after.contains(line)).collect();
    assert_eq!(gone, ["mainmenu=Ours /home * {}", "delete"]);
    assert!(after.iter().any(|line| line.starts_with("mainmenu=") && line.contains("Ours /home")));
    assert_eq!(made["password"], json!(null));

    let artifacts = world.sql("SELECT uuid FROM blob");
    assert_eq!(world.ok(&["init", "--check", CHECK])["changed"], json!([]));
    assert_eq!((state(&world), world.sql("SELECT uuid FROM blob")), (after, artifacts));

    world.ok(&["hook"]);
    world.up();
    let passer_by = rusqlite::Connection::open(world.hub()).unwrap();
    passer_by.execute_batch("SELECT count(*) FROM blob").unwrap();
    std::thread::scope(|scope| {
        let undone = scope.spawn(|| world.ok(&["init", "--undo"]));
        let is_left = || world.sql("SELECT cap || pw FROM user WHERE login = 'ocx2'") == [""];
        crate::support::eventually("the undo's last step", is_left);
        std::thread::sleep(std::time::Duration::from_millis(300));
        drop(passer_by);
        assert_ne!(undone.join().unwrap()["changed"], json!([]));
    });
    let without_spaces = |lines: Vec<String>| lines.concat().replace(char::is_whitespace, "");
    assert_eq!(without_spaces(state(&world)), without_spaces(before));
    assert_eq!(world.ok(&["init", "--undo"])["changed"], json!([]));

    assert_eq!(world.ok(&["init", "--check", CHECK])["key"], made["key"]);
    let record = world.ticket("Fix");
    assert_eq!(world.turn(&record, "echo 42 > answer.txt", &[])["outcome"], "committed");
    assert_eq!(world.reports(&record).len(), 1);
}

#[test]
fn a_refused_init_changes_nothing() {
    let world = in_use();
    let before = state(&world);
    world.run(&["--user", "ann", "init"]).fails(3, "administer");
    world.run(&["init", "--from", super::history::PROJECT]).fails(3, "already holds a project");
    world.run(&["init", "--check", " "]).fails(2, "cannot fail");
    world.run(&["settings", r#"check=" ""#]).fails(2, "cannot fail");
    world.run(&["init", "--undo", "--check", "true"]).fails(2, "no other option");
    assert_eq!(state(&world), before);
}

/// Git, the pages and an agent all work at `url`, which the user's own server answers.
fn works_at(world: &World, url: &str, prefix: &str) {
    world.git("", &["clone", "-q", &format!("{url}/ext/git/hub.git"), "clone"]);
    assert_eq!(world.git("clone", &["show", "main:answer.txt"]), "41");
    let mut curl = world.program("curl");
    let page = run(curl.args(["-sSf", &format!("{url}/ext/ocx2/help")]), b"").exits(0).out;
    assert!(page.contains("standing"), "{page}");
    let home =
        run(world.program("curl").args(["-sSfL", &format!("{url}/timeline")]), b"").exits(0).out;
    assert!(home.contains("Ours") && home.contains(&format!("{prefix}/ext/ocx2/")), "{home}");

    world.ok(&["up", "--no-server"]);
    let record = world.ticket("Talk");
    world.start(&record, "grep -o 'from afar' | tail -n 1", &[]);
    world.await_reports(&record, 1);
    world.checkout(url, "ann");
    world.fossil_in("ann", &["ticket", "change", &record, "icomment", "from afar"]).exits(0);
    world.fossil_in("ann", &["sync"]).exits(0);
    assert_eq!(world.await_reports(&record, 2)[1]["text"], "from afar");
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn it_works_behind_the_users_own_fossil_server_under_a_prefix() {
    let world = in_use();
    let extroot = text(&world.ok(&["init"])["extroot"]);
    let address = crate::support::free_address().to_string();
    let mut server = world.program("fossil");
    server
        .args(["server", "--nojail", "--port", &address, "--extroot", &extroot])
        .arg(world.path(""));
    let _server = Server(server.stdout(Stdio::null()).spawn().unwrap());
    eventually("the server", || TcpStream::connect(&address).is_ok());
    works_at(&world, &format!("http://{address}/hub"), "/hub");
}

#[test]
fn it_works_behind_the_users_own_cgi_script() {
    let world = in_use();
    let extroot = text(&world.ok(&["init"])["extroot"]);
    let script = format!("repository: {}\nextroot: {extroot}\n", world.hub().display());
    let script = world.write("code.cgi", script).to_string_lossy().into_owned();
    let (command, env) = (vec!["fossil".into(), script], Vec::from_iter(world.env.clone()));
    let url = Host { command, prefix: "/cgi-bin/code", env, credentials: None }.start();
    works_at(&world, &url, "/cgi-bin/code");
}
