use std::fs;

use serde_json::json;

use super::hosts::{Group, Host, PASSWORD, Served};
use crate::support::{CHECK, PROGRAM, World, eventually, run, text};

fn works_for_the_hub(served: &Served) -> Host {
    let (hub, host) = (&served.hub, served.host("far"));
    let line =
        "ocx2 context --json | grep -q Work && echo 42 > answer.txt && ocx2 report Tunnelled";
    let record = served.launch("far", line, &[]);
    let waited = hub.ok(&["wait", &record]);
    assert_eq!(waited["outcome"], "committed");
    assert!(text(&waited["text"]).starts_with("Tunnelled"), "{waited}");
    let report = &hub.reports(&record)[0];
    assert_eq!(report["node"], "far");
    assert_eq!(report["receipt"]["key"], host.ok(&["node"])["key"]);
    assert_eq!(hub.cat(&text(&report["checkin"]), "answer.txt"), "42\n");
    assert!(!hub.place(&record, "bot").exists(), "the hub's own node took the run");

    let entry = hub.post(&record, "Again");
    assert_eq!(hub.await_reports(&record, 2)[1]["answers"], json!([entry]));
    hub.ok(&["verify", &record]);
    host.ok(&["verify", &record]);
    host
}

/// Whether any of a host's processes holds a TCP socket that listens.
fn listens(host: &Host) -> bool {
    let table = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")));
    let table: String = table.into_iter().flatten().collect();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let listening: Vec<_> =
        rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9])).collect();
    assert!(!listening.is_empty() && !host.processes().is_empty());
    let folders =
        host.processes().into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
    let mut open = folders.flatten().flatten().flat_map(|fd| fd.path().read_link());
    open.any(|target| listening.contains(&target.display().to_string()))
}

#[test]
fn a_joined_node_does_the_main_job_with_no_port_and_no_secret_in_the_clear() {
    let served = Served::new();
    let host = works_for_the_hub(&served);
    assert!(!listens(&host));
    host.run(&["up", "--port", "0"]).fails(2, "opens no port");

    let secrets = served.hub.sql("SELECT pw FROM user WHERE login IN ('boss', 'bot', 'node-far')");
    let cookies = served.hub.sql("SELECT cookie FROM user WHERE login = 'node-far'");
    assert_eq!((secrets.len(), cookies.len()), (3, 1));
    for secret in secrets.iter().chain(&cookies).map(|it| &**it).chain([PASSWORD]) {
        let found = run(host.world.program("grep").args(["-rlF", "-D", "skip", secret, "."]), b"");
        assert_eq!(found.out, "", "holds {secret}");
    }
    host.run(&["post", &served.hub.ticket("Theirs"), "Hi"]).fails(3, "holds no secret of `boss`");
    host.run(&["settings", "passes=2"]).fails(3, "hub's own file");
    served.hub.ok(&["down"]);
    served.hub.assert_sound();
}

#[test]
fn it_does_the_same_over_https_with_the_newest_fossil() {
    let hub = World::empty().on_newest_fossil().init(&[("answer.txt", "41\n")], CHECK);
    let served = Served::over("https", hub);
    let mut wary = served.stranger("wary");
    wary.world.env.remove("SSL_CERT_FILE");
    wary.join(&["--user", "boss"]).fails(4, "certificate");
    works_for_the_hub(&served);
}

#[test]
fn the_hub_and_not_the_card_says_who_sent_a_run() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.host("far"));
    let record = hub.ticket("Forged");
    let start = ["start", &record, "bot", "command", "--program", "echo Ran", "--set", "node=far"];
    let message = format!("```json\n{}\n```", hub.ok(&[&start[..], &["--dry-run"]].concat()));
    hub.login("ann", "v");
    hub.checkout(&served.url, "ann");
    hub.fossil_in("ann", &["user", "new", "boss", "", "unknown"]).exits(0);
    let comment = ["ticket", "change", &record, "icomment", &message];
    hub.fossil_in("ann", &[&comment[..], &["--user-override", "boss"]].concat()).exits(0);
    hub.fossil_in("ann", &["sync"]).exits(0);
    hub.fossil_in("ann", &[&comment[..], &["--user", "ann"]].concat()).exits(0);
    hub.fossil_in("ann", &["sync"]).exits(0);
    let refusal = &hub.await_reports(&record, 1)[0];
    assert!(text(&refusal["text"]).contains("does not work for `ann`"), "{refusal}");
    assert_eq!(host.ok(&["standing", &record])["units"][0]["state"], "refused");
    assert_eq!((hub.messages(&record, "run").len(), hub.reports(&record).len()), (2, 1));
}

