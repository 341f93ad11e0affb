//! Real builds, with this account's own toolchains.

use crate::support::{World, text};

#[test]
fn a_cargo_project_builds_with_a_read_only_toolchain_and_a_warm_cache() {
    let mut world = World::empty();
    let home = std::path::PathBuf::from(std::env::var_os("HOME").unwrap());
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
        world.env.insert(variable, std::env::var_os(variable).unwrap_or(home.join(folder).into()));
    }
    let files = [
        (
            "Cargo.toml",
            "[package]\nname = \"sum\"\nedition = \"2021\"\n[dependencies]\nslow = { path = \"slow\" }\n",
        ),
        ("slow/Cargo.toml", "[package]\nname = \"slow\"\nedition = \"2021\"\n"),
        ("slow/src/lib.rs", "pub const ONE: u8 = 1;\n"),
        ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(slow::ONE + 1, 3); }\n"),
    ];
    let world = world.init(&files, "cargo test --lib");
    let record = world.ticket("Make the failing test pass");
    let check_log = |report: &serde_json::Value| {
        let log = report["attachments"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "check.log")
            .unwrap();
        world.fossil(&["artifact", &text(&log["hash"])])
    };
    let red =
        world.turn(&record, "sed -i 's/, 3/, 4/' src/lib.rs; ! touch \"$RUSTUP_HOME/x\"", &[]);
    assert!(
        red["outcome"] == "check-failed" && check_log(&red).contains("Compiling slow"),
        "{red}"
    );
    let green = world.turn(&record, "sed -i 's/, 4/, 2/' src/lib.rs", &[]);
    assert!(
        green["outcome"] == "committed" && !check_log(&green).contains("Compiling slow"),
        "{green}"
    );
    assert!(!green["files"].to_string().contains("target"));
}

#[test]
fn an_npm_project_builds_with_its_modules_kept_between_turns() {
    let files = [
        (
            "package.json",
            r#"{"name": "sum", "scripts": {"test": "node test.js"}, "dependencies": {"one": "file:one"}}"#,
        ),
        ("one/package.json", r#"{"name": "one", "version": "1.0.0"}"#),
        ("one/index.js", "module.exports = 1\n"),
        ("test.js", "require('assert').equal(require('one') + 1, 3)\n"),
    ];
    let world = World::with(&files, "npm test");
    let record = world.ticket("Make the failing test pass");
    let green = world.turn(
        &record,
        "! npm test && sed -i 's/, 3/, 2/' test.js && touch node_modules/warm",
        &[],
    );
    assert_eq!(
        (&green["outcome"], &green["files"]),
        (&"committed".into(), &serde_json::json!(["test.js"])),
        "{green}"
    );
    assert_eq!(world.turn(&record, "test -e node_modules/warm", &[])["outcome"], "answered");
}
