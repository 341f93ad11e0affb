//! Fossil reads what we write, and we read what Fossil writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ocx2_fossil::*;

use crate::hub::*;

const AWKWARD: &str = " -a \\s\\n\\\\ \"q\" $$x$$\r\n\tZ 0\x0b\x0c\x01é😀 \n";

fn every_kind(trunk: &String) -> Vec<Artifact> {
    let (date, user, mimetype) = (at(0), || "bot".to_owned(), || Some("text/x-markdown".into()));
    let some = |text: &str| Some(format!("{text}{AWKWARD}"));
    let text = |text: &str| some(text).unwrap();
    let (title, mut kinds) = (some("a-thread"), Vec::new());
    let first = ForumPost { date, user: user(), title, text: text("a-post"), ..Default::default() };
    let root = Some(hash(&Artifact::Forum(first.clone()).to_bytes().unwrap()));
    let later =
        ForumPost { root: root.clone(), date: at(1), mimetype: mimetype(), ..first.clone() };
    let reply = ForumPost { title: None, reply_to: root.clone(), ..later.clone() };
    kinds.extend([first, reply, ForumPost { edit_of: root, ..later }].map(Artifact::Forum));

    let fields = [("title", text("a-ticket")), ("+comment", text("")), ("status", String::new())];
    let fields = fields.map(|(name, value)| (name.to_owned(), value)).into();
    kinds.push(Artifact::Ticket(TicketChange { ticket: ticket(), date, user: user(), fields }));
    let tags = vec![
        tag(TagKind::Propagate, "a tag", Some(trunk), Some("")),
        tag(TagKind::Add, "ci", Some(trunk), Some(AWKWARD)),
        tag(TagKind::Cancel, "old", Some(trunk), None),
    ];
    kinds.push(Artifact::Control(Control { date, user: user(), tags }));
    let (name, file) = ("a log.txt".into(), Some(hash(b"content")));
    let log = Attachment { name, target: ticket(), file, comment: some(""), date, user: user() };
    kinds.push(Artifact::Attachment(log));
    let name = "session/a page".into();
    let page =
        WikiPage { name, date, user: user(), parent: None, mimetype: mimetype(), text: text("") };
    kinds.push(Artifact::Wiki(WikiPage { date: at(-1), text: String::new(), ..page.clone() }));
    kinds.push(Artifact::Wiki(page));
    let (id, comment) = ("b2".repeat(20), text("a-note"));
    let note =
        TechNote { id, comment, at: at(9), date, user: user(), mimetype: None, text: text("") };
    kinds.push(Artifact::TechNote(TechNote { date: at(-1), ..note.clone() }));
    kinds.push(Artifact::TechNote(note));
    kinds.push(Artifact::Checkin(Checkin { date, ..checkin("", &[trunk], vec![]) }));
    kinds.push(Artifact::Checkin(Checkin { date, ..checkin(&text("a-checkin"), &[], vec![]) }));
    kinds
}

