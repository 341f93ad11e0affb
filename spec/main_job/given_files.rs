//! Fossil's manifest files and the node's own files are in the tree, and never in a change.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::FIX;
use crate::support::{World, run, text};

const TOKEN: &str = "decoy-4f9a1c77e2b0";

fn land(world: &World, report: &serde_json::Value) {
    assert_eq!(report["outcome"], "committed", "{}", report["text"]);
    world.ok(&["audit", &text(&report["checkin"]), "pass", "Right"]);
    world.ok(&["land", &text(&report["checkin"])]);
}

#[test]
fn manifest_files_are_those_of_a_fossil_checkout_by_either_form_of_the_setting() {
    let versioned = [("answer.txt", "41\n"), (".fossil-settings/manifest", "rut\r\n")];
    for (files, count) in [(&versioned[..], 3), (&versioned[..1], 2)] {
        let world = World::with(files, "test -s manifest && test -s manifest.uuid");
        world.fossil(&["settings", "manifest", "on"]);
        world.fossil(&["tag", "add", "v1", "trunk"]);
        world.fossil_in("", &["open", "hub.fossil", "--workdir", "opened"]).exits(0);
        let sums = "sha1sum manifest*";
        let opened = run(world.program("sh").args(["-c", &format!("cd opened; {sums}")]), b"").out;
        assert_eq!(opened.lines().count(), count);

        let record = world.ticket("Stamp");
        let report = world.turn(&record, &format!("{FIX}; {sums}"), &[]);
        assert!(text(&report["text"]).starts_with(&opened), "{}\n{opened}", report["text"]);
        assert_eq!(report["files"], json!(["answer.txt"]));
        if count == 3 {
            land(&world, &report);
        } else {
            world.fossil(&["settings", "manifest", "off"]);
            assert_eq!(world.turn(&record, "test ! -e manifest", &[])["outcome"], "answered");
        }
    }
}

#[test]
fn a_listed_file_comes_from_the_node_and_nothing_of_it_enters_the_hub() {
    let files = [("answer.txt", "41\n"), (".env.example", "SHARED_KEY=public-12345678\n")];
    let world = World::with(&files, ". ./.env && echo $API_TOKEN && test $PORT = 5433");
    let content = format!("PORT=5433\nAPI_TOKEN='{TOKEN}'\nSHARED_KEY=public-12345678\n");
    let source = world.write("project/.env", &content);
    std::fs::set_permissions(&source, PermissionsExt::from_mode(0o600)).unwrap();
    let list = |paths: &str| {
        let mut command =
            world.command(&["settings", &format!("run.workspace.node_files={paths}")]);
        run(command.current_dir(world.path("project")), b"")
    };
    list(".missing").fails(2, ".missing");
    list("answer.txt").fails(2, "a file of its own");
    list(".env").exits(0);

    let copying = world.turn(&world.ticket("Copy"), "cat .env; grep API .env > notes", &[]);
    assert_eq!(copying["outcome"], "refused", "{}", copying["text"]);
    world.ok(&["terminate", &text(&copying["record"]), "bot"]);
    let line = format!("{FIX}; echo '# more' >> .env.example; ! echo x >> .env");
    let report = world.turn(&world.ticket("Use"), &line, &["--set", r#"closing.attach=[".e*v"]"#]);
    assert_eq!(report["files"], json!([".env.example", "answer.txt"]));
    land(&world, &report);
    let holding = format!("SELECT uuid FROM blob WHERE instr(content(uuid), '{TOKEN}')");
    assert_eq!(world.fossil(&["sql", &holding]).trim(), "");

    std::fs::remove_file(source).unwrap();
    let report = world.turn(&world.ticket("Gone"), "echo started", &[]);
    assert!(text(&report["text"]).starts_with("`workspace.node_files` takes `.env`"), "{report}");
    let key = json!({"key": world.path("node/policy.json")});
    let taking = ["--program", "true", "--set", &format!("workspace.node_files={key}")];
    world.run(&[&["launch", "agent", "Go"], &taking[..]].concat()).fails(3, "the node's keys");
}
