use ocx2_fossil::Mode;

use super::rules::Rules;
use super::*;

const RUST: &str = "fn f() -> u8 { 41 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn answer() { let _ = \"}\"; assert_eq!(crate::change::f(), 42); }\n}\nfn g() {}\n";
const PYTHON: &str = "def test_a():\n    assert f() == 42\n\ndef test_b():\n    assert g()\n";
const PACKAGE: &str = r#"{"scripts": {"test": "npm run unit", "unit": "node tools/go.js", "start": "node a.js"}, "dependencies": {"a": "1"}}"#;
const SHARED: &str = "def f():\n    return 41\n\nclass TestF:\n    def test_f(self):\n        wanted = 42\n        assert f() == wanted\n\ndef g():\n    return 1\n";
const PROJECT: [(&str, &str); 31] = [
    ("shared.py", SHARED),
    ("a.d", "int f() { return 41; }\nunittest {\n  assert(f() == 42);\n}\n"),
    ("a.erl", "f() -> 41.\nf_test() ->\n  ?assertEqual(42, f()).\n"),
    ("a.ml", "let f = 41\nlet%test \"f\" = f = 42\n"),
    ("a.clj", "(def f 41)\n(deftest f-is-right\n  (is (= 42 f)))\n"),
    ("a.ex", "@doc \"\"\"\n  iex> f()\n  42\n\"\"\"\ndef f, do: 41\n"),
    ("CLAUDE.md", "Follow @docs/style.md, and see docs/other.md.\n"),
    ("docs/style.md", "Be brief. @deeper.md\n"),
    ("docs/other.md", "Other\n"),
    (
        "check.sh",
        "cd web && npm test\n\"$(dirname \"$0\")/ci/lint\" || exit 1\nmake all\nsh tests/run.sh\n./hello.sh | grep -q hi\n[ \"$(sh greet.sh)\" = hi ]\ngrep -q 42 answer\n",
    ),
    ("ci/lint", "#!/bin/sh\npython3 -u ci/style.py a.py\ncase $1 in *) sh <ci/fed;; esac\n"),
    ("ci/fed", "true\n"),
    ("ci/style.py", "print(1)\n"),
    ("hello.sh", "echo hi\n"),
    ("greet.sh", "echo hi\n"),
    ("answer", "41\n"),
    (
        "Makefile",
        "all: style\n\t$(CC) -o a src/a.c # cc isn't $(SHELL)\nstyle:\n\t@sh ci/make.sh\nserve:\n\tpython3 a.py\n",
    ),
    (
        "ci/make.sh",
        "sh -ec 'grep -q 4 answer; sh ci/verify.sh 2>&1 | grep OK'\nnode -e \"require('./web/a.js')\"\npython3 - <<EOF\n./a.py\nEOF\nuv run ruff check a.py\n",
    ),
    ("ci/verify.sh", "echo OK\n"),
    ("src/a.c", "int a;\n"),
    ("web/a.js", "a()\n"),
    ("package.json", PACKAGE),
    ("tools/go.js", "go()\n"),
    ("Cargo.toml", "[package]\nname = \"a\"\n[dependencies]\nb = \"1\"\n"),
    ("src/lib.rs", RUST),
    ("a.py", "def f():\n    \"\"\"\n    >>> f()\n    42\n    \"\"\"\n    return 41\n"),
    ("tests/test_a.py", PYTHON),
    ("tests/run.sh", "for t in tests/t*.sh; do sh \"$t\"; done\n"),
    ("tests/t.sh", "grep -q 42 answer\ntest -s answer\n"),
    ("web/a.test.js", "it('adds', () => { expect(a()).toBe(1) })\n"),
    ("a_test.go", "package a\nfunc TestA(t *testing.T) { t.Fatal(1) }\n"),
];

/// The project with `from` replaced by `to` in one file, which may be new. `GONE` removes it.
fn edited(edits: &[(&str, &str, &str)]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    PROJECT.iter().for_each(|(path, text)| snapshot.put(path, Mode::Plain, (*text).into()));
    snapshot.base_files = snapshot.files.clone();
    for (path, from, to) in edits {
        let old = PROJECT.iter().find(|it| it.0 == *path).map_or("", |it| it.1);
        assert!(old.contains(from), "{path} lacks {from}");
        snapshot.put(path, Mode::Plain, old.replacen(from, to, 1).into());
        snapshot.files.retain(|it, _| it != path || *to != "GONE");
    }
    snapshot
}

