//! Programs from the user's home run in the sandbox, and nothing else of that home is seen.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{FIX, answer, set};
use crate::support::{World, run, text};

const SUCCEEDS: &str = "#!/bin/sh\nexit 0\n";

fn script(world: &World, name: &str, text: &str) {
    std::fs::set_permissions(world.write(name, text), PermissionsExt::from_mode(0o755)).unwrap();
}

/// A user whose PATH has these folders of their home, and then only the system's.
fn user_with(folders: &[&str]) -> World {
    let mut world = World::empty();
    let own = folders.iter().map(|folder| world.path("home").join(folder));
    let system = ["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into);
    world.env.insert("PATH", std::env::join_paths(own.chain(system)).unwrap());
    world
}

fn shell(world: &World, line: &str) {
    run(world.program("sh").args(["-ec", line]), b"").exits(0);
}

#[test]
fn tools_named_by_the_projects_scripts_run_and_their_neighbours_stay_unseen() {
    let world = user_with(&[".local/bin", ".npm-global/bin"]);
    // A virtual environment, as pipx and uv make them, and a real global npm package.
    shell(&world, "/usr/bin/python3 -m venv --without-pip home/.local/pipx/linter");
    let python = world.path("home/.local/pipx/linter/bin/python");
    let linter =
        format!("#!{}\nimport sys; assert sys.prefix.endswith('linter')\n", python.display());
    script(&world, "home/.local/pipx/linter/bin/linter", &linter);
    world.write("home/.local/pipx/linter/pip.conf", "decoy-token");
    world.write(
        "package/package.json",
        r#"{"name": "@own/tester", "version": "1.0.0", "bin": {"tester": "bin.js"}}"#,
    );
    world.write("package/bin.js", "#!/usr/bin/env node\nrequire('./package.json')\n");
    shell(&world, "npm install -g --offline --install-links --prefix home/.npm-global ./package");
    world.write("home/.npm-global/etc/npmrc", "decoy-token");
    world.write("home/.npm-global/lib/node_modules/@own/tester/.npmrc", "decoy-token");
    // A wrapper that starts a program from a prefix of its own.
    script(&world, "home/opt/kit/bin/real", "#!/bin/sh\ncat \"${0%/*}/../share/data\"\n");
    world.write("home/opt/kit/share/data", "");
    world.write("home/opt/kit/notes", "decoy-token");
    let wrapper =
        format!("#!/bin/sh\nexec {} \"$@\"\n", world.path("home/opt/kit/bin/real").display());
    script(&world, "home/.local/bin/wrapped", &wrapper);
    symlink("../pipx/linter/bin/linter", world.path("home/.local/bin/linter")).unwrap();
    script(&world, "home/.local/bin/deploy", "#!/bin/sh\n# decoy-token\n");

    let makefile =
        "LINTER ?= linter\nrelease:\n\tdeploy\ntest: lint\n\t@npm test\nlint:\n\t$(LINTER) .\n";
    let files = [
        ("Makefile", makefile),
        (
            "package.json",
            r#"{"scripts": {"test": "tester && sh ci/more.sh", "publish": "deploy"}}"#,
        ),
        ("ci/more.sh", "echo deploy\ntimeout 9 wrapped\n"),
    ];
    let world = world.init(&files, "make test");
    let (record, home) = (world.ticket("Tools"), world.path("home"));
    let look = format!(
        "{FIX}; grep -rl decoy-token {0}; ! touch {0}/.local/bin/wrapped 2>&-",
        home.display()
    );
    let report = world.turn(&record, &look, &set(&["workspace.steps=[]"]));
    assert_eq!(report["outcome"], "committed", "{report:#}");
    assert!(!answer(&report).contains("/home/"), "{report:#}");

    let run = world.ok(&[
        "launch",
        "agent",
        "x",
        "--program",
        "true",
        "--set",
        "workspace.steps=[]",
        "--dry-run",
    ]);
    let shown = run["sandbox"]["read_only"].to_string();
    assert!(
        ["linter", "tester", "wrapped"]
            .iter()
            .all(|it| shown.contains(&format!("$$install.{it}$$"))),
        "{shown}"
    );

    world.ok(&["node", "--set", "programs=[]"]);
    let asked = r#"sandbox.read_only=["$$install.deploy$$"]"#;
    world
        .run(&["turn", &record, "bot", "--program", "true", "--set", asked])
        .fails(3, "`programs`");
}

#[test]
fn a_shim_leads_to_the_users_version_and_an_environments_settings_are_covered() {
    let world = user_with(&[".local/share/mise/shims", "conda/bin"]);
    let real = "home/.local/share/mise/installs/kit/2/bin/kit";
    script(&world, real, SUCCEEDS);
    // This stands for the manager, which fails in a sandbox, where the user's choice is unknown.
    let manager =
        format!("#!/bin/sh\ntest \"$*\" = 'which kit' && echo {}\n", world.path(real).display());
    script(&world, "home/manager", &manager);
    std::fs::create_dir(world.path("home/.local/share/mise/shims")).unwrap();
    symlink(world.path("home/manager"), world.path("home/.local/share/mise/shims/kit")).unwrap();
    script(&world, "home/conda/bin/solver", "#!/bin/sh\ncat \"${0%/*}/../data\"\n");
    world.write("home/conda/data", "");
    for name in [
        "conda/.condarc",
        "conda/conda-meta/history",
        "conda/envs/other/etc/npmrc",
        "conda/pkgs/urls.txt",
        ".local/share/mise/installs/kit/2/etc/npmrc",
    ] {
        world.write(&format!("home/{name}"), "decoy-token");
    }
    let world = world.init(&[("a", "")], "kit && solver");
    let look = format!("{FIX}; ! grep -rl decoy-token {}", world.path("home").display());
    let report = world.turn(&world.ticket("Shims"), &look, &[]);
    assert_eq!(report["outcome"], "committed", "{report:#}");
}

#[test]
fn a_missing_program_is_named_with_its_remedy_before_the_process_starts() {
    let files = [("Makefile", "test:\n\tabsent-two\nmild:\n\tabsent-two || true\n")];
    let world = user_with(&[".local/bin"]).init(&files, "true");
    let steps =
        format!("workspace.steps={}", json!([{"command": "if true; then absent-three; fi"}]));
    for (more, name) in [
        (["--check", "grep -q 42 answer.txt && absent-one"], "absent-one"),
        (["--check", "make test"], "absent-two"),
        (["--set", &steps], "absent-three"),
    ] {
        let report = world.turn(&world.ticket(name), "echo the process ran; touch new", &more);
        let said = text(&report["text"]);
        assert_eq!(report["outcome"], "failed", "{report:#}");
        assert!(
            said.contains(&format!("install {name}`")) && !said.contains("process ran"),
            "{said}"
        );
    }
    let mild = world.turn(&world.ticket("Optional"), FIX, &["--check", "make mild"]);
    assert_eq!(mild["outcome"], "committed", "{mild:#}");

    script(&world, "home/.local/bin/absent-two", SUCCEEDS);
    let mended = world.turn(&world.ticket("Mended"), FIX, &["--check", "make test"]);
    assert_eq!(mended["outcome"], "committed", "{mended:#}");
}

#[test]
fn landing_sees_a_program_that_the_units_own_check_did_not_name() {
    let world = user_with(&[".local/bin"]).init(&[("a", "")], "true");
    script(&world, "home/.local/bin/linter", SUCCEEDS);
    let checkin = text(&world.turn(&world.ticket("Early"), FIX, &[])["checkin"]);
    world.ok(&["audit", &checkin, "pass", "Right"]);
    world.ok(&["settings", "check=linter"]);
    world.ok(&["land", &checkin]);
    assert_eq!(world.cat("trunk", "answer.txt"), "42\n");
}

#[test]
fn ci_gets_a_program_that_the_main_branch_has_begun_to_name_by_the_command_that_it_prints() {
    let world = user_with(&[".local/bin"]).init(&[("check.sh", "true\n")], "sh check.sh");
    script(&world, "home/.local/bin/linter", SUCCEEDS);
    let record = world.ticket("CI");
    world.ok(&["ci", &record, "ci", "--branch", "none"]);
    world.fossil_commit("check.sh", "linter\n", &[]);
    let ci = || world.run(&["request", &record, "--wait"]);
    let lacking = ci();
    assert!(lacking.code != 0 && lacking.out.contains("run `ocx2 renew`"), "{lacking:?}");
    world.ok(&["renew"]);
    ci().exits(0);
}
