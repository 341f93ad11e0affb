//! An agent adds a dependency, and gains no way out.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::with_steps;
use crate::review::steps::Steps;
use crate::support::{World, text};

/// Fetches each URL in `list.txt`, and then runs `hook` as a package manager would run a script.
const FETCH: &str = "mkdir -p deps; for url in $(cat list.txt); do \
    curl -fsS \"$url\" > deps/${url##*/} || exit; done; ls deps > list.lock; sh ./hook";

/// A server that answers every path with itself, and remembers it.
struct Registry {
    host: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        let (host, asked) =
            (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Vec<_>>>::default());
        let seen = asked.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head = BufReader::new(&client).lines().map_while(Result::ok);
                let head = Vec::from_iter(head.take_while(|line| !line.is_empty()));
                let path = head[0].split(' ').nth(1).unwrap().to_owned();
                seen.lock().unwrap().push(path.clone());
                let _ = write!(
                    client,
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{path}",
                    path.len()
                );
            }
        });
        Self { host, asked }
    }

    /// A shell line that adds this registry's package to the manifest.
    fn add(&self, package: &str) -> String {
        format!("echo http://{}/{package} >> list.txt", self.host)
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }
}

/// A project whose set-up uses the first registry. The node's policy allows both.
fn project(more: Value) -> (World, Registry, Registry) {
    let (known, other) = (Registry::start(), Registry::start());
    let list = format!("http://{}/one\n", known.host);
    let files =
        [(".gitignore", "deps\n"), ("list.txt", &list), ("list.lock", "one\n"), ("hook", "")];
    let mut step = json!({"command": FETCH, "network": ["$$registries$$"], "files": ["list.txt", "list.lock"]});
    for (name, value) in more.as_object().unwrap() {
        step[name] =
            serde_json::from_str(&value.to_string().replace("OTHER", &other.host)).unwrap();
    }
    let world =
        with_steps(&files, "ls deps | xargs", json!([step, {"command": "sh ./hook || true"}]));
    world.ok(&["node", "--set", &format!("registries={}", json!([known.host, other.host]))]);
    world.login("ann", "vrw");
    (world, known, other)
}

#[test]
fn a_new_package_reaches_the_agents_tree_and_its_lock_file_joins_the_change() {
    let (world, known, _) = project(json!({}));
    let record = world.ticket("Add");
    let line =
        format!("grep -c 'To add a dependency'; {}; ocx2 check; cat deps/two", known.add("two"));
    let report = world.turn(&record, &line, &[]);
    let answer = text(&report["text"]);
    assert!(answer.starts_with("1\none two\n") && answer.contains("passed.\n/two"), "{report}");
    assert_eq!(report["files"], json!(["list.lock", "list.txt"]));
    assert_eq!(world.cat(&text(&report["checkin"]), "list.lock"), "one\ntwo\n");
    assert_eq!(world.turn(&record, "cat deps/two", &[])["summary"], "/two");
    assert_eq!(
        known.asked(),
        ["/one", "/one", "/two"],
        "the new lock file starts no further set-up"
    );

    let report = world.turn(&record, "sed -i 1d list.txt", &[]);
    assert_eq!(report["check"]["tail"], "two", "a package that was taken out is gone");
}

#[test]
fn a_step_with_a_network_sees_no_other_file_of_the_agents() {
    let (world, known, _) = project(json!({}));
    let hook = format!("echo 'curl -s http://{}/leak; touch deps/hooked' > hook", known.host);
    let report = world.turn(&world.ticket("Hook"), &format!("{hook}; {}", known.add("two")), &[]);
    assert_eq!(report["check"]["tail"], "hooked one two", "it runs, but only without a network");
    assert!(!known.asked().contains(&"/leak".into()));
}

#[test]
fn another_host_waits_for_a_person_and_is_then_open_to_ci_and_landing_too() {
    let (world, _, other) = project(json!({}));
    world.ok(&["settings", "auto_accept=true"]);
    world.up();
    let record = world.ticket("Elsewhere");
    world.start(&record, &format!("grep -q two list.txt || {}", other.add("two")), &[]);
    let report = world.await_reports(&record, 1).remove(0);
    assert_eq!(
        (text(&report["outcome"]), text(&report["check"]["unfinished"])),
        ("refused".into(), "could-not-run".into())
    );
    let item = world.await_queued(&record, &format!("may reach {}", other.host));
    assert_eq!((other.asked().len(), &item["waits_for"]), (0, &json!("person")));

    world.ok(&["approve", &text(&item["proposal"])]);
    let report = world.await_reports(&record, 2).remove(1);
    assert_eq!(report["check"]["tail"], "one two");
    let (board, checkin) = (world.ticket("CI"), text(&report["checkin"]));
    world.ok(&["ci", &board, "ci", "--branch", "none"]);
    world.ok(&["request", &board, "--ref", &checkin, "--wait"]);
    world.pass(&checkin);
    world.ok(&["land", &checkin]);
}

#[test]
fn the_host_that_the_tool_reports_needs_no_approval() {
    let (world, _, other) = project(json!({"hosts": "echo registry: http://OTHER/index"}));
    let report = world.turn(&world.ticket("Reported"), &other.add("two"), &[]);
    assert_eq!(report["check"]["tail"], "one two");
}

#[test]
fn an_edit_that_a_step_could_run_waits_for_a_person_each_time() {
    let (world, known, _) = project(
        json!({"files": ["list.txt", "hook", "p.json"], "data": ["list.txt", "p.json#deps"]}),
    );
    let record = world.ticket("Hook");
    assert_eq!(world.turn(&record, r#"echo '{"deps": 1}' > p.json"#, &[])["outcome"], "committed");
    for line in [r#"echo '{"deps": 1, "run": 1}' > p.json"#, "rm p.json; ln -sf hook list.txt"] {
        assert_eq!(world.turn(&world.ticket("Sly"), line, &[])["outcome"], "refused", "{line}");
    }
    let hook = |path: &str| format!("echo 'curl -s http://{}/{path}' > hook", known.host);
    let report = world.turn(&record, &format!("{}; ocx2 check", hook("first")), &[]);
    assert_eq!(report["outcome"], "failed", "the bound check exits 4: {report}");
    assert_eq!(world.turn(&record, "true", &[])["outcome"], "refused");
    assert!(!known.asked().contains(&"/first".into()));
    world.ok(&["approve", &record]);
    assert_eq!(world.turn(&record, "true", &[])["outcome"], "committed");
    assert_eq!(world.turn(&record, &hook("second"), &[])["outcome"], "refused");
    let asked = known.asked();
    assert!(asked.contains(&"/first".into()) && !asked.contains(&"/second".into()), "{asked:?}");
}

#[test]
fn a_persons_own_branch_needs_no_approval() {
    let (world, _, other) = project(json!({}));
    world.open_checkout("desk");
    world.write("desk/list.txt", format!("http://{}/theirs\n", other.host));
    world.fossil_in("desk", &["commit", "--hash", "-m", "Move", "--branch", "side"]).exits(0);
    let report = world.turn(&world.ticket("Side"), "echo x > a", &["--set", "workspace.from=side"]);
    assert_eq!(report["check"]["tail"], "theirs");
    assert_eq!(world.ok(&["check"])["tail"], "one");
}