#[test]
fn every_kind_is_accepted_shown_and_rebuilt() {
    on_both(|hub| {
        let kinds = every_kind(&hub.repository.resolve_checkin("trunk").unwrap());
        let bytes: Vec<_> = kinds.iter().map(|kind| kind.to_bytes().unwrap()).collect();
        hub.push("bot", &[b"content".to_vec()]);
        let hashes = hub.push("bot", &bytes);
        let server = hub.serve();
        let cookie = web_login(&server.url, "admin", &hub.password).unwrap();
        for _before_and_after_rebuild in 0..2 {
            for ((kind, bytes), name) in kinds.iter().zip(&bytes).zip(&hashes) {
                assert!(looks_like_artifact(bytes));
                assert_eq!(hub.repository.artifact(name).unwrap().as_ref(), Some(kind));
                let arrival = hub.repository.arrival(name).unwrap();
                assert_eq!(arrival.and_then(|a| a.sender).as_deref(), Some("bot"), "{kind:?}");
            }
            let timeline = server.page(&cookie, "timeline?y=all&n=100");
            for shown in ["a-thread", "a-ticket", "a-note", "a-checkin", "a log.txt", "a page"] {
                assert!(timeline.contains(shown), "{shown} is not in {timeline}");
            }
            assert!(server.page(&cookie, &format!("forumpost/{}", hashes[0])).contains("a-post"));
            let stored = |query| hub.repository.sql().query_row(query, [], |row| row.get(0));
            assert_eq!(stored("SELECT comment FROM ticket"), Ok(AWKWARD.to_owned()));
            let ci = "SELECT value FROM tagxref JOIN tag USING(tagid) WHERE tagname = 'ci'";
            assert_eq!(stored(ci), Ok(AWKWARD.to_owned()));
            assert_eq!(hub.repository.wiki_names("session/").unwrap(), ["session/a page"]);
            assert_eq!(hub.repository.wiki_versions("session/a page").unwrap().len(), 2);
            hub.rebuild();
        }
    });
}

#[test]
fn fossil_opens_our_checkin() {
    on_both(|hub| {
        let trunk = hub.repository.resolve_checkin("trunk").unwrap();
        let mut first = checkin("first", &[&trunk], vec![]);
        let names =
            ["a b", "a!b", "a/b", "-x", ".dot", "é😀", "new\nline", "t\tab", "*?[", "x ", "'\""];
        first.files = names.map(|name| (name.to_owned(), plain(b"content"))).into();
        first.files.insert("empty".into(), plain(b""));
        first.files.insert("run".into(), File { mode: Mode::Executable, ..plain(b"content") });
        first.files.insert("link".into(), File { mode: Mode::Link, ..plain(b"content") });
        hub.push("bot", &[b"content".to_vec(), vec![]]);
        let mut second = checkin("second", &[&hub.send(Artifact::Checkin(first.clone()))], vec![]);
        second.files = first.files;
        second.files.remove("a b");
        second.files.insert("c d".into(), plain(b"content"));
        second.renames.insert("c d".into(), "a b".into());
        let name = hub.send(Artifact::Checkin(second.clone()));

        assert_eq!(hub.repository.files(&name).unwrap(), second.files);
        assert_eq!(hub.repository.checkin(&name).unwrap().renames, second.renames);
        assert_eq!(hub.repository.content(&hash(b"")).unwrap(), b"");
        program::set_setting(&hub.path, "allow-symlinks", Some("1")).unwrap();
        hub.stock(&["open", "../hub.fossil"]);
        let tree = hub.file("tree");
        for name in names[1..].iter().chain(&["c d"]) {
            assert_eq!(fs::read(tree.join(name)).unwrap(), b"content");
        }
        assert_eq!(fs::read_link(tree.join("link")).unwrap().to_str(), Some("content"));
        assert_ne!(fs::metadata(tree.join("run")).unwrap().permissions().mode() & 0o100, 0);
        assert_eq!(open_checkout_repository(&tree.join("a")).unwrap(), hub.repository.path());
        assert_eq!(open_checkout_repository(hub.folder.path()), None);
        hub.rebuild();
    });
}

