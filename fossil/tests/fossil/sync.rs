//! Pushing, refusals and clones.

use std::fs;

use ocx2_fossil::*;

use crate::hub::*;

#[test]
fn refusals_name_their_cause_and_store_nothing() {
    on_both(|hub| {
        let server = hub.serve();
        let (entry, bot) = ([comment_bytes("hello", 0)], hub.sender("bot"));
        for endpoint in [Endpoint::File(hub.path.clone()), Endpoint::Url(server.url.clone() + "/")]
        {
            for (sender, cause) in [
                (hub.sender("guest"), "may not write"),
                (Sender { secret: "0".repeat(40), ..bot.clone() }, "password"),
                (Sender { login: "stranger".into(), ..bot.clone() }, "password"),
                (Sender { project_code: "0".repeat(40), ..bot.clone() }, "another project"),
            ] {
                let error = push(&endpoint, &sender, &entry).unwrap_err();
                assert!(
                    error.kind == ErrorKind::Refused && error.message.contains(cause),
                    "{error}"
                );
            }
        }
        assert!(!hub.repository.has(&hash(&entry[0])).unwrap());
        assert_eq!(web_login(&server.url, "bot", "wrong").unwrap_err().kind, ErrorKind::Refused);
        push(&Endpoint::Url(server.url.clone()), &bot, &entry).unwrap();
        assert!(hub.repository.arrival(&hash(&entry[0])).unwrap().is_some());

        fs::write(hub.file("text"), "no repository\n".repeat(512)).unwrap();
        for name in ["text", "absent", "tree"] {
            let error = push(&Endpoint::File(hub.file(name)), &bot, &entry).unwrap_err();
            assert!(
                error.kind == ErrorKind::BadInput && error.message.contains("repository"),
                "{error}"
            );
            assert_eq!(Repository::open(&hub.file(name)).unwrap_err().kind, ErrorKind::BadInput);
        }
    });
}

#[test]
fn pushes_at_once_all_arrive_and_leave_no_process() {
    on_both(|hub| {
        let (endpoint, bot) = (&Endpoint::File(hub.path.clone()), &hub.sender("bot"));
        std::thread::scope(|scope| {
            for pusher in ["a", "b", "c", "d", "e", "f"] {
                scope.spawn(move || {
                    (0..4).for_each(|n| push(endpoint, bot, &[comment_bytes(pusher, n)]).unwrap());
                });
            }
        });
        assert_eq!(hub.repository.arrivals(&Cursor::default(), 99).unwrap().unwrap().0.len(), 25);
        // A backoffice process that waited for its turn would stay a minute.
        eventually(|| {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            let mut lines = processes.flat_map(|p| fs::read_to_string(p.path().join("cmdline")));
            !lines.any(|line| line.contains(hub.path.to_str().unwrap()))
        });
    });
}

#[test]
fn a_clone_pulls_keeps_no_secret_and_sends_by_stock_sync() {
    on_both(|hub| {
        let server = hub.serve();
        program::set_capabilities(&hub.path, "nobody", "").unwrap();
        program::set_capabilities(&hub.path, "second bot", "gi").unwrap();
        let (path, bot) = (hub.file("clone.fossil"), hub.sender("second bot"));
        let wrong = Sender { secret: "0".repeat(40), ..bot.clone() };
        for sender in [&wrong, &hub.sender("guest")] {
            let error = clone(&server.url, sender, &path).unwrap_err();
            assert!(error.kind == ErrorKind::Refused && !path.exists(), "{error}");
        }
        clone(&server.url, &bot, &path).unwrap();
        let news = hub.send(comment("news", 0));
        let trunk = hub.repository.resolve_checkin("trunk").unwrap();
        for side in ["a fork", "is no failure"] {
            hub.send(Artifact::Checkin(checkin(side, &[&trunk], vec![])));
        }
        for sender in [&wrong, &hub.sender("guest")] {
            let error = pull(&path, &server.url, sender).unwrap_err();
            assert_eq!(error.kind, ErrorKind::Refused, "{error}");
        }
        pull(&path, &server.url, &bot).unwrap();
        assert!(!String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(&bot.secret));

        let copy = Repository::open(&path).unwrap();
        assert!(copy.is_clone().unwrap() && !hub.repository.is_clone().unwrap());
        assert_eq!(copy.setting("last-sync-pw"), Ok(None));
        assert_eq!(copy.default_user().unwrap(), "second bot");
        assert!(copy.arrival(&news).unwrap().is_some());
        let local = [comment_bytes("offline", 1), b"a file".to_vec(), vec![]];
        for login in ["second bot", "unknown here"] {
            push_unchecked(&path, login, &local).unwrap();
        }
        assert_eq!(copy.arrival(&hash(&local[0])).unwrap().unwrap().sender.unwrap(), "second bot");
        let url = server.url.replace("//", &format!("//admin:{}@", hub.password));
        hub.stock(&["sync", "--once", &url, "--user", "second bot", "-R", "../clone.fossil"]);
        assert!(hub.repository.arrival(&hash(&local[0])).unwrap().is_some());
        assert!(local.iter().all(|bytes| hub.repository.has(&hash(bytes)).unwrap()));

        let url = server.url.clone();
        drop(server);
        for error in [pull(&path, &url, &bot), push(&Endpoint::Url(url), &bot, &local)] {
            assert!(error.clone().unwrap_err().message.contains("cannot reach"), "{error:?}");
        }
    });
}

#[test]
fn loopback_is_never_proxied() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    if again_with(&[("ALL_PROXY", &address), ("NO_PROXY", "exempt.test"), ("no_proxy", "")]) {
        return;
    }
    let agent = http_agent();
    let direct = |url: &str| agent.config().proxy().unwrap().is_no_proxy(&url.parse().unwrap());
    let exempt = ["http://localhost:1", "http://127.0.0.1", "http://[::1]:1", "http://exempt.test"];
    assert_eq!(exempt.map(direct), [true; 4]);
    assert!(!direct("https://hub.test"));
}

#[test]
fn a_broken_reply_is_never_a_success() {
    use std::io::{Read, Write};
    let sync = "200 OK\r\nContent-Type: application/x-fossil-uncompressed";
    let replies = [
        String::new(),
        "HTTP/1.0 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n".into(),
        "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: 6\r\n\r\n<p>hi\n".into(),
        format!("HTTP/1.0 {sync}\r\nContent-Length: 700\r\n\r\n# cut\n"),
    ];
    on_both(|hub| {
        let bot = hub.sender("bot");
        let pushing = |url: &str| push(&Endpoint::Url(url.into()), &bot, &[]);
        let pulling = |url: &str| pull(&hub.path, url, &bot);
        for reply in &replies {
            for action in [&pushing as &dyn Fn(&str) -> Result<()>, &pulling] {
                let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
                let url = format!("http://{}", listener.local_addr().unwrap());
                let reply = reply.clone();
                let server = std::thread::spawn(move || {
                    let (mut stream, _) = listener.accept().unwrap();
                    stream.read_exact(&mut [0]).unwrap();
                    stream.write_all(reply.as_bytes()).unwrap();
                    let _ = stream.shutdown(std::net::Shutdown::Write);
                    let _ = stream.read_to_end(&mut Vec::new());
                });
                assert_eq!(action(&url).unwrap_err().kind, ErrorKind::Unavailable);
                server.join().unwrap();
            }
        }
    });
}
