use std::io::Write;

use super::history::{PROJECT, refs_of};
use crate::support::{World, run};

/// Posts to `git-upload-pack`, and gives the status and the answer.
fn post(world: &World, url: &str, body: &[u8]) -> (String, String) {
    let mut curl = world.program("curl");
    curl.args(["-sS", "-w", "%{stderr}%{http_code}", "-H", "Expect:", "--data-binary", "@-"]);
    curl.args(["-H", "Content-Type: application/x-git-upload-pack-request"]);
    let ran = run(curl.arg(format!("{url}/git-upload-pack")), body).exits(0);
    (ran.err, ran.out)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn stock_git_reads(world: World) {
    // So many wants make git pack its request.
    world.sh_in(
        PROJECT,
        "for n in $(seq 30); do git commit -q --allow-empty -m $n; git tag t$n; done",
    );
    let world = world.imported();
    let url = format!("{}/ext/git/hub.git", world.up());
    for version in ["0", "2"] {
        let protocol = format!("protocol.version={version}");
        let mut clone = world.program("git");
        clone.env("GIT_TRACE_CURL", "1").args(["-c", &protocol, "clone", "-q", &url, version]);
        let trace = run(clone.env("GIT_TRACE_PACKET", "1"), b"").exits(0).err;
        assert!(trace.contains("Content-Encoding: gzip"));
        assert_eq!(trace.contains("command=fetch"), version == "2");
        assert_eq!(refs_of(&world, version), refs_of(&world, PROJECT));
        let listed = world.git("", &["-c", &protocol, "ls-remote", "--symref", &url]);
        assert!(listed.starts_with("ref: refs/heads/main\tHEAD"), "{listed}");
    }
    let (status, answer) = post(&world, &url, &gzip(b"0014command=ls-refs\n0000"));
    assert!(status == "200" && answer.contains("refs/tags/t30"), "{status} {answer}");

    world.git("", &["clone", "-q", "--depth=1", &url, "shallow"]);
    assert_eq!(world.git("shallow", &["rev-list", "--count", "HEAD"]), "1");
    world.fossil_commit("news", "1\n", &[]);
    world.git("shallow", &["pull", "-q", "--ff-only", "--unshallow"]);
    assert_eq!(world.git("shallow", &["rev-list", "--count", "HEAD"]), "32");

    world.git_commit("shallow", "mine", "1\n");
    let pushed = world.try_git("shallow", &["push"]).exits(128).err;
    assert!(pushed.contains("403") && pushed.contains("ocx2 import"), "{pushed}");
}

#[test]
fn stock_git_clones_fetches_and_lists_but_cannot_push() {
    stock_git_reads(World::with_git());
}

#[test]
fn the_newest_fossil_serves_git_the_same() {
    stock_git_reads(World::with_git().on_newest_fossil());
}

#[test]
fn the_callers_capabilities_decide() {
    let world = World::with_git().imported();
    let url = format!("{}/ext/git/hub.git", world.up());
    world.fossil(&["user", "capabilities", "nobody", "r"]);
    world.fossil(&["user", "capabilities", "anonymous", "r"]);
    let signed_in = |login, password| url.replace("://", &format!("://{login}:{password}@"));
    let list = |url: &str| world.try_git("", &["ls-remote", url]);
    assert!(list(&url).exits(128).err.contains("could not read Username"));
    assert_eq!(post(&world, &url, b"0014command=ls-refs\n0000").0, "401");
    assert!(
        list(&signed_in("guest", world.login("guest", "o"))).exits(128).err.contains("`g` and `o`")
    );
    assert!(
        list(&signed_in("ann", world.login("ann", "go"))).exits(0).out.contains("refs/heads/main")
    );
    list(&signed_in("ann", "wrong")).exits(128);
}

#[test]
fn a_request_that_is_too_large_damaged_or_astray_is_told_so() {
    let world = World::with_git().imported();
    let url = format!("{}/ext/git/hub.git", world.up());
    let over = vec![b'0'; 50_000_004];
    for body in [gzip(&over), over] {
        let (status, answer) = post(&world, &url, &body);
        assert!(status == "413" && answer.contains("50 MB"), "{status} {answer}");
    }
    for body in [&b"zzzz"[..], b"00ffwant", b"0003", &gzip(b"0000")[..12]] {
        assert_eq!(post(&world, &url, body).0, "400");
    }
    let astray = world.try_git("", &["ls-remote", &url.replace("hub.git", "other.git")]).exits(128);
    assert!(astray.err.contains("/ext/git/hub.git"), "{}", astray.err);
}

#[test]
fn a_hub_whose_name_no_url_can_hold_is_served_with_underscores() {
    let world = World::with_git();
    let ocx2 = |arguments: &[&str]| {
        let mut command = world.program(crate::support::PROGRAM);
        run(command.args(["-R", "my café.fossil", "--json"]).args(arguments), b"").exits(0).json()
    };
    ocx2(&["init", "--from", PROJECT]);
    let url = crate::support::text(&ocx2(&["up", "--port", "0"])["url"]);
    let listed = world.try_git("", &["ls-remote", &format!("{url}/ext/git/my_caf_.git")]);
    ocx2(&["down"]);
    assert!(listed.exits(0).out.contains("refs/heads/main"));
}