#[test]
fn it_joins_the_users_own_server_under_a_url_prefix() {
    let hub = World::new();
    hub.login("boss", "s");
    assert!(hub.ok(&["up", "--no-server"])["url"].is_null());
    let extensions = hub.place("", "").parent().unwrap().with_file_name("ext");
    let port = crate::support::free_address().port();
    let mut server = hub.program("fossil");
    server.args(["server", "--nojail", "--port", &format!("127.0.0.1:{port}"), "--extroot"]);
    let _server = Group::start(server.arg(extensions).arg(hub.path("")), port);

    let url = format!("http://127.0.0.1:{port}/hub/");
    let host = Host { world: World::empty(), name: "far".into(), url };
    host.join(&["--user", "boss", "--set", "name=far"]).exits(0);
    host.ok(&["up"]);
    let launch = ["launch", "agent", "Go", "--program", "true", "--set", "node=far", "--wait"];
    assert_eq!(hub.ok(&launch)["report"]["node"], "far");
}

#[test]
fn a_person_works_by_url_with_the_hubs_settings_and_templates() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.stranger("desk"));
    host.run(&["status"]).fails(4, "ocx2 node join");
    host.join(&["--user", "boss", "--login", "bot", "--remember"]).exits(0);
    hub.ok(&["settings", "check=grep -qx 43 answer.txt"]);
    let record = text(&host.ok(&["create", "--title", "From afar"])["record"]);
    let turn = host.ok(&["turn", &record, "bot", "command", "--program", "echo 43 > answer.txt"]);
    assert_eq!((&turn["outcome"], &turn["node"]), (&json!("committed"), &json!("desk")));
    assert_eq!(hub.reports(&record).len(), 1);

    hub.write("page", r#"{"x-extends": "agent", "limits": {"seconds": 77}}"#);
    hub.fossil(&["wiki", "create", "session/mine", "page", "--user", "boss"]);
    let dry = host.ok(&["launch", "mine", "Go", "--program", "true", "--dry-run"]);
    assert_eq!(dry["limits"]["seconds"], 77);
}

#[test]
fn an_agents_own_login_joins_without_an_admin_and_is_vouched_for_later() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.stranger("lent"));
    hub.login("bot", "i");
    host.join(&["--user", "bot", "--login", "other"]).fails(3, "not an admin");
    host.join(&["--user", "bot"]).exits(0);
    host.ok(&["up"]);
    let record = served.launch("lent", "echo Here", &[]);
    assert_eq!(hub.await_reports(&record, 1)[0]["text"], "Here");
    hub.run(&["verify", &record]).exits(1);
    hub.ok(&["key", "vouch", &text(&host.ok(&["node"])["key"]), "--node", "lent"]);
    hub.ok(&["verify", &record]);
    served.stranger("lent").join(&["--user", "bot"]).fails(3, "already has a node named");

    // A join that is refused takes nothing from a node that has joined.
    fs::remove_file(host.world.path("node/node.key")).unwrap();
    host.join(&["--user", "bot"]).fails(3, "already has a node named");
    assert_eq!(host.ok(&["node"])["hubs"][0]["login"], "bot");
}

#[test]
fn its_view_of_git_has_gits_name_for_the_main_branch() {
    let hub = World::with_git();
    hub.git("my project", &["branch", "-m", "master"]);
    let served = Served::over("http", hub.imported());
    let host = served.host("far");
    let record = served.launch("far", "git branch --show-current", &[]);
    assert_eq!(served.hub.await_reports(&record, 1)[0]["text"], "master");
    host.run(&["export"]).fails(2, "no git repository is named");
}

