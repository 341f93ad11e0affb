use super::history::PROJECT;
use super::host::Host;
use crate::support::World;
use crate::support::bench::{interleave, milliseconds, record};

#[test]
#[ignore = "a benchmark"]
fn a_fetch_with_nothing_new() {
    let world = World::with_git();
    world.lengthen(1000);
    world.git("", &["clone", "-q", "--bare", PROJECT, "served.git"]);
    let world = world.imported();
    world.git("", &["clone", "-q", &format!("{}/ext/git/hub.git", world.up()), "ours"]);
    let backend = format!("{}/served.git", Host::of_git(&world, None).start());
    world.git("", &["clone", "-q", &backend, "theirs"]);
    let fetch = |folder| milliseconds(|| world.git(folder, &["fetch", "-q"]));
    let [ours, theirs] = interleave(31, [&mut || fetch("ours"), &mut || fetch("theirs")]);
    let measure = "`git fetch` with nothing new, 1,000 commits";
    record(measure, &ours, "`git http-backend`", &theirs, "ms", Some(3.0));
}

#[test]
#[ignore = "a benchmark"]
fn importing_a_history() {
    let world = World::with_git();
    world.lengthen(1000);
    let timed = |line: &str| {
        world.sh_in("", "rm -rf hub.fossil* stock.fossil node");
        milliseconds(|| world.sh_in("", line))
    };
    let init = format!("'{}' init -R hub.fossil --from '{PROJECT}'", crate::support::PROGRAM);
    let stock = format!("git -C '{PROJECT}' fast-export --all | fossil import --git stock.fossil");
    let [ours, theirs] = interleave(3, [&mut || timed(&init), &mut || timed(&stock)]);
    let measure = "`init --from GIT`, 1,000 commits of 300 files";
    record(measure, &ours, "`git fast-export` into `fossil import --git`", &theirs, "ms", None);
}
