//! Branches, names and ancestry.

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
