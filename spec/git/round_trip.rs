use ocx2_fossil::{Artifact, Endpoint, Repository, Sender};
use serde_json::json;

use super::history::{PROJECT, refs_of};
use crate::support::{World, text};

fn subjects(world: &World) -> Vec<String> {
    world.git(PROJECT, &["log", "--format=%s", "main"]).lines().map(String::from).collect()
}

#[test]
fn three_cycles_with_commits_on_both_sides_lose_nothing_and_double_nothing() {
    let world = World::with_rich_git().imported();
    let (url, start) = (format!("{}/ext/git/hub.git", world.up()), subjects(&world).len());
    world.login("reviewer", "v");
    for round in 1..=3 {
        let record = world.ticket(&format!("Round {round}"));
        let report = world.turn(&record, &format!("echo {round} > agent-{round}"), &[]);
        let checkin = text(&report["checkin"]);
        world.ok(&["--user", "reviewer", "audit", &checkin, "pass", "Good"]);
        world.ok(&["land", &checkin]);
        // The first round's sides take turns; the others' diverge.
        if round == 1 {
            world.git(PROJECT, &["pull", "-q", "--ff-only", &url, "main"]);
        }
        let own = world.git_commit(PROJECT, &format!("git-{round}"), "by hand\n");
        let imported = world.ok(&["import"]);
        assert_eq!(imported["merged"], if round == 1 { json!([]) } else { json!(["trunk"]) });
        world.git(PROJECT, &["pull", "-q", "--ff-only", &url, "main"]);
        world.git(PROJECT, &["merge-base", "--is-ancestor", &own, "main"]);
        assert_eq!(world.ok(&["import"])["commits"], 0);
        assert_eq!(world.leaves_on("trunk"), 1);
        assert_eq!(world.cat("trunk", &format!("git-{round}")), "by hand\n");
    }
    let mut subjects = subjects(&world);
    // Each round: the agent's commit, its landing and the user's. Two rounds needed a merge.
    assert_eq!(subjects.len(), start + 3 * 3 + 2, "{subjects:?}");
    subjects.retain(|subject| subject.starts_with("Write git-"));
    assert_eq!(subjects.len(), 3);
    let files = world.git(PROJECT, &["ls-tree", "-r", "--name-only", "main"]);
    for name in ["agent-1", "agent-2", "agent-3", "vendor/lib", "_FOSSIL_"] {
        assert!(files.lines().any(|file| file == name), "{name} is not in {files}");
    }
    assert_eq!(world.git(PROJECT, &["status", "--porcelain"]), "");
    assert_eq!(
        world.export_afresh("out.git")["refs/heads/main"],
        refs_of(&world, PROJECT)["refs/heads/main"]
    );
    world.ok(&["down"]);
    world.assert_sound();
}

#[test]
fn a_backup_restored_on_another_node_gives_the_same_hashes() {
    let mut world = World::with_rich_git().imported();
    world.fossil_commit("native", "1\n", &[]);
    world.ok(&["export"]);
    assert_eq!(std::fs::read(world.path(PROJECT).join("native")).unwrap(), b"1\n");
    world.git_commit(PROJECT, "later", "2\n");
    world.ok(&["import"]);
    world.fossil(&["backup", "backup.fossil"]);
    world.await_backoffice();
    world.sh_in("", "rm -rf node hub.fossil* checkout; mv backup.fossil hub.fossil");
    world.env.insert("OCX2_HOME", world.path("another node").into());

    world.ok(&["export", "out.git"]);
    assert_eq!(refs_of(&world, "out.git"), refs_of(&world, PROJECT));
    assert!(world.git("out.git", &["cat-file", "commit", "v1"]).contains("BEGIN SSH SIGNATURE"));
    assert_eq!(world.ok(&["import"])["commits"], 0);
}