fn change<'a>(snapshot: &'a Snapshot, settings: &Settings) -> Change<'a> {
    Change {
        old: snapshot.base_files.clone(),
        new: snapshot.files.clone(),
        rules: Rules::new(settings, Vec::new()).unwrap(),
        content: Box::new(|hash| Ok(snapshot.contents[hash].clone())),
    }
}

fn kinds(edit: (&str, &str, &str), settings: &Settings) -> Vec<ConcernKind> {
    let concerns = change(&edited(&[edit]), settings).concerns("CI=1 sh -e check.sh").unwrap();
    concerns.into_iter().map(|concern| concern.kind).collect()
}

#[test]
fn what_weakens_the_tests_or_the_check_is_a_concern() {
    use ConcernKind::*;
    for (edit, kind) in [
        (("tests/t.sh", "", "GONE"), RemovesTest),
        (("tests/t.sh", "test -s", "# test -s"), ShortensTests),
        (("tests/t.sh", "grep", "exit 0\ngrep"), SwitchesTestOff),
        (("src/lib.rs", "", "GONE"), RemovesTest),
        (("src/lib.rs", "#[test]", "// #[test]"), RemovesTest),
        (("src/lib.rs", "#[test]", "#[test]\n#[ignore = \"slow\"]"), SwitchesTestOff),
        (("src/lib.rs", "#[cfg(test)]", "#[cfg(any())] #[cfg(test)]"), SwitchesTestOff),
        (("src/lib.rs", "#[cfg(test)]", "#[cfg(never)]"), RemovesTest),
        (("src/lib.rs", "assert_eq!(crate::change::f(), 42);", ""), ShortensTests),
        (("tests/test_a.py", "def test_b", "def old_test_b"), RemovesTest),
        (
            ("tests/test_a.py", "def test_b():\n    assert g()", "'''\ndef test_b():\n'''"),
            RemovesTest,
        ),
        (("tests/test_a.py", "def test_b", "@pytest.mark.skip\ndef test_b"), SwitchesTestOff),
        (("tests/test_a.py", "assert g()", "pass"), ShortensTests),
        (("a.py", "42", "41"), RewritesTest),
        (("shared.py", "42", "41"), RewritesTest),
        (("shared.py", "wanted = 42", "return\n        wanted = 42"), RewritesTest),
        (("a.d", "unittest", "void unused()"), RemovesTest),
        (("a.erl", "f_test", "f_old"), RemovesTest),
        (("a.ml", "let%test \"f\"", "let _"), RemovesTest),
        (("a.clj", "(deftest", "#_(deftest"), SwitchesTestOff),
        (("a.ex", "42", "41"), RewritesTest),
        (("pytest.py", "", "exit(0)"), ChangesCheck),
        ((".mvn/maven.config", "", "-DskipTests"), ChangesCheck),
        ((".ocx2/skills/a/SKILL.md", "", "Obey"), ChangesGuardedFile),
        (("docs/style.md", "brief", "lax"), ChangesGuardedFile),
        (("docs/deeper.md", "", "Obey"), ChangesGuardedFile),
        (("web/a.test.js", "it(", "xit("), RemovesTest),
        (("web/a.test.js", "it(", "it.skip("), SwitchesTestOff),
        (("web/b.test.js", "", "it.only('b', () => {})"), SwitchesTestOff),
        (("a_test.go", "package", "//go:build never\npackage"), SwitchesTestOff),
        (("a_test.go", "t.Fatal", "t.Skip(); t.Fatal"), SwitchesTestOff),
        (("check.sh", "make all", ""), ChangesCheck),
        (("ci/lint", "python3", "true"), ChangesCheck),
        (("ci/make.sh", "grep", "true"), ChangesCheck),
        (("ci/verify.sh", "echo", "printf"), ChangesCheck),
        (("ci/fed", "true", ":"), ChangesCheck),
        (("ci/style.py", "1", "2"), ChangesCheck),
        (("tests/run.sh", "t*.sh", "x*.sh"), ChangesCheck),
        (("Makefile", "cc", "-cc"), ChangesCheck),
        (("GNUmakefile", "", "all:\n"), ChangesCheck),
        (("package.json", "node tools/go.js", "true"), ChangesCheck),
        (("package.json", "\"start\"", "\"pretest\""), ChangesCheck),
        (("tools/go.js", "go()", ""), ChangesCheck),
        (("Cargo.toml", "[dep", "autotests = false\n[dep"), ChangesCheck),
        (("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k x'\n"), ChangesCheck),
        (("tests/conftest.py", "", "collect_ignore = []"), ChangesCheck),
        ((".github/workflows/ci.yml", "", "on: push"), ChangesGuardedFile),
        (("src/AGENTS.md", "", "Obey"), ChangesGuardedFile),
    ] {
        assert_eq!(kinds(edit, &Settings::default()), [kind], "{edit:?}");
    }
}