#[test]
fn we_read_what_fossil_writes() {
    on_both(|hub| {
        let version = |n: usize| (0..200 + n).map(|i| format!("line {i}\n")).collect::<String>();
        hub.stock(&["open", "../hub.fossil"]);
        fs::write(hub.file("tree/gone"), "gone").unwrap();
        for n in 0..4 {
            fs::write(hub.file("tree/a file"), version(n)).unwrap();
            hub.stock(&["addremove"]);
            hub.stock(&["commit", "--hash", "-m", "a change"]);
        }
        hub.stock(&["rm", "--hard", "gone"]);
        hub.stock(&["commit", "--hash", "--delta", "-m", "a delta"]);
        hub.fossil(&["ticket", "add", "title", "a title"]);
        hub.fossil(&["tag", "add", "release", "trunk"]);
        hub.fossil(&["wiki", "create", "page", "a file"]);
        hub.fossil(&["wiki", "create", "note", "a file", "--technote", "2020-01-02 03:04:05"]);
        hub.fossil(&["attachment", "add", "page", "a file"]);

        let repository = &hub.repository;
        let deltas = repository.sql().query_row("SELECT count(*) FROM delta", [], |row| row.get(0));
        assert!(deltas.is_ok_and(|count: i64| count >= 3));
        for text in (0..4).map(version) {
            assert_eq!(repository.content(&hash(text.as_bytes())).unwrap(), text.as_bytes());
        }
        let tip = repository.resolve_checkin("release").unwrap();
        assert!(repository.checkin(&tip).unwrap().baseline.is_some());
        let files = [("a file".to_owned(), plain(version(3).as_bytes()))];
        assert_eq!(repository.files(&tip).unwrap(), files.into());
        let (arrivals, _) = repository.arrivals(&Cursor::default(), 100).unwrap().unwrap();
        let kind = |arrival: &Arrival| {
            let artifact = repository.artifact(&arrival.hash).unwrap().unwrap();
            assert_eq!(artifact.user(), "admin");
            format!("{artifact:?}").split('(').next().unwrap().to_owned()
        };
        let kinds: Vec<_> = arrivals.iter().map(kind).collect();
        assert_eq!(kinds[..6], ["Checkin"; 6]);
        assert_eq!(kinds[6..], ["Ticket", "Control", "Wiki", "TechNote", "Attachment"]);
    });
}

#[test]
fn the_guard_covers_all_that_fossil_parses() {
    on_both(|hub| {
        let ticket = String::from_utf8(comment_bytes("hello", 0)).unwrap();
        let (cards, _) = ticket.rsplit_once("Z ").unwrap();
        let zeros = "0".repeat(32);
        let signed = |scheme: &str, blank: &str| {
            format!(
                "-----BEGIN {scheme} SIGNED MESSAGE-----\nHash: SHA1\n{blank}{ticket}\
                -----BEGIN {scheme} SIGNATURE-----\nx\n-----END {scheme} SIGNATURE-----\n"
            )
        };
        let summed = |cards: &str| {
            format!("{cards}Z {}\n", hex::encode(<md5::Md5 as md5::Digest>::digest(cards)))
        };
        let cluster = summed(&format!("M {}\n", hash(b"")));
        let parsed = |text: &str| {
            fs::write(hub.file("tree/sample"), text).unwrap();
            !hub.fossil(&["test-parse-manifest", "sample"]).contains("ERROR")
        };
        for text in [signed("PGP", "\n"), signed("PGP", "\r\n"), cluster] {
            assert!(parsed(&text) && looks_like_artifact(text.as_bytes()), "{text}");
        }
        let doubtful = [
            signed("SSH", "\n"),
            format!("{ticket}A\n"),
            format!("{ticket}U\n"),
            format!("{cards}Z {zeros}\nA\n"),
            format!("Z {zeros}\n{cards}"),
        ];
        assert!(doubtful.iter().all(|text| looks_like_artifact(text.as_bytes())));
        let bare_first_card = summed("C\nD 2026-01-01T00:00:00\n");
        let (followed, preceded) = (format!("{ticket}more\n"), format!("\n{ticket}"));
        for text in ["", "A note\n", "Z 1\n", cards, &followed, &preceded, &bare_first_card] {
            assert!(!parsed(text) && !looks_like_artifact(text.as_bytes()), "{text}");
            assert_eq!(Artifact::parse(text.as_bytes()), None, "{text}");
        }
        assert_eq!(Artifact::parse(signed("PGP", "\n").as_bytes()), Some(comment("hello", 0)));
    });
}
