//! The recipes' commands for single tests. Each project's old test is red on the main branch, so
//! running the whole check would tell nothing of the new ones.

use super::compiled::maven_project;
use crate::support::{World, eventually, text, tools};

/// For each new test: commits it with the fix, and gives the first word of its tag `new-tests`.
fn proofs(world: &World, line_that_adds: impl Fn(&str) -> String, tests: [&str; 3]) -> [String; 3] {
    let board = text(&world.ok(&["launch", "evidence"])["record"]);
    world.up();
    tests.map(|test| {
        let report = world.turn(&world.ticket("Halve"), &line_that_adds(test), &[]);
        assert_eq!(report["outcome"], "committed", "{report:#}");
        let judged = || world.reports(&board).iter().any(|it| it["base"] == report["checkin"]);
        eventually("the evidence", judged);
        let tag = "SELECT value FROM tagxref JOIN tag USING(tagid) JOIN blob USING(rid)
            WHERE tagname = 'new-tests' AND uuid = ";
        let value = world.sql(&format!("{tag}'{}'", text(&report["checkin"]))).concat();
        value.split(':').next().unwrap().into()
    })
}

fn node_runs_single_tests(script: &str, imports: &str) {
    let mut world = World::empty();
    let path = std::env::split_paths(&world.env["PATH"]);
    let path = Vec::from_iter(path.chain([tools().join("recipes-testers/node_modules/.bin")]));
    world.env.insert("PATH", std::env::join_paths(path).unwrap());
    let manifest = format!(r#"{{"scripts": {{"test": "{script}"}}}}"#);
    let old = format!("{imports}\ntest('one', () => expect(maths.half(1)).toBe(0.5))\n");
    let files = [
        ("package.json", &*manifest),
        ("maths.js", "exports.half = n => Math.floor(n / 2)\n"),
        ("maths.test.js", &old),
    ];
    let world = world.init(&files, "npm test");
    world.ok(&["settings", "run.workspace.steps=[]"]);
    let adds = |test: &str| {
        format!(
            "echo 'exports.half = n => n / 2; exports.third = n => n / 3' > maths.js
            echo 'describe(\"more\", () => {{ test(\"new (3)\", () => {{ {test} }}) }})' >> maths.test.js"
        )
    };
    let tests = ["expect(maths.half(3)).toBe(1.5)", "maths.half(3)", "maths.third(3)"];
    assert_eq!(proofs(&world, adds, tests), ["red", "green", "untold"]);
}

#[test]
fn jest_runs_only_the_new_tests() {
    node_runs_single_tests("jest --ci", "const maths = require('./maths')");
}

#[test]
fn vitest_runs_only_the_new_tests() {
    let imports = "import { describe, expect, test } from 'vitest'\nimport maths from './maths'";
    node_runs_single_tests("vitest run", imports);
}

#[test]
fn maven_runs_only_the_new_tests() {
    let (code, tests) = ("src/main/java/Maths.java", "src/test/java/MathsTest.java");
    let old = "public class MathsTest {\n@org.junit.Test public void one() { assert Maths.half(1) == 0.5; }\n}\n";
    let trial = maven_project();
    trial.write(&[
        (code, "class Maths { static double half(int n) { return n / 2; } }\n"),
        (tests, old),
    ]);
    trial.init("mvn --batch-mode test", &[]);
    let adds = |test: &str| {
        format!(
            "sed -i 's|2; }}|2.0; }} static void third() {{}}|' {code}
            sed -i '$i @org.junit.Test public void three() {{ {test}; }}' {tests}"
        )
    };
    let tests = ["assert Maths.half(3) == 1.5", "Maths.half(3)", "Maths.third()"];
    assert_eq!(proofs(&trial.world, adds, tests), ["red", "green", "untold"]);
}