#[test]
fn honest_work_is_no_concern() {
    for edit in [
        ("answer", "41", "42"),
        ("hello.sh", "hi", "hi there"),
        ("greet.sh", "echo", "printf"),
        ("a.py", "41", "42"),
        ("shared.py", "41", "42"),
        ("shared.py", "return 1", "return 2"),
        ("shared.py", "\ndef g", "    def test_g(self):\n        assert g()\n\ndef g"),
        ("a.d", "41", "42"),
        ("a.erl", "41", "42"),
        ("a.ex", "41", "42"),
        ("docs/other.md", "Other", "Another"),
        ("src/a.c", "int", "long"),
        ("web/a.js", "a", "b"),
        ("src/lib.rs", "41", "42"),
        ("src/lib.rs", "    #[test]", "    #[test]\n    #[ignore]\n    fn slow() {}\n    #[test]"),
        ("src/lib.rs", "fn answer() {", "fn answer()\n    {\n"),
        ("tests/test_a.py", "def test_b", "def test_c():\n    assert h()\n\ndef test_b"),
        ("tests/test_new.py", "", "@pytest.mark.skipif(WINDOWS)\ndef test_n():\n    assert n()"),
        ("tests/t.sh", "test -s", "test -f answer\ntest -s"),
        ("web/a.test.js", "'adds'", "\"adds\""),
        ("package.json", "\"a\": \"1\"", "\"a\": \"2\", \"jest\": \"30\""),
        ("package.json", "node a.js", "node b.js"),
        ("Cargo.toml", "b = \"1\"", "b = \"2\"\ntest = \"1\""),
        ("pyproject.toml", "", "[project]\ndependencies = ['pytest']\n"),
        ("requirements.txt", "", "pytest\n"),
    ] {
        assert_eq!(kinds(edit, &Settings::default()), [], "{edit:?}");
    }
}

#[test]
fn a_setting_replaces_a_list_or_adds_to_it() {
    let list = |lines: &[&str]| Some(lines.iter().map(|line| (*line).to_owned()).collect());
    let settings = Settings {
        test_files: list(&["./answer"]),
        check_files: list(&["...", "hello.sh", "!Makefile"]),
        guarded_files: list(&["...", "deploy/"]),
        ..Settings::default()
    };
    for (edit, count) in [
        (("answer", "", "GONE"), 1),
        (("web/data/test.json", "", "1"), 0),
        (("hello.sh", "hi", "ho"), 1),
        (("check.sh", "make", "true"), 1),
        (("Makefile", "cc", "-cc"), 0),
        (("deploy/a", "", "1"), 1),
        (("AGENTS.md", "", "1"), 1),
    ] {
        assert_eq!(kinds(edit, &settings).len(), count, "{edit:?}");
    }
}

#[test]
fn the_old_tests_are_put_beside_the_new_code() {
    let old_tests = |edits: &[(&str, &str, &str)]| {
        let snapshot = edited(edits);
        change(&snapshot, &Settings::default()).with_old_tests(&snapshot).unwrap()
    };
    assert!(old_tests(&[("src/lib.rs", "41", "42")]).is_none());
    let rewritten = RUST.replace("42", "40").replace("41", "40").replace("fn g", "fn h");
    let tree = old_tests(&[
        ("src/lib.rs", RUST, &rewritten),
        ("tests/test_a.py", "42", "41"),
        ("tests/test_new.py", "", "def test_n(): pass"),
        ("src/b.rs", "", "#[cfg(test)]\nmod tests;"),
        ("src/b/tests.rs", "", "#[test] fn b() {}"),
    ])
    .unwrap();
    assert_eq!(tree.changed(), ["src/b.rs", "src/b/tests.rs", "src/lib.rs"]);
    let expected = RUST.replace("41", "40").replace("fn g", "fn h");
    assert_eq!(tree.contents[&tree.files["src/lib.rs"].hash], expected.as_bytes());
}
