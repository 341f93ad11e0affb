use std::fmt::Write;

use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, run};

const FILES: usize = 5_000;
const CHECKINS: usize = 2_000;

/// A history for `git fast-import`: files of 2 KB, 50 to a folder, then one change a check-in.
fn history() -> String {
    let mut stream = String::new();
    for number in 0..CHECKINS {
        let date = 1_600_000_000 + number * 60;
        let stamp = format!("committer boss <boss> {date} +0000\ndata 6\nChange");
        writeln!(stream, "commit refs/heads/trunk\n{stamp}").unwrap();
        let changed = if number == 0 { 0..FILES } else { number * 2..number * 2 + 1 };
        for file in changed {
            let line = |line: usize| {
                ocx2_fossil::hash(
                    format!("{file} {line} {}", if line == 0 { number } else { 0 }).as_bytes(),
                )
            };
            let content = (0..32).map(line).collect::<Vec<_>>().join("\n");
            let (path, size) = (format!("part{}/file{file}.txt", file / 50), content.len());
            writeln!(stream, "M 644 inline {path}\ndata {size}\n{content}").unwrap();
        }
    }
    stream
}

#[test]
#[ignore = "a benchmark"]
fn a_new_workspace() {
    let world = World::empty();
    let shell = |line: &str, input: &str| {
        drop(run(world.program("sh").args(["-ec", line]), input.as_bytes()).exits(0))
    };
    shell("git init -q -b trunk git; git -C git fast-import --quiet", &history());
    shell("git -C git fast-export --all | fossil import --git -A boss hub.fossil", "");
    world.ok(&["init", "--check", "true"]);
    let timed = |line: &str, tidy: &str| {
        let spent = milliseconds(|| shell(line, ""));
        shell(tidy, "");
        spent
    };
    // A whole first turn, up to its stored report: the workspace is only a part of it.
    let mut ours = || {
        let ticket = world.ticket("Work");
        let spent = milliseconds(|| {
            let report = world.turn(&ticket, "test -f part99/file4999.txt", &[]);
            assert_eq!(report["outcome"], "answered");
        });
        std::fs::remove_dir_all(world.place(&ticket, "bot")).unwrap();
        spent
    };
    let clone = "fossil clone --no-open hub.fossil copy.fossil; fossil open copy.fossil --nosync --workdir copy";
    let mut fossil = || timed(clone, "rm -r copy copy.fossil");
    let mut git = || {
        timed(
            "git -C git worktree add -q --detach ../tree",
            "git -C git worktree remove -f ../tree",
        )
    };
    let [ours, fossil, git] = interleave(9, [&mut ours, &mut fossil, &mut git]);
    let measure = "a new workspace and its first turn (5,000 files, 2,000 check-ins)";
    record(measure, &ours, "`fossil clone` + `fossil open`", &fossil, "ms", Some(0.25));
    record(measure, &ours, "`git worktree add`", &git, "ms", Some(1.5));
}
