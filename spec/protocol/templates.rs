use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{assert_has, run_of};
use crate::support::{World, text};

fn save_page(world: &World, name: &str, login: &str, content: &str) {
    world.write("page.md", content);
    let exists = world.fossil(&["wiki", "list", "--all"]).lines().any(|page| page == name);
    let action = if exists { "commit" } else { "create" };
    world.fossil(&["wiki", action, name, "page.md", "-M", "markdown", "--user", login]);
}

fn dry(world: &World, arguments: &[&str]) -> Value {
    world.ok(&[arguments, &["--dry-run"]].concat())
}

/// Answers one request, and gives its URL.
fn served(status: &'static str, body: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/greet.json", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
        let _ = write!(client, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    });
    url
}

#[test]
fn a_file_a_url_and_a_page_expand_to_the_same_full_run() {
    let world = World::new();
    let template =
        json!({"x-extends": "base", "process": {"command": ["echo", "$$who$$ $$login$$"]}});
    let page = format!("# Greets\n\n```JSON\n{template}\n```\n\nWords after it.\n");
    world.write("greet.json", format!("\u{feff}{template:#}\n\n").replace('\n', "\r\n"));
    save_page(&world, "greet", "boss", &page);
    let record = world.ticket("Greet");
    let from = |source: &str| {
        dry(&world, &["create", &record, "--from", source, "--value", "who=$$main$$"])
    };
    let run = from("greet.json");
    assert_eq!(run["process"]["command"][1], "$$main$$ agent");
    assert_eq!((&run["process"]["env"]["PATH"], run.get("x-extends")), (&json!("$$path$$"), None));
    assert_eq!(from("greet"), run);
    assert_eq!(from(&served("200 OK", page).replace("://", "://me:hidden@")), run);
    assert!(world.entries(&record).is_empty());

    world.run(&["create", "--from", "greet"]).fails(2, "needs the value `who`");
    world.ok(&["create", &record, "--from", "greet", "--value", "who=hello"]);
    assert_eq!(world.await_reports(&record, 1)[0]["text"], "hello agent");
}

