//! Branches, names and ancestry.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ocx2_fossil::*;

use crate::hub::*;

#[test]
fn branches_follow_the_branch_tag_and_the_order_of_receipt() {
    on_both(|hub| {
        let repository = &hub.repository;
        let commit = |text, parents: &[&String], tags| {
            hub.send(Artifact::Checkin(checkin(text, parents, tags)))
        };
        let root = repository.resolve_checkin(&repository.main_branch().unwrap()).unwrap();
        let base = commit("base", &[&root], vec![]);
        let trunk = commit("trunk", &[&base], vec![]);
        let side = tag(TagKind::Propagate, "branch", None, Some("side"));
        let side = commit("side", &[&base], vec![side, tag(TagKind::Add, "sym-trunk", None, None)]);
        assert_eq!(repository.resolve_checkin("trunk").unwrap(), trunk);
        assert_eq!(repository.resolve_checkin(&side[..10].to_uppercase()).unwrap(), side);
        assert_eq!(repository.branch_of(&side).unwrap().as_deref(), Some("side"));
        assert_eq!(repository.common_ancestor(&trunk, &side).unwrap(), Some(base.clone()));
        assert!(!repository.is_ancestor(&side, &trunk).unwrap());

        let merge = commit("merge", &[&trunk, &side], vec![]);
        assert!(repository.is_ancestor(&side, &merge).unwrap());
        assert!(!repository.is_ancestor(&merge, &root).unwrap());
        assert_eq!(repository.common_ancestor(&merge, &side).unwrap(), Some(side.clone()));
        assert_eq!(repository.common_ancestor(&merge, &ticket()).unwrap(), None);
        let backdated = Checkin { date: at(0), ..checkin("fork", &[&base], vec![]) };
        let fork = hub.send(Artifact::Checkin(backdated));
        assert_eq!(repository.leaves("trunk").unwrap(), [fork, merge]);

        assert_eq!(repository.branch_tip("side").unwrap(), Some(side.clone()));
        hub.fossil(&["tag", "add", "--raw", "closed", &side]);
        assert_eq!(repository.branch_tip("side").unwrap(), None);
        assert_eq!(repository.resolve_checkin("side").unwrap(), side);
        assert!(
            repository.branch_exists("side").unwrap() && !repository.branch_exists("x").unwrap()
        );
        let entry = hub.send(comment("no check-in", 0));
        for name in ["", "nothing", "*", &entry] {
            assert_eq!(repository.resolve_checkin(name).unwrap_err().kind, ErrorKind::BadInput);
        }
    });
}

#[test]
fn an_ambiguous_prefix_names_its_candidates() {
    let hub = Hub::new();
    let mut seen = std::collections::HashMap::new();
    let mut contents = (0..).map(|number: u32| number.to_string().into_bytes());
    let pair = contents.find_map(|b| Some([seen.insert(hash(&b)[..4].to_owned(), b.clone())?, b]));
    let hashes = hub.push("bot", &pair.unwrap());
    let error = hub.repository.resolve(&hashes[0][..4]).unwrap_err();
    assert!(hashes.iter().all(|name| error.message.contains(name)), "{error}");
    assert_eq!(hub.repository.resolve(&hashes[0][..12]).unwrap(), hashes[0]);
}

