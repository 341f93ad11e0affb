//! The native agent's shell tool.

use serde_json::json;

use super::{call, in_order, native_turn, say};
use crate::support::World;
use crate::support::model::{Model, Reply};

fn sh(line: &str) -> Reply {
    call("sh", json!({"command": line}))
}

#[test]
fn a_command_runs_in_the_sandbox_within_bounds_and_its_change_is_committed() {
    let world = World::new();
    let model = in_order(vec![
        sh("cat; cat answer.txt; echo oops >&2; exit 3"),
        sh(&format!("ls {}", world.hub().display())),
        sh("echo first; seq 200000; printf '\\377last'"),
        call("sh", json!({"command": "echo begun; sleep 500", "seconds": 1})),
        sh("sleep 500 & echo $! > /tmp/pid"),
        sh("grep -s '^State:.*sleeping' /proc/$(cat /tmp/pid)/status || echo gone"),
        call("sh", json!({"command": "true", "seconds": 601})),
        sh("sed -i s/41/42/ answer.txt"),
        say("Done"),
    ]);
    let report = native_turn(&world, &world.ticket("Make it 42"), &model.url(), &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    let results = model.requests().pop().unwrap().tool_results_this_turn();
    assert_eq!(results[0], "exit_code: 3\n41\noops\n");
    assert!(results[1].contains("No such file"), "{}", results[1]);
    let long = &results[2];
    assert!(long.len() < 16_100 && long.contains("first") && long.ends_with("last"), "{long}");
    assert!(long.contains("bytes left out"));
    assert_eq!(results[3], "begun\n\n[stopped at the time limit of 1 s]");
    assert!(results[5].contains("gone") && results[6].contains("1 to 600"), "{:?}", &results[4..]);
}

#[test]
fn a_red_check_is_sent_back_only_after_a_command_that_changed_the_tree() {
    let world = World::new();
    for (line, is_sent_back) in [("cat answer.txt", false), ("echo 43 > answer.txt", true)] {
        let model = Model::start(move |asked| match asked.mentions("exit_code") {
            true => say("Done"),
            false => sh(line),
        });
        native_turn(&world, &world.ticket("Look"), &model.url(), &[]);
        assert_eq!(model.requests().pop().unwrap().mentions("The check fails"), is_sent_back);
    }
}

#[test]
fn a_run_that_lists_its_tools_has_no_shell_unless_it_lists_that() {
    let (world, model) = (World::new(), in_order(vec![say("Done")]));
    let only = ["--set", r#"process.tools=["read","edit"]"#];
    native_turn(&world, &world.ticket("Look"), &model.url(), &only);
    assert_eq!(model.requests()[0].tools(), ["read", "edit"]);
}
