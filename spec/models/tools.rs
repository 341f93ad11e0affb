//! The bound tools, as a script in the sandbox calls them.

use serde_json::json;

use super::assert_holds;
use crate::support::World;

#[test]
fn an_agent_lists_searches_reads_edits_and_checks() {
    let files = [("answer.txt", "41\r\n"), ("docs/a.md", "one\ntwo\nthree\n")];
    let world = World::with(&files, "cat answer.txt; grep -q 42 answer.txt");
    let line = "ocx2 files; ocx2 grep 't.o'; ocx2 read docs/a.md --from 2 --lines 1
        ocx2 check; echo red=$?
        chmod +x answer.txt; ocx2 --json edit answer.txt --old '  41' --new '  42'
        ocx2 check; echo green=$?; test -x answer.txt";
    let report = world.turn(&world.ticket("Look"), line, &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    for said in [
        "answer.txt\ndocs/a.md\n",
        "docs/a.md:2: two",
        "two\n(there is more: --from 3)",
        "failed.\nred=1",
        r#""how":"whitespace""#,
        "passed.\ngreen=0",
    ] {
        assert_holds(&report["text"], said);
    }
    assert_eq!(world.cat(report["branch"].as_str().unwrap(), "answer.txt"), "42\r\n");
}

#[test]
fn a_doubtful_edit_or_a_path_outside_the_tree_is_refused() {
    let world = World::with(&[("a.py", "x = 1\ny = 2\nx = 1\n")], "true");
    let line = "exec 2>&1
        ocx2 edit a.py --old 'x = 1' --new 'x = 3'; echo twice=$?
        ocx2 edit new.py --new '# ... existing code ...'; echo marker=$?
        ocx2 read ../home; echo outside=$?";
    let report = world.turn(&world.ticket("Edit"), line, &[]);
    assert_eq!((&report["outcome"], &report["files"]), (&json!("answered"), &json!([])));
    for said in ["line 1: x = 1", "line 3: x = 1", "twice=2", "marker=2", "outside the tree"] {
        assert_holds(&report["text"], said);
    }
    world.run(&["read", "a.py"]).fails(3, "outside a sandbox");
}

#[test]
fn the_bound_check_sees_only_what_would_be_committed() {
    let world = World::with(&[(".gitignore", "ignored\n")], "test -e ignored || test -e ~/mark");
    let report = world.turn(&world.ticket("Try"), "touch ignored ~/mark; ocx2 check; true", &[]);
    assert_holds(&report["text"], "failed.");
}

#[test]
fn a_tool_that_the_run_does_not_grant_is_refused() {
    let world = World::new();
    let line = "ocx2 read answer.txt; ocx2 edit answer.txt --new 42; echo edit=$?
        ocx2 check; echo check=$?";
    let report =
        world.turn(&world.ticket("Only read"), line, &["--set", r#"process.tools=["read"]"#]);
    assert_holds(&report["text"], "41\nedit=3\ncheck=3");
}

#[test]
fn waiting_for_a_long_check_is_not_being_idle() {
    let world = World::with(&[("a", "")], "sleep 8");
    let idle = ["--set", "limits.idle_seconds=7"];
    let report = world.turn(&world.ticket("Wait"), "ocx2 check", &idle);
    assert_eq!(report["outcome"], "answered", "{report}");
}
