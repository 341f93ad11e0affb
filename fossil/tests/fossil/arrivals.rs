//! Each artifact is given out once, with its true sender, however late it becomes readable.

use std::fs;

use ocx2_fossil::*;

use crate::hub::*;
use crate::writers::beside_a_writer;

struct Follower<'a>(&'a Hub, Cursor);

impl<'a> Follower<'a> {
    fn caught_up(hub: &'a Hub) -> Self {
        let mut follower = Self(hub, Cursor::default());
        follower.page(usize::MAX);
        follower
    }

    fn page(&mut self, limit: usize) -> Vec<String> {
        let (arrivals, next) = self.0.repository.arrivals(&self.1, limit).unwrap().unwrap();
        self.1 = serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap();
        arrivals.into_iter().map(|arrival| arrival.hash).collect()
    }

    #[track_caller]
    fn expect(&mut self, hashes: &[&String]) {
        assert_eq!(self.page(100).iter().collect::<Vec<_>>(), hashes);
        assert_eq!(self.page(100), [""; 0]);
    }
}

fn mention(name: &str) -> Artifact {
    let (target, file, user) = (ticket(), Some(name.to_owned()), "bot".into());
    Artifact::Attachment(Attachment {
        name: "a".into(),
        target,
        file,
        user,
        date: at(0),
        comment: None,
    })
}

#[test]
fn order_and_sender_come_from_the_receive_log() {
    on_both(|hub| {
        let mut follower = Follower::caught_up(hub);
        let batch = [comment_bytes("c", 9), comment_bytes("a", 5), comment_bytes("b", 5)];
        let mut first = hub.push("second bot", &batch);
        let backdated = hub.push("bot", &[comment_bytes("old", -99), b"a file".to_vec()]);
        hub.push("bot", &batch);
        first.rotate_left(1);
        first[..2].sort();
        assert_eq!(follower.page(1), first);
        hub.rebuild();
        follower.expect(&[&backdated[0]]);
        let arrival = hub.repository.arrival(&first[0]).unwrap().unwrap();
        assert_eq!(arrival.sender.as_deref(), Some("second bot"));
        assert!(arrival.received.duration_until(jiff::Timestamp::now()).as_secs().abs() < 3600);
        assert_eq!(hub.repository.arrival(&backdated[1]).unwrap(), None);
    });
}

#[test]
fn a_filled_phantom_comes_in_its_turn() {
    on_both(|hub| {
        let (mut follower, mut slow) = (Follower::caught_up(hub), Follower::caught_up(hub));
        let late = hash(&comment_bytes("late", 0));
        let orphan = hub.send(Artifact::Checkin(checkin("child", &[&late], vec![])));
        let attachment = hub.send(mention(&late));
        assert!(!hub.repository.has(&late).unwrap());
        follower.expect(&[&orphan, &attachment]);
        hub.send(comment("late", 0));
        assert!(hub.repository.has(&late).unwrap());
        follower.expect(&[&late]);
        assert_eq!([0; 4].map(|_| slow.page(1)).concat(), [orphan, attachment, late]);
    });
}

#[test]
fn a_delta_manifest_waits_for_its_baseline() {
    on_both(|hub| {
        let mut follower = Follower::caught_up(hub);
        let base = Artifact::Checkin(checkin("base", &[], vec![]));
        let name = hash(&base.to_bytes().unwrap());
        let delta = Checkin { baseline: Some(name.clone()), ..checkin("delta", &[&name], vec![]) };
        let delta = hub.send(Artifact::Checkin(delta));
        let mut given = follower.page(100);
        hub.send(base);
        given.extend(follower.page(100));
        assert_eq!(given, [delta, name]);
    });
}

#[test]
fn a_delta_waits_for_its_base() {
    on_both(|hub| {
        let mut follower = Follower::caught_up(hub);
        let (base, late) = (b"a base".to_vec(), comment_bytes("late", 0));
        fs::write(hub.file("tree/base"), &base).unwrap();
        fs::write(hub.file("tree/late"), &late).unwrap();
        hub.stock(&["test-delta-create", "base", "late", "delta"]);
        let (delta, late) = (fs::read_to_string(hub.file("tree/delta")).unwrap(), hash(&late));
        let code = hub.repository.project_code().unwrap();
        let cards = format!("push 0 {code}\nfile {late} {} {}\n{delta}", hash(&base), delta.len());
        program::set_capabilities(&hub.path, "nobody", "i").unwrap();
        let server = hub.serve();
        let request = http_agent().post(format!("{}/xfer", server.url));
        request.content_type("application/x-fossil-debug").send(cards).unwrap();
        let between = hub.send(comment("between", 0));
        follower.expect(&[&between]);
        assert!(!hub.repository.has(&late).unwrap() && hub.repository.content(&late).is_err());
        hub.push("bot", &[base]);
        follower.expect(&[&late]);
        assert_eq!(hub.repository.artifact(&late).unwrap(), Some(comment("late", 0)));
    });
}

#[test]
fn a_held_post_comes_when_approved_and_a_rejected_one_hides_nothing() {
    on_both(|hub| {
        let server = hub.serve();
        let guest = web_login(&server.url, "guest", "pass word&").unwrap();
        let admin = web_login(&server.url, "admin", &hub.password).unwrap();
        let hold = |title| -> String {
            let form = [
                ("title", title),
                ("content", "text"),
                ("mimetype", "text/plain"),
                ("submit", "1"),
            ];
            server.submit(&guest, "forume1", &form);
            let held = "SELECT uuid FROM blob JOIN private USING(rid) ORDER BY rid DESC";
            hub.repository.sql().query_row(held, [], |row| row.get(0)).unwrap()
        };
        let moderate = |post: &str, verdict| {
            server.submit(&admin, &format!("forume2?fpid={post}&edit"), &[(verdict, "1")]);
        };
        let mut follower = Follower::caught_up(hub);
        let (good, bad) = (hold("good"), hold("bad"));
        follower.expect(&[]);
        assert_eq!(hub.repository.arrival(&good).unwrap(), None);
        assert!(hub.repository.content(&good).is_err() && hub.repository.resolve(&good).is_err());
        beside_a_writer(&hub.path, || moderate(&bad, "reject"));
        let in_its_row = hub.send(comment("next", 0));
        follower.expect(&[&in_its_row]);
        moderate(&good, "approve");
        follower.expect(&[&good]);
        assert_eq!(hub.repository.arrival(&good).unwrap().unwrap().sender.unwrap(), "guest");
        assert!(matches!(hub.repository.artifact(&good), Ok(Some(Artifact::Forum(_)))));
    });
}

#[test]
fn a_cursor_fits_only_its_own_history() {
    on_both(|hub| {
        let shunned = hub.send(comment("regretted", 0));
        hub.fossil(&["backup", "../backup.fossil"]);
        hub.send(comment("lost", 0));
        let Follower(_, cursor) = Follower::caught_up(hub);
        let backup = hub.file("backup.fossil");
        let others = [comment_bytes("other", 0), comment_bytes("more", 0)];
        push(&Endpoint::File(backup.clone()), &hub.sender("bot"), &others).unwrap();
        assert_eq!(Repository::open(&backup).unwrap().arrivals(&cursor, 9), Ok(None));
        assert_eq!(Hub::new().repository.arrivals(&cursor, 9), Ok(None));
        hub.fossil(&["sql", &format!("INSERT INTO shun(uuid) VALUES('{shunned}')")]);
        hub.rebuild();
        assert_eq!(hub.repository.arrivals(&cursor, 9), Ok(None));
        Follower::caught_up(hub).expect(&[]);
    });
}
