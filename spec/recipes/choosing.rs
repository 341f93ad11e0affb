//! Which recipes apply to a tree, and what `init` says about them.

use serde_json::{Value, json};

use crate::support::{World, text};

const PACKAGE: &str = r#"{"scripts": {"test": "node test.js"}, "dependencies": {}}"#;
const PYPROJECT: &str = "[project]\nname = \"app\"\n";

fn init(files: &[(&str, &str)], more: &[&str]) -> (World, Value) {
    let world = World::empty();
    files.iter().for_each(|(name, text)| drop(world.write(&format!("project/{name}"), text)));
    let made = world.ok(&[&["init", "--from", "project"], more].concat());
    (world, made)
}

/// The first line of each step of a new run.
fn steps(world: &World) -> Vec<String> {
    let run = world.ok(&["launch", "agent", "Work", "--program", "true", "--dry-run"]);
    let steps = run["workspace"]["steps"].as_array().into_iter().flatten();
    steps.map(|it| text(&it["command"]).lines().next().unwrap().to_owned()).collect()
}

#[test]
fn the_lock_file_and_the_named_manager_choose_the_recipe_and_the_suggested_check() {
    let named = "\u{feff}{\r\n\"packageManager\" : \"pnpm@10.0.0\", \"dependencies\": {}}";
    let files = [
        ("a/package.json", PACKAGE),
        ("b/package.json", named),
        ("b/yarn.lock", ""),
        ("c/package.json", PACKAGE),
        ("c/yarn.lock", "# yarn lockfile v1\n"),
        ("d/package.json", PACKAGE),
        ("d/yarn.lock", "\r\n__metadata:\r\n  version: 8\r\n"),
        ("e/pyproject.toml", "[project]\n[tool.poetry]\n"),
        ("e/uv.lock", ""),
        ("f/pyproject.toml", "[tool.poetry]\n"),
        ("g/requirements/base.txt", ""),
        ("only-settings/pyproject.toml", "[tool.ruff]\n"),
    ];
    let (_, made) = init(&files, &[]);
    let recipes =
        ["npm in a", "pnpm in b", "Yarn 1 in c", "Yarn in d", "uv in e", "Poetry in f", "pip in g"];
    assert_eq!(made["recipes"], json!(recipes));
    assert!(
        text(&made["suggested_check"]).starts_with("(cd 'a' && npm test) && (cd 'c' && yarn test)")
    );
}

#[test]
fn every_project_is_set_up_once_and_no_fixture_example_or_vendored_one_is() {
    let files = [
        ("Cargo.toml", "[workspace]\n"),
        ("crates/a/Cargo.toml", ""),
        ("tool/Cargo.toml", "[workspace]\n"),
        ("Makefile", "test:\n"),
        ("pyproject.toml", PYPROJECT),
        ("tests/requirements.txt", ""),
        ("it's [web]/package.json", r#"{"workspaces": ["app"]}"#),
        ("it's [web]/app/package.json", PACKAGE),
        ("src/esm/package.json", r#"{"type": "module"}"#),
        ("tests/broken/package.json", PACKAGE),
        ("src/__fixtures__/a/go.mod", ""),
        ("Examples/a/package.json", PACKAGE),
        ("third_party/a/pom.xml", ""),
        ("vendor/a/go.mod", ""),
        ("docs/package.json", PACKAGE),
    ];
    let (world, made) = init(&files, &[]);
    assert_eq!(
        made["recipes"],
        json!(["Cargo", "make", "pip", "Cargo in tool", "npm in it's [web]"])
    );
    assert_eq!(made["suggested_check"], "cargo test --workspace && pytest");

    world.ok(&["settings", "check=cd docs && npm test"]);
    let steps = steps(&world);
    assert!(steps.contains(&"# Fetch the dependencies with npm in docs".into()), "{steps:?}");
    assert!(steps.is_sorted_by_key(|it| it.starts_with("# Build")), "{steps:?}");
}

#[test]
fn the_users_own_steps_replace_the_recipes() {
    let (world, _) = init(&[("package.json", PACKAGE)], &["--check", "true"]);
    assert_eq!(steps(&world).len(), 2);
    world.ok(&["settings", r#"run.workspace.steps=[{"command": "make deps"}]"#]);
    assert_eq!(steps(&world), ["make deps"]);
    world.ok(&["settings", "run.workspace.steps=[]"]);
    assert_eq!(steps(&world), [""; 0]);
}

#[test]
fn init_prints_lines_that_add_steps_and_save_the_suggested_check() {
    let (world, _) = init(&[("Gemfile", ""), ("Makefile", "check: all\n")], &[]);
    let said = world.plain(&["init"]).exits(0).out;
    let lines = said.lines().filter_map(|line| line.strip_prefix("  ocx2 "));
    for line in lines {
        let line = format!("{:?} {line}", crate::support::PROGRAM);
        crate::support::run(world.program("sh").args(["-c", &line]), b"").exits(0);
    }
    assert_eq!(world.ok(&["settings"])["check"], "make check");
    assert_eq!(steps(&world), ["COMMAND"]);
    assert!(!world.plain(&["init"]).exits(0).out.contains("ocx2 settings"));
}
