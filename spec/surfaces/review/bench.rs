use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{PROGRAM, World, run, text};
use crate::surfaces::Visitor;

#[test]
#[ignore = "a benchmark"]
fn diff_against_git_and_its_page_against_vdiff() {
    let source = |file: usize| -> String {
        let function = |it| format!("def step_{file}_{it}(value):\n    return value + {it}\n\n");
        (0..100).map(function).collect()
    };
    let files = Vec::from_iter((0..200).map(|it| (format!("src/part_{it}.py"), source(it))));
    let world = World::with(&Vec::from_iter(files.iter().map(|(a, b)| (&**a, &**b))), "true");
    let edit = r"sed -i 's/value + \([258]0\)$/value * \1/' src/*.py";
    let checkin = text(&world.turn(&world.ticket("Multiply"), edit, &[])["checkin"]);
    let commit = "git add -A; git -c user.name=a -c user.email=a@example.org commit -qm a";
    let in_git = format!("cd project; git init -q; {commit}; {edit}; {commit}");
    run(world.program("sh").args(["-ec", &in_git]), b"").exits(0);
    let time = |program: &str, words: &[&str]| {
        milliseconds(|| assert!(run(world.program(program).args(words), b"").out.contains("* 80")))
    };
    let mut ours = || time(PROGRAM, &["diff", "-R", "hub.fossil", &checkin]);
    let mut theirs = || time("git", &["-C", "project", "diff", "HEAD~", "HEAD"]);
    let [ours, theirs] = interleave(20, [&mut ours, &mut theirs]);
    record("`diff` of 200 files", &ours, "`git diff`", &theirs, "ms", Some(2.0));

    let boss = Visitor::signed_in(&world, &world.up(), "boss", "s");
    let time =
        |page: String| milliseconds(|| assert!(boss.fetch(&page, &[]).1.contains("step_199_80")));
    let mut ours = || time(format!("/ext/ocx2/diff?checkin={checkin}"));
    let mut theirs = || time(format!("/vdiff?from=trunk&to={checkin}&diff=1"));
    let [ours, theirs] = interleave(20, [&mut ours, &mut theirs]);
    record("the review page of 200 files", &ours, "Fossil's `/vdiff`", &theirs, "ms", Some(1.5));
}
