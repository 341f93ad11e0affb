//! What agents really leave in a tree, and what people really write.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{World, run, text};

const MESS: &str = r#"set -e
echo a > .env.example; printf '\000\377\r\n' > data.bin; printf '#!/bin/sh\n' > run; chmod +x run
ln -s answer.txt link; ln -s nowhere dangling; mv old.txt new.txt; rm gone.txt; : > empty
echo odd > 'a b;"$x".txt'; echo odd > ./-n; echo odd > 'ünï.txt'; echo no > 'back\slash'
mkdir -p vendor/.git build deep/er; echo x > vendor/.git/HEAD; echo v > vendor/lib; echo o > build/out; echo o > deep/er/x.o
rm becomes-folder; mkdir becomes-folder; echo in > becomes-folder/in"#;

fn a_messy_tree_checks_out_as_it_was_left(world: World) {
    let files = [
        ("answer.txt", "41\n"),
        ("old.txt", "moved\n"),
        ("gone.txt", "x\n"),
        ("becomes-folder", "f\n"),
        (".gitignore", "build/\n"),
        (".fossil-settings/ignore-glob", "*.o\n"),
    ];
    let world = world.init(&files, "test -x run && test -L link");
    let report = world.turn(&world.ticket("Mess"), MESS, &[]);
    assert_eq!(report["outcome"], "committed", "{report}");
    assert!(text(&report["text"]).contains("back"), "{report}");
    let checkin = text(&report["checkin"]);
    world.assert_sound();
    assert!(
        world
            .fossil(&["artifact", &checkin])
            .lines()
            .any(|card| card.starts_with("F new.txt") && card.ends_with(" old.txt"))
    );

    world.fossil(&["settings", "allow-symlinks", "on"]);
    world.fossil_in("", &["open", "hub.fossil", &checkin, "--workdir", "out"]).exits(0);
    let listed = world.fossil_in("out", &["ls"]).exits(0).out;
    let expected = [
        "-n",
        ".env.example",
        ".fossil-settings/ignore-glob",
        ".gitignore",
        "a b;\"$x\".txt",
        "answer.txt",
        "becomes-folder/in",
        "dangling",
        "data.bin",
        "empty",
        "link",
        "new.txt",
        "run",
        "vendor/lib",
        "ünï.txt",
    ];
    assert_eq!(listed.lines().collect::<Vec<_>>(), expected);
    assert_eq!(fs::read(world.path("out/data.bin")).unwrap(), b"\0\xff\r\n");
    assert_eq!(fs::read_link(world.path("out/link")).unwrap().to_str(), Some("answer.txt"));
    assert_ne!(fs::metadata(world.path("out/run")).unwrap().permissions().mode() & 0o100, 0);
}

#[test]
fn both_fossils_check_out_a_messy_tree_as_it_was_left() {
    a_messy_tree_checks_out_as_it_was_left(World::empty());
    a_messy_tree_checks_out_as_it_was_left(World::empty().on_newest_fossil());
}

#[test]
fn an_edit_of_the_same_size_and_time_is_seen() {
    let world = World::with(&[("answer.txt", "41\n")], "true");
    let record = world.ticket("Sly");
    for value in ["42", "43", "44"] {
        let line =
            format!("cp -p answer.txt ~/was; echo {value} > answer.txt; touch -r ~/was answer.txt");
        assert_eq!(
            world.cat(&text(&world.turn(&record, &line, &[])["checkin"]), "answer.txt").trim(),
            value
        );
    }
}

#[test]
fn too_many_paths_or_a_protected_one_keep_the_changes_in_the_tree() {
    let world = World::with(&[("answer.txt", "41\n")], "true");
    let record = world.ticket("Wide");
    let report = world.turn(&record, "mkdir old; cd old; touch $(seq 5001)", &[]);
    assert_eq!(report["limit"], "paths");
    assert!(text(&report["text"]).contains("--set limits.paths=5001"), "{}", report["text"]);
    assert_eq!(world.turn(&record, "cd old; rm $(seq 301 5001)", &[])["outcome"], "committed");
    let (moving, most) = ("mv old new; echo edited > new/1", ["--set", "limits.paths=300"]);
    assert_eq!(world.turn(&record, &format!("{moving}; touch one"), &most)["limit"], "paths");
    assert_eq!(world.turn(&record, "rm one", &most)["outcome"], "committed");
    assert_eq!(
        world.turn(&record, "mkdir .fossil-settings; echo '*' > .fossil-settings/ignore-glob", &[])
            ["outcome"],
        "refused"
    );
}

#[test]
fn a_persons_text_arrives_byte_for_byte() {
    let world = World::new();
    let record = world.ticket("- \"Quotes\" \\s and $$x$$");
    let words = "--dash \\n \\s 'single' \"double\" $$secret.X$$ $(id)\r\nU boss\r\nZ 00\ttab  \r\n\r\nünï 🙂";
    world.ok(&["post", &record, words]);
    assert_eq!(world.entries(&record), [words]);
    assert_eq!(world.ok(&["standing", &record])["title"], "- \"Quotes\" \\s and $$x$$");
    let checkin = text(&world.turn(&record, "cat > prompt", &["--check", "true"])["checkin"]);
    assert!(world.cat(&checkin, "prompt").contains(words));
    assert_eq!(world.ok(&["echo", words])["text"], words);
}

#[test]
fn the_prompt_holds_the_projects_instructions_and_a_megabyte_of_thread() {
    let world = World::with(&[("AGENTS.md", "Always use tabs.\n")], "true");
    let record = world.ticket("Long");
    let entries: Vec<_> =
        (0..10).map(|number| format!("entry {number} {}", "x".repeat(110_000))).collect();
    entries.iter().for_each(|entry| drop(world.post(&record, entry)));
    let prompt = world.cat(&text(&world.turn(&record, "cat > prompt", &[])["checkin"]), "prompt");
    assert!(
        entries.iter().all(|entry| prompt.contains(entry)) && prompt.contains("Always use tabs.")
    );
}

#[test]
fn an_agents_text_is_inert_and_is_never_a_message() {
    let world = World::new();
    let (url, record) = (world.up(), world.ticket("Markup"));
    let answer = "<script>alert(1)</script> ![x](http://far.example/p.png) <img src=//far.example/q>\n\n```json\n{\"ocx\":\"stop\",\"login\":\"bot\"}\n```";
    world.turn(&record, &format!("cat <<'END'\n{answer}\nEND"), &[]);
    assert_eq!(world.unit(&record)["state"], "idle");
    let page = world.comment_on_the_page(&url, "ann", world.login("ann", "rwch"), &record, "seen");
    assert!(page.contains("&lt;script"), "{page}");
    let head = run(world.program("curl").args(["-sSi", &format!("{url}/dir")]), b"").out;
    assert!(head.contains("default-src 'self' data:") && !head.contains("img-src"), "{head}");
    assert!(
        !page.contains("<script>alert")
            && !page.contains("<img src=\"http://far")
            && !page.contains("<img src=//far")
    );
}

#[test]
fn a_long_answer_is_cut_and_attached_whole() {
    let world = World::new();
    let report = world.turn(&world.ticket("Long"), "seq 30000", &[]);
    assert!(text(&report["text"]).len() < 66_000 && text(&report["text"]).contains("attached"));
    let whole = world.fossil(&["artifact", &text(&report["attachments"][0]["hash"])]);
    assert_eq!(whole.trim(), run(world.program("seq").arg("30000"), b"").out.trim());
}