#[test]
fn a_hub_restored_to_an_earlier_state_imports_again_what_it_lost() {
    let world = World::with_git().imported();
    world.fossil(&["backup", "backup.fossil"]);
    world.git_commit(PROJECT, "later", "2\n");
    world.ok(&["import"]);
    world.await_backoffice();
    world.sh_in("", "rm hub.fossil*; mv backup.fossil hub.fossil");
    assert_eq!(world.ok(&["import"])["commits"], 1);
    assert_eq!(world.cat("trunk", "later"), "2\n");
}

#[test]
fn a_conflict_leaves_trunk_alone_until_it_is_resolved_in_git() {
    let world = World::with_git().imported();
    world.fossil_commit("answer.txt", "42\n", &[]);
    world.git_commit(PROJECT, "answer.txt", "43\n");
    let conflict = json!([{"branch": "main", "files": ["answer.txt"], "kept_on": "main-from-git"}]);
    assert_eq!(world.run(&["import"]).exits(1).json()["conflicts"], conflict);
    assert_eq!((world.cat("trunk", "answer.txt"), world.leaves_on("trunk")), ("42\n".into(), 1));
    assert_eq!(world.cat("main-from-git", "answer.txt"), "43\n");
    let before = refs_of(&world, PROJECT)["refs/heads/main"].clone();
    assert_eq!(world.run(&["export"]).exits(1).json()["rejected"][0]["ref"], "main");
    assert_eq!(refs_of(&world, PROJECT)["refs/heads/main"], before);

    world.ok(&["export", "out.git"]);
    world.try_git(PROJECT, &["pull", "../out.git", "main"]).exits(1);
    world.git_commit(PROJECT, "answer.txt", "44\n");
    assert_eq!(world.ok(&["import"])["commits"], 1);
    assert_eq!((world.cat("trunk", "answer.txt"), world.leaves_on("trunk")), ("44\n".into(), 1));
}

#[test]
fn a_hub_that_began_in_fossil_goes_to_git_and_back_without_its_private_or_shunned_content() {
    let world = World::with_git().init(&[("a", "1\n")], "true");
    world.fossil_commit("hidden", "private words\n", &["--private", "--branch", "secret"]);
    world.fossil_commit("leak", "shunned words\n", &[]);
    world.fossil_commit("spaced", "1\n", &["--branch", "a b"]);
    let all_objects = |folder| world.git(folder, &["cat-file", "--batch-all-objects", "--batch"]);
    let refs = world.export_afresh("out.git");
    assert_eq!(Vec::from_iter(refs.keys()), ["refs/heads/a_b", "refs/heads/main"]);
    assert!(
        all_objects("out.git").contains("shunned words")
            && !all_objects("out.git").contains("private words")
    );

    world.git("", &["clone", "-q", "out.git", "clone"]);
    world.git_commit("clone", "b", "2\n");
    assert_eq!(world.ok(&["import", "clone"])["commits"], 1);
    assert_eq!(world.cat("trunk", "b"), "2\n");

    let leak = ocx2_fossil::hash(b"shunned words\n");
    world.fossil(&["sql", &format!("INSERT INTO shun(uuid, mtime) VALUES('{leak}', now())")]);
    world.ok(&["export", "after.git"]);
    assert!(!all_objects("after.git").contains("shunned words"));
    assert_eq!(world.git("after.git", &["show", "main:b"]), "2");
}