#[test]
fn status_shows_every_node_and_unit_and_what_each_node_enforces() {
    let served = Served::new();
    let (hub, host) = (&served.hub, served.host("far"));
    host.ok(&["node", "--set", "hosts=[]"]);
    let (far, near) = (served.launch("far", "true", &[]), hub.ticket("Near"));
    hub.turn(&near, "true", &[]);
    hub.await_reports(&far, 1);
    let own = hub.ok(&["node"])["name"].take();
    for status in [hub.ok(&["status"]), host.ok(&["status"])] {
        let [hubs, joined] = &status["nodes"].as_array().unwrap()[..] else { panic!("{status}") };
        assert_eq!(
            (&hubs["name"], &joined["name"], &joined["up"]),
            (&own, &json!("far"), &json!(true))
        );
        assert_eq!(joined["profile"]["ceiling"]["hosts"], json!([]));
        let enforces = joined["profile"]["enforces"].as_array().unwrap();
        assert!(enforces.contains(&json!("limits.memory_bytes")), "{joined}");
        let units = status["units"].as_array().unwrap();
        let node_of =
            |record: &str| &units.iter().find(|it| it["record"] == record).unwrap()["node"];
        assert_eq!((node_of(&far), node_of(&near)), (&json!(["far"]), &json!([own])));
    }

    let beyond = served.launch("far", "true", &["--set", "sandbox.network=host"]);
    let refusal = &hub.await_reports(&beyond, 1)[0];
    assert!(text(&refusal["text"]).contains("sandbox.network"), "{refusal}");
    let launch =
        ["launch", "agent", "Go", "--login", "eve", "--program", "true", "--set", "node=far"];
    hub.run(&launch).fails(3, "not in the care of far");

    // With a hub of its own as well, the host shows both.
    host.world.ok(&["init"]);
    host.world.turn(&host.world.ticket("Own"), "true", &[]);
    let all = run(host.world.program(PROGRAM).args(["status", "--json"]), b"").exits(0).json();
    let hubs: Vec<_> = all["hubs"].as_array().unwrap().iter().map(|it| text(&it["hub"])).collect();
    assert!(hubs.contains(&served.url) && hubs.contains(&host.world.hub().display().to_string()));
    assert_eq!(all["units"].as_array().unwrap().len(), 4, "{all}");
}

#[test]
fn a_join_that_cannot_work_says_why_and_one_that_did_can_be_undone() {
    let mut served = Served::new();
    let host = served.stranger("far");
    let join =
        |password: &[u8]| run(&mut host.command(&["node", "join", "--user", "boss"]), password);
    join(b"wrong\n").fails(3, "password");
    join(b"").fails(2, "no password");
    host.run(&["node", "join", "ftp://hub"]).fails(2, "URL");
    host.run(&["node", "join"]).fails(2, "--user");
    host.join(&["--user", "boss", "--login", "boss"]).fails(3, "admin");
    served.hub.login("reader-only", "r");
    host.join(&["--user", "reader-only"]).fails(3, "may not check in");
    served.cut();
    host.join(&["--user", "boss"]).fails(4, "cannot reach");
    served.mend();
    let own = ["node", "join", &served.url, "--user", "boss"];
    run(&mut served.hub.command(&own), PASSWORD.as_bytes()).fails(3, "hub's own file");
    assert_eq!(host.ok(&["node"])["hubs"], json!([]));

    assert_eq!(
        host.join(&["--user", "boss"]).exits(0).json()["hubs"][0]["logins"],
        json!(["agent"])
    );
    let unit = text(&host.ok(&["up", "--systemd"])["unit"]);
    host.ok(&["key", "rotate"]);
    let again = host.join(&["--user", "boss", "--login", "bot"]).exits(0).json();
    assert_eq!(again["hubs"][0]["logins"], json!(["agent", "bot"]));
    served.hub.await_reports(&served.launch("far", "true", &[]), 1);
    served.stranger("far").join(&["--user", "boss"]).fails(3, "already has a node named");
    host.run(&["node", "--set", "name=other"]).fails(3, "node leave");

    assert_eq!(host.ok(&["node", "leave"])["hubs"], json!([]));
    assert!(!fs::exists(unit).unwrap());
    eventually("its processes' end", || host.processes().is_empty());
    let vault = fs::read_to_string(host.world.path("node/vault/secrets.json")).unwrap();
    assert!(!vault.contains("hub."), "{vault}");
    assert_eq!(served.hub.ok(&["status"])["nodes"].as_array().unwrap().len(), 1);
    host.join(&["--user", "boss"]).exits(0);
}