/// Counts SQLite's steps, under the statistics of a nearly empty repository.
#[test]
fn reads_cost_no_more_as_the_repository_grows() {
    on_both(|hub| {
        let mut tip = hub.repository.resolve_checkin("trunk").unwrap();
        tip = hub.send(Artifact::Checkin(checkin("first", &[&tip], vec![])));
        let statistics = "ANALYZE repository; CREATE TABLE repository.old AS
            SELECT * FROM repository.sqlite_stat1";
        hub.fossil(&["sql", statistics]);
        let mut steps_after = |more: i64| {
            let (mut batch, mut parent) = (Vec::new(), String::new());
            for n in 0..more {
                batch.push(comment_bytes(&more.to_string(), n));
                let next = Artifact::Checkin(checkin("next", &[&tip], vec![])).to_bytes().unwrap();
                parent = std::mem::replace(&mut tip, hash(&next));
                batch.push(next);
            }
            hub.push("bot", &batch);
            let (_, cursor) = hub.repository.arrivals(&Cursor::default(), 999).unwrap().unwrap();
            let entry = hub.send(comment("new", more));
            let stale = "DELETE FROM sqlite_stat1; INSERT INTO sqlite_stat1 SELECT * FROM old";
            rusqlite::Connection::open(&hub.path).unwrap().execute_batch(stale).unwrap();

            let mut repository = Repository::open(&hub.path).unwrap();
            let steps = Arc::new(AtomicUsize::new(0));
            let counter = steps.clone();
            let count = move || counter.fetch_add(1, Relaxed) == usize::MAX;
            repository.sql_mut().progress_handler(1, Some(count)).unwrap();
            let (new, cursor) = repository.arrivals(&cursor, 9).unwrap().unwrap();
            assert_eq!(new, [repository.arrival(&entry).unwrap().unwrap()]);
            assert_eq!(repository.arrivals(&cursor, 9).unwrap().unwrap().0, []);
            assert!(repository.has(&tip).unwrap() && repository.files(&tip).unwrap().is_empty());
            assert_eq!(repository.resolve_checkin("trunk"), repository.resolve(&tip[..12]));
            assert_eq!(repository.branch_of(&tip).unwrap().unwrap(), "trunk");
            assert!(!repository.branch_exists("x").unwrap());
            assert!(repository.is_ancestor(&parent, &tip).unwrap());
            assert!(repository.wiki_versions("x").unwrap().is_empty());
            assert!(repository.wiki_names("x").unwrap().is_empty());
            steps.load(Relaxed)
        };
        let (small, large) = (steps_after(2), steps_after(200));
        assert!(large < small + 200, "{small} steps became {large}");
    });
}

#[test]
fn a_long_chain_of_deltas_is_read_in_any_order_without_walking_it_for_each_version() {
    const VERSIONS: usize = 300;
    let (hub, mut lines) = (Hub::new(), vec![String::from("an unchanged line\n"); VERSIONS]);
    let mut parent = hub.repository.resolve_checkin("trunk").unwrap();
    let (mut versions, mut artifacts) = (Vec::new(), Vec::new());
    for number in 0..VERSIONS {
        lines[number] = format!("line {number} has changed\n");
        let content = lines.concat().into_bytes();
        let files = [("lock".into(), plain(&content))].into();
        let commit =
            Checkin { files, date: at(number as i64), ..checkin("change", &[&parent], vec![]) };
        let manifest = Artifact::Checkin(commit).to_bytes().unwrap();
        parent = hash(&manifest);
        artifacts.extend([content.clone(), manifest]);
        versions.push(content);
    }
    hub.push("bot", &artifacts);
    let (mut repository, steps) =
        (Repository::open(&hub.path).unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = steps.clone();
    let count = move || counter.fetch_add(1, Relaxed) == usize::MAX;
    repository.sql_mut().progress_handler(1, Some(count)).unwrap();
    let read_all = |order: &dyn Fn(usize) -> usize| {
        for version in (0..VERSIONS).map(|place| &versions[order(place)]) {
            assert!(repository.has(&hash(version)).unwrap());
            assert_eq!(&repository.content(&hash(version)).unwrap(), version);
        }
        assert!(!repository.has(&hash(b"absent")).unwrap());
        steps.swap(0, Relaxed)
    };
    let unaided = read_all(&|place| place);
    let orders: [&dyn Fn(usize) -> usize; 3] =
        [&|it| it, &|it| VERSIONS - 1 - it, &|it| it * 7 % VERSIONS];
    for order in orders {
        let steps = repository.reading_history(|| read_all(order));
        assert!(steps * 10 < unaided, "{steps} of SQLite's steps, against {unaided}");
    }
}