#[test]
fn a_saved_message_keeps_its_words_however_it_was_saved() {
    let world = World::new();
    let saved = format!("Say this\n\n```JSON\n{:#}\n```\n\n\n", run_of("cat", json!({})));
    let saved = format!("\u{feff}{saved}").replace('\n', "\r\n");
    world.write("message.md", saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let record = text(&world.ok(&["create", "--from", "message.md"])["record"]);
    assert_eq!(world.await_reports(&record, 1)[0]["text"], "Say this");
    assert_eq!(world.sql("SELECT title FROM ticket"), ["Say this"]);
}

#[test]
fn a_page_overrides_a_built_in_template_only_as_far_as_its_last_writer_is_trusted() {
    let world = World::new();
    let launch = ["launch", "agent", "Work", "--program", "true", "--dry-run"];
    let page =
        |seconds: u32| json!({"x-extends": "agent", "limits": {"seconds": seconds}}).to_string();
    save_page(&world, "session/agent", "boss", &page(7));
    let run = world.ok(&launch);
    assert_eq!((&run["limits"]["seconds"], &run["closing"]["commit"]), (&json!(7), &json!(true)));

    world.login("ann", "vfk");
    save_page(&world, "session/agent", "ann", &page(8));
    save_page(&world, "mine", "boss", r#"{"x-extends": "agent"}"#);
    world.run(&launch).fails(3, "`session/agent` was last written by `ann`");
    world.run(&["create", "--from", "mine", "--program", "true"]).fails(3, "`ann`");
    assert!(world.ok(&["list", "templates"]).to_string().contains("Unusable: the wiki page"));

    save_page(&world, "session/agent", "boss", &page(9));
    assert_eq!(world.ok(&launch)["limits"]["seconds"], 9);
    save_page(&world, "session/agent", "boss", " ");
    assert_eq!(world.ok(&launch)["limits"]["seconds"], 3600);

    // The page says that it is the admin's, and the hub received it from another.
    world.checkout(&world.up(), "ann");
    world.write("ann/page.md", page(10));
    world.fossil_in("ann", &["user", "new", "boss", "", "any"]);
    world
        .fossil_in("ann", &["wiki", "commit", "session/agent", "page.md", "--user", "boss"])
        .exits(0);
    world.fossil_in("ann", &["push"]).exits(0);
    world.run(&launch).fails(3, "last written by `ann`");
    world.run(&[&launch[..], &["-R", "ann.fossil"]].concat()).fails(3, "a clone cannot tell");
}

#[test]
fn a_template_that_cannot_be_had_is_bad_input_and_posts_nothing() {
    let world = World::new();
    save_page(&world, "session/ping", "boss", r#"{"x-extends": "pong"}"#);
    save_page(&world, "session/pong", "boss", r#"{"x-extends": "ping"}"#);
    save_page(&world, "session/me", "boss", r#"{"x-extends": "me"}"#);
    let many = json!({"x-template": {"values": {"a": "x".repeat(100_000)}}, "x-many": "$$a$$".repeat(50_000)});
    let deep = format!("{{\"x-deep\": {}{}}}", "[".repeat(70), "]".repeat(70));
    for (name, content) in [
        ("broken", "Words\n\n```json\n{\"login\": \"bot\",\n  oops}\n```\n".into()),
        ("prose", "No block here".into()),
        ("typo", run_of("true", json!({"sandbox": {"netwrok": "none"}})).to_string()),
        ("report", r#"{"ocx": "report"}"#.into()),
        ("many", run_of("true", many).to_string()),
        ("large", run_of("true", json!({"x-pad": "x".repeat(1 << 20)})).to_string()),
        ("deep", deep),
    ] {
        world.write(&format!("{name}.json"), content);
    }
    let closed = crate::support::free_address();
    for (source, words) in [
        ("ping", "`x-extends`"),
        ("me", "extends itself"),
        ("absent.json", "no template, file or wiki page"),
        ("broken.json", "line 5, column 3"),
        ("prose.json", "no JSON object"),
        ("typo.json", "netwrok"),
        ("report.json", "`ocx`"),
        ("many.json", "the value `a`"),
        ("large.json", "1 MiB"),
        ("deep.json", "64 levels"),
        ("home", "cannot read"),
        ("notify", "--program"),
        (&format!("http://{closed}/run.json"), "--from"),
        (&served("404 Not Found", String::new()), "404"),
    ] {
        world.run(&["create", "--from", source]).fails(2, words);
    }
    world.run(&["create", "--title", "T", "--set", "limits.seconds=1"]).fails(2, "--from");
    assert!(world.sql("SELECT title FROM ticket").is_empty());
}

#[test]
fn escalate_and_handoff_are_written_out_from_runners_names() {
    let world = World::new();
    let launch = ["launch", "agent", "Work", "--program", "echo first"];
    let named =
        ["--escalate", "claude", "--handoff", "helper=codex", "--set", "escalate.process.env.A=b"];
    let run = dry(&world, &[&launch[..], &named].concat());
    let (next, helper) = (&run["escalate"]["process"], &run["handoff"]["helper"]["process"]);
    assert_eq!((&next["runner"], &next["env"]["A"]), (&json!("claude"), &json!("b")));
    assert_eq!((&helper["runner"], &helper["env"]["USER"]), (&json!("codex"), &json!("helper")));
    assert!(run["process"]["env"]["A"].is_null());
    world.run(&[&launch[..], &["--escalate", "nobody"]].concat()).fails(2, "`escalate`");

    let wrong = ["launch", "agent", "Work", "--program", "echo 40 > answer.txt", "--wait"];
    let right = r#"escalate={"program": "echo 42 > answer.txt"}"#;
    assert_eq!(world.ok(&[&wrong[..], &["--set", right]].concat())["outcome"], "committed");
}

#[test]
fn research_answers_and_cannot_change_the_tree() {
    let world = World::new();
    let line = "grep -c 'read but not change'; echo 42 > answer.txt; cat answer.txt";
    let launched = world.ok(&["launch", "research", "What is it?", "--program", line, "--wait"]);
    assert_eq!((&launched["outcome"], &launched["text"]), (&json!("answered"), &json!("1\n41")));
}

#[test]
fn notify_runs_once_for_each_thing_that_needs_a_person() {
    let world = World::new();
    let notifier =
        text(&world.ok(&["launch", "notify", "--program", "head -n 1; exit 1"])["record"]);
    world.up();
    for (title, line) in [("Red", "echo 40 > answer.txt"), ("Broken", "false")] {
        world.turn(&world.ticket(title), line, &[]);
    }
    world.await_reports(&notifier, 2);
    world.ok(&["down"]);
    world.up();
    world.run(&["wait", &notifier]);
    let reports = world.reports(&notifier);
    assert_eq!(reports.len(), 2);
    assert_has(&reports[0]["text"], "Red (");
    assert_has(&reports[1]["text"], "Broken (");
}

#[test]
fn built_in_templates_ask_for_nothing_that_a_node_may_lack() {
    let world = World::new();
    for name in ["agent", "research", "shell", "notify"] {
        let run = dry(&world, &["launch", name, "Work", "--program", "true", "--set", "node=far"]);
        for field in ["cpu_seconds", "memory_bytes", "processes", "disk_bytes"] {
            assert!(run["limits"][field].is_null(), "{name} sets {field}");
        }
        let asked: Vec<_> = run["sandbox"].as_object().unwrap().keys().collect();
        assert_eq!(asked, ["network", "read_only"], "{name}");
    }
}