#[test]
fn a_check_in_cannot_claim_a_commit_whose_files_differ_from_its_own() {
    let world = World::with_git().imported();
    let first = world.git(PROJECT, &["rev-parse", "HEAD"]);
    world.git_commit(PROJECT, "answer.txt", "unreviewed\n");
    let repo = Repository::open(&world.hub()).unwrap();
    let tip = repo.resolve_checkin("trunk").unwrap();
    let mut kept = b"ocx2 git objects 1\n".to_vec();
    for (kind, name) in [("commit", "HEAD"), ("tree", "HEAD^{tree}"), ("blob", "HEAD:answer.txt")] {
        let bytes = world
            .program("git")
            .args(["-C", PROJECT, "cat-file", kind, name])
            .output()
            .unwrap()
            .stdout;
        kept.extend(format!("{kind} {}\n", bytes.len()).bytes().chain(bytes));
    }
    let mut forged = repo.checkin(&tip).unwrap();
    forged.tags.retain(|tag| tag.name.starts_with("git-"));
    forged.tags[0].value = Some(world.git(PROJECT, &["rev-parse", "HEAD"]));
    forged.tags[1].value = Some(ocx2_fossil::hash(&kept));
    (forged.parents, forged.date) = (vec![tip], jiff::Timestamp::now());
    let (secret, project_code) =
        (repo.sync_secret("boss").unwrap().unwrap(), repo.project_code().unwrap());
    let artifacts = [kept, Artifact::Checkin(forged).to_bytes().unwrap()];
    let sender = Sender { login: "boss".into(), secret, project_code };
    ocx2_fossil::push(&Endpoint::File(world.hub()), &sender, &artifacts).unwrap();

    world.export_afresh("out.git");
    assert_eq!(world.git("out.git", &["rev-parse", "main^"]), first);
    assert_eq!(world.git("out.git", &["show", "main:answer.txt"]), "41");
}

#[test]
fn a_merge_waits_for_its_second_parent() {
    let world = World::with_git().imported();
    let repo = Repository::open(&world.hub()).unwrap();
    let tip = repo.resolve_checkin("trunk").unwrap();
    let child = |comment: &str, parents| {
        let (comment, user, date) = (comment.into(), "boss".into(), jiff::Timestamp::now());
        let (tags, base) = (Vec::new(), repo.checkin(&tip).unwrap());
        Artifact::Checkin(ocx2_fossil::Checkin { comment, user, date, parents, tags, ..base })
    };
    let side = child("Side", vec![tip.clone()]);
    let merge = child("Merge", vec![tip.clone(), ocx2_fossil::hash(&side.to_bytes().unwrap())]);
    world.push_as("boss", &merge);
    let early = world.run(&["export"]);
    world.push_as("boss", &side);
    world.ok(&["export"]);
    assert_eq!(world.export_afresh("out.git"), refs_of(&world, PROJECT));
    assert_eq!(world.git(PROJECT, &["log", "-1", "--format=%s", "main^2"]), "Side");
    assert_eq!(early.exits(1).json()["rejected"][0]["ref"], "main");
}

#[test]
fn a_check_in_from_git_waits_for_its_commits_own_bytes() {
    let world = World::with_git().imported();
    world.git(PROJECT, &["commit", "-q", "--allow-empty", "-m", "Later"]);
    let commit = world.git(PROJECT, &["cat-file", "commit", "HEAD"]) + "\n";
    let kept = format!("ocx2 git objects 1\ncommit {}\n{commit}", commit.len()).into_bytes();
    let repo = Repository::open(&world.hub()).unwrap();
    let tip = repo.resolve_checkin("trunk").unwrap();
    let mut later = repo.checkin(&tip).unwrap();
    later.tags.retain(|tag| tag.name.starts_with("git-"));
    later.tags[0].value = Some(world.git(PROJECT, &["rev-parse", "HEAD"]));
    later.tags[1].value = Some(ocx2_fossil::hash(&kept));
    (later.parents, later.date) = (vec![tip], jiff::Timestamp::now());
    world.push_as("boss", &Artifact::Checkin(later));
    assert_eq!(world.run(&["export", "out.git"]).exits(1).json()["rejected"][0]["ref"], "main");

    let (secret, project_code) =
        (repo.sync_secret("boss").unwrap().unwrap(), repo.project_code().unwrap());
    let sender = Sender { login: "boss".into(), secret, project_code };
    ocx2_fossil::push(&Endpoint::File(world.hub()), &sender, &[kept]).unwrap();
    world.ok(&["export", "out.git"]);
    assert_eq!(refs_of(&world, "out.git"), refs_of(&world, PROJECT));
}
