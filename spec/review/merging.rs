//! Merges give what `git merge` gives, and no conflict is settled by doing nothing.

use std::collections::BTreeMap;
use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::steps::Steps;
use crate::support::{World, run, text};

type Texts = BTreeMap<String, Vec<String>>;

/// Lands `first`, and gives the record of `second`, whose landing was sent back.
fn sent_back(world: &World, first: &str, second: &str) -> String {
    let [first, second] = [first, second].map(|line| world.passed_work("Work", line, &[]));
    world.ok(&["land", &first.checkin]);
    assert_eq!(world.run(&["land", &second.checkin]).exits(1).json()["outcome"], "conflict");
    second.record
}

fn new_lines(random: &mut StdRng, count: usize) -> Vec<String> {
    (0..count).map(|_| format!("{:08x}\n", random.random::<u32>())).collect()
}

/// One side's work on a small project: edits, renames of files and folders, additions and removals.
fn changed(random: &mut StdRng, mut files: Texts, side: &str) -> Texts {
    for _ in 0..random.random_range(1..4) {
        let Some(path) = files.keys().choose(random).cloned() else { break };
        let folder = path.split('/').next().unwrap().to_owned();
        let name = ["x", "y", side][random.random_range(0..3)];
        match random.random_range(0..12) {
            0 => drop(files.remove(&path)),
            1 | 2 => {
                let lines = files.remove(&path).unwrap();
                files.insert(format!("{folder}/{name}"), lines);
            }
            3 => {
                let moved = |path: &str| {
                    path.replacen(&format!("{folder}/"), &format!("{folder}{side}/"), 1)
                };
                files = files.into_iter().map(|(path, lines)| (moved(&path), lines)).collect();
            }
            4 | 5 => drop(files.insert(format!("{folder}/new-{name}"), new_lines(random, 20))),
            _ => {
                let lines = files.get_mut(&path).unwrap();
                let at = random.random_range(0..lines.len() - 1);
                let (removed, added) = (random.random_range(0..3), random.random_range(0..3));
                lines.splice(at..at + removed, new_lines(random, added));
            }
        }
    }
    files
}

fn read_all(folder: &Path) -> BTreeMap<String, String> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let read = |path: &Path| {
        let name = path.strip_prefix(folder).unwrap().to_string_lossy().into_owned();
        Some((name, std::fs::read_to_string(path).ok()?))
    };
    entries.filter_map(|entry| read(entry.path())).collect()
}

/// Each case is a folder of one project, so that one merge by each program judges them all.
#[test]
fn random_merges_end_as_gits_do() {
    const CASES: usize = 200;
    let mut random = StdRng::seed_from_u64(18);
    let mut project = vec![(".gitattributes".to_owned(), "log merge=union\n".to_owned())];
    for case in 0..CASES {
        let paths = ["a/one", "a/log", "b/two"];
        let old: Texts = paths.map(|path| (path.to_owned(), new_lines(&mut random, 20))).into();
        let sides = ["ours", "theirs"].map(|it| (it, changed(&mut random, old.clone(), it)));
        for (top, files) in sides.into_iter().chain([("cases", old)]) {
            project.push((format!("{top}/{case}/stays"), format!("{case}\n")));
            project
                .extend(files.iter().map(|it| (format!("{top}/{case}/{}", it.0), it.1.concat())));
        }
    }
    let project = Vec::from_iter(project.iter().map(|(path, text)| (&**path, &**text)));
    let world = World::with(&project, "true");
    world.login("ann", "vrw");
    let [ours, theirs] = ["ours", "theirs"].map(|side| format!("rm -r cases; cp -r {side} cases"));
    let record = sent_back(&world, &theirs, &ours);
    assert_eq!(world.turn(&record, "true", &[])["outcome"], "check-failed");

    for (path, text) in project {
        world.write(&format!("by-git/{path}"), text);
    }
    let script = format!(
        "cd by-git; git init -qb main; git config user.name A; git config user.email a@example.invalid
        save() {{ git add -A; git commit -qm work; }}; save
        git switch -qc other; {theirs}; save; git switch -q main; {ours}; save
        git -c merge.directoryRenames=true merge other | grep ^CONFLICT > ../conflicts"
    );
    run(world.program("sh").current_dir(world.path("")).args(["-ec", &script]), b"").exits(0);
    let (said, mut clean) = (std::fs::read_to_string(world.path("conflicts")).unwrap(), 0);
    for case in (0..CASES).map(|case| format!("cases/{case}/")) {
        let merged = read_all(&world.place(&record, "bot").join("tree").join(&case));
        let by_git = read_all(&world.path("by-git").join(&case));
        let is_marked = merged.values().any(|text| text.contains("<<<<<<<"));
        assert_eq!(is_marked, said.contains(&case), "{case}: {merged:?}\n{by_git:?}");
        if !is_marked {
            assert_eq!(merged, by_git, "{case}");
            clean += 1;
        }
    }
    assert!((CASES / 2..CASES * 9 / 10).contains(&clean), "{clean} were clean");
}

#[test]
fn a_rename_an_edit_a_new_file_and_a_union_all_land() {
    let long: String = (0..5000).map(|line| format!("line {line}\n}}\n")).collect();
    let files = [("old/a", &*long), ("NEWS", "start"), (".gitattributes", "NEWS merge=union\n")];
    let world = World::with(&files, "true");
    world.login("ann", "vrw");
    let lines = [
        "mv old new; sed -i '1,3000s/line/first/;4000d' new/a; printf '\\none' >> NEWS",
        "sed -i '9000,$s/line/last/' old/a; echo b > old/b; printf '\\ntwo' >> NEWS",
    ];
    for work in lines.map(|line| world.passed_work("Work", line, &[])) {
        world.ok(&["land", &work.checkin]);
    }
    let merged = world.cat("trunk", "new/a");
    let counts = ["first", "line", "last", "}"].map(|word| merged.matches(word).count());
    assert_eq!(counts, [1500, 3000, 500, 4999]);
    assert_eq!(
        [world.cat("trunk", "new/b"), world.cat("trunk", "NEWS")],
        ["b\n", "start\none\ntwo"]
    );
}

#[test]
fn a_conflict_over_a_whole_file_is_told_and_is_not_settled_by_silence() {
    let files = [("a", "a\n"), ("b", "b\n"), ("c", "\0c"), (".gitignore", "*~*\n")];
    let world = World::with(&files, "true");
    world.login("ann", "vrw");
    let first = "rm a c; mv b b1; echo d > d";
    let record = sent_back(&world, first, "echo more | tee -a a c; mv b b2; mkdir d; : > d/e");
    let told = world.turn(&record, "cat > ~/prompt; grep -c 'Ours changed `a`, and theirs removed' ~/prompt; grep -c 'theirs renamed `b` to `b1`' ~/prompt", &[]);
    assert!(text(&told["text"]).starts_with("1\n2\n"), "{told}");
    assert_eq!(told["outcome"], "check-failed");
    for step in ["mv c~conflict c", "rm d~conflict", "rm b2; mv b1 b3", "sed -i '/^[<=>]/d' b3"] {
        assert_eq!(world.turn(&record, step, &[])["outcome"], "check-failed", "{step}");
    }
    let settled = world.turn(&record, "rm a", &[]);
    assert_eq!(settled["files"], json!(["a", "b2", "b3"]), "{settled}");
    assert_eq!(world.cat(&text(&settled["checkin"]), "b3"), "b\n");
}
