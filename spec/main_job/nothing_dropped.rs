//! What cannot be kept or read is said, and never dropped or misread in silence.

use crate::support::{World, run, text};

#[test]
fn a_very_long_answer_keeps_both_ends_and_says_what_was_cut() {
    let world = World::new();
    for (last, is_whole) in [(100_000, true), (1_500_000, false)] {
        let report = world.turn(&world.ticket("Long"), &format!("seq {last}; echo The end"), &[]);
        let entry = text(&report["text"]);
        let attached = world.fossil(&["artifact", &text(&report["attachments"][0]["hash"])]);
        for kept in [&entry, &attached] {
            assert!(kept.starts_with("1\n2\n") && kept.contains(&format!("{last}\nThe end")));
        }
        assert!(entry.len() < 66 << 10 && entry.contains("bytes left out]"));
        assert_eq!(attached.contains("bytes left out]"), !is_whole);
        assert_eq!(entry.contains("The attachment lacks"), !is_whole);
        let lines = (1..=last).map(|number: usize| number.to_string().len() + 1).sum::<usize>();
        if let Some((start, rest)) = attached.split_once("\n[") {
            let (count, end) = rest.split_once(" bytes left out]\n").unwrap();
            let whole = start.len() + count.parse::<usize>().unwrap() + end.trim_end().len();
            assert_eq!(whole, lines + "The end".len());
        }
    }
}

#[test]
fn files_that_are_not_attached_are_named() {
    let world = World::new();
    let line = "mkdir out; : > out/0; for n in $(seq 10 61); do echo $n > out/$n; done";
    let report = world.turn(&world.ticket("Many"), line, &["--set", r#"closing.attach=["out"]"#]);
    let names = report["attachments"].as_array().unwrap().iter().map(|it| text(&it["name"]));
    assert_eq!(names.filter(|name| name.starts_with("out")).count(), 50);
    let entry = text(&report["text"]);
    assert!(entry.contains("at most 50 files: `out/60`, `out/61`."), "{entry}");
    assert!(entry.contains("empty: `out/0`."), "{entry}");
}

#[test]
fn text_that_is_not_utf8_is_refused_with_its_file_and_line() {
    let saved = b"{\n  \"x-note\": \"donn\xe9es\"\n}\n";
    let world = World::empty();
    world.write("project/AGENTS.md", saved);
    let world = world.init(&[], "true");
    let refuses = |file: &str, arguments: &[&str]| {
        let path = world.path(file);
        let before = std::fs::read(&path);
        world.write(file, saved);
        let name = path.file_name().unwrap().to_str().unwrap();
        world.run(arguments).fails(2, &format!("{name}: line 2 is not UTF-8"));
        before
            .map_or_else(|_| std::fs::remove_file(&path), |it| std::fs::write(&path, it))
            .unwrap();
    };
    refuses("run.json", &["launch", "run.json", "Go", "--dry-run"]);
    refuses("node/policy.json", &["node"]);
    refuses("node/runners/mine.json", &["launch", "agent", "Go", "--runner", "mine"]);
    refuses("plugin.json", &["plugin", "add", "plugin.json"]);
    refuses("issues.json", &["import", "--issues", "issues.json"]);
    let record = world.ticket("Instructions");
    run(&mut world.command(&["post", &record, "-"]), saved).fails(2, "line 2 is not UTF-8");
    let report = world.turn(&record, "cat", &["--set", "process.input=prompt"]);
    assert!(text(&report["text"]).contains("AGENTS.md: line 2 is not UTF-8"), "{report}");

    let unmarked: Vec<u8> = "{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    run(&mut world.command(&["post", &record, "-"]), &unmarked).fails(2, "holds a NUL byte");
    let marked = world.ticket("Marked");
    run(&mut world.command(&["post", &marked, "-"]), "\u{feff}Hello".as_bytes()).exits(0);
    assert_eq!(world.entries(&marked).last().unwrap().trim(), "Hello");
    world.write("wide.json", unmarked);
    world.run(&["launch", "wide.json", "Go"]).fails(2, "UTF-16 without a byte order mark");
}

#[test]
fn a_notifier_gets_a_title_without_its_terminal_escapes() {
    let world = World::new();
    let notices = world.ticket("Notices");
    world.ok(&["launch", "notify", "--record", &notices, "--program", "od -An -c -w999"]);
    world.up();
    let record = world.ticket("Plain");
    world.fossil(&["ticket", "set", &record, "title", "Bad\x1b[2J\x1b]0;x\x07 title"]);
    world.turn(&record, "false", &[]);
    let told = text(&world.await_reports(&notices, 1)[0]["text"]);
    // `od` spaces out the characters, so the digits of the record's hash cannot read as an escape.
    assert!(told.replace(' ', "").starts_with("Badtitle(") && !told.contains("033"), "{told}");
}
