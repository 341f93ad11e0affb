use super::history::PROJECT;
use super::host::Host;
use crate::support::bench::{interleave, milliseconds, record};
use crate::support::{World, run};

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
fn following_with_nothing_new() {
    let following = |commits| {
        let world = World::with_git();
        world.lengthen(commits);
        world.git("", &["clone", "-q", "--bare", PROJECT, "served.git"]);
        let (url, world) =
            (format!("{}/served.git", Host::of_git(&world, None).start()), world.imported());
        world.ok(&["settings", &format!("follow={url}")]);
        (world, url)
    };
    let ((long, url), (short, _)) = (following(1000), following(10));
    // Each look starts a process here, which the follower's own looks do not.
    let look = |world: &World| milliseconds(|| world.ok(&["follow", "--once"]));
    let mut listing = || milliseconds(|| long.git("", &["ls-remote", &url]));
    let [ours, small, theirs] =
        interleave(31, [&mut || look(&long), &mut || look(&short), &mut listing]);
    let measure = "following with nothing new, 1,000 commits";
    record(measure, &ours, "`git ls-remote`", &theirs, "ms", Some(1.5));
    record(measure, &ours, "10 commits", &small, "ms", Some(1.2));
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

/// A hub whose every commit changes one line of a lock file, which makes one long chain of deltas.
fn with_lock_file_history(commits: usize) -> World {
    let (world, mut versions, mut stream) = (World::with_git(), [0; 500], String::new());
    for number in 0..commits {
        versions[number * 7 % 500] = number;
        let lines =
            versions.iter().enumerate().map(|(name, it)| format!("package-{name} = 1.0.{it}\n"));
        stream += &format!(
            "commit refs/heads/main\ncommitter A <a@example.org> {} +0000\ndata 0\n{}M 644 inline lock\ndata <<END\n{}END\n",
            1_600_000_000 + number,
            if number == 0 { "from refs/heads/main^0\n" } else { "" },
            String::from_iter(lines),
        );
    }
    let mut git = world.program("git");
    run(git.args(["-C", PROJECT, "fast-import", "--quiet"]), stream.as_bytes()).exits(0);
    world.git(PROJECT, &["reset", "-q", "--hard"]);
    world.imported()
}

#[test]
#[ignore = "a benchmark"]
fn making_the_mirror_again() {
    let (long, short) = (with_lock_file_history(2000), with_lock_file_history(200));
    let export = |world: &World| {
        world.sh_in("", "rm -rf node/hubs/*/git out.git");
        milliseconds(|| world.ok(&["export", "out.git"]))
    };
    let [long, short] = interleave(3, [&mut || export(&long), &mut || export(&short)]);
    record(
        "making the git mirror again, 2,000 commits",
        &long,
        "200 commits",
        &short,
        "ms",
        Some(12.0),
    );
}
