//! Each way of installing gives one file that does the main job with no checkout in sight.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{CHECK, PROGRAM, World, run, text};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

fn does_the_main_job(world: &World, program: &Path) {
    let ocx2 = |arguments: &[&str]| {
        let mut command = world.program(program);
        run(command.args(["-R", "hub.fossil", "--json"]).args(arguments), b"").exits(0).json()
    };
    world.write("my project/answer.txt", "41\n");
    ocx2(&["init", "--from", "my project", "--check", CHECK]);
    let up = ocx2(&["up", "--port", "0"]);
    assert_eq!(fs::read_link(format!("/proc/{}/exe", up["pid"])).unwrap(), program);
    let launched =
        ocx2(&["launch", "agent", "Fix it", "--program", "echo 42 > answer.txt", "--wait"]);
    assert_eq!(world.cat(&text(&launched["checkin"]), "answer.txt"), "42\n");
    let page = format!("{}/ext/ocx2/status", text(&up["url"]));
    assert!(run(world.program("curl").args(["-fsS", &page]), b"").exits(0).out.contains("Fix it"));
}

#[test]
fn the_debian_package_installs_and_does_the_main_job() {
    let world = World::empty();
    let mut package = world.program(format!("{SOURCE}/scripts/package"));
    package.env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let package = run(package.args(["my packages", PROGRAM]), b"").exits(0).out;
    // A root of its own, which knows of the host's packages so that `Depends` is really checked.
    let status =
        world.write("new root/var/lib/dpkg/status", fs::read("/var/lib/dpkg/status").unwrap());
    fs::create_dir(status.with_file_name("updates")).unwrap();
    let mut dpkg = world.program("dpkg");
    dpkg.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").arg("--root").arg(world.path("new root"));
    run(dpkg.args(["--log", "dpkg.log", "--force-not-root", "--install", package.trim()]), b"")
        .exits(0);
    does_the_main_job(&world, &world.path("new root/usr/bin/ocx2"));
}

/// Builds with the debug profile, starting from a copy of this build's dependencies.
#[test]
fn cargo_installs_it_from_a_git_url_and_it_does_the_main_job() {
    let world = World::empty();
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let script = r#"
        set -e
        git init -q --bare ocx2-installed.git
        snapshot() { git --git-dir=ocx2-installed.git --work-tree="$1" -c user.name=t -c user.email=t@localhost "${@:2}"; }
        snapshot "$SOURCE" add --all
        snapshot "$SOURCE" commit -q --no-gpg-sign -m 'The source'
        trap 'rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/ocx2-installed-*' EXIT
        mkdir -p target/debug/deps
        cp -a "$BUILT/.fingerprint" "$BUILT/build" target/debug
        find "$BUILT/deps" -type f \( -name 'lib*' -o -name '*.d' \) ! -name '*ocx2*' -exec cp -a -t target/debug/deps {} +
        CARGO_INCREMENTAL=0 "$CARGO" install --git "file://$PWD/ocx2-installed.git" --locked --debug --target-dir target --root "$ROOT"
    "#;
    let mut install = Command::new("bash");
    install.current_dir(scratch.path()).args(["-c", script]).env("CARGO", env!("CARGO"));
    install.env("SOURCE", SOURCE).env("BUILT", Path::new(PROGRAM).parent().unwrap());
    run(install.env("ROOT", world.path("my tools")), b"").exits(0);
    drop(scratch);
    does_the_main_job(&world, &world.path("my tools/bin/ocx2"));
}
