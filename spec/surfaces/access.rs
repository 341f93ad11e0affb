//! Who gets through the port that `up` opens, and who can read the hub's file.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use super::browser::behind_proxy;
use super::{Visitor, answer_to, parse};
use crate::support::{PROGRAM, World, processes_with, run};

const SOURCE: &str = "/doc/trunk/plan.txt";
const GIT_REFS: &str = "/ext/git/hub.git/info/refs?service=git-upload-pack";

fn private_hub(world: World) -> World {
    world.init(&[("plan.txt", "The hidden plan\n")], "true")
}

/// Sends these very bytes, and gives the whole reply.
fn exchange(url: &str, request: &[u8]) -> String {
    let mut front = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    front.write_all(request).unwrap();
    let mut reply = Vec::new();
    front.read_to_end(&mut reply).unwrap();
    String::from_utf8_lossy(&reply).into()
}

fn a_proxy_publishes_nothing(world: World) {
    let world = private_hub(world);
    let (record, direct) = (world.ticket("The hidden ticket"), world.up());
    let (_proxy, url) = behind_proxy(&world, &direct);
    let [owner, visitor] = [&direct, &url].map(|url| Visitor::anonymous(&world, url));
    let thread = format!("/ext/ocx2/thread?record={record}");
    let pages = [
        (SOURCE.into(), 302, "hidden plan"),
        (format!("/tktview/{record}"), 302, "hidden ticket"),
        (thread.clone(), 302, "hidden ticket"),
        (format!("{thread}&json"), 403, "hidden ticket"),
        (GIT_REFS.into(), 401, "refs/heads/"),
    ];
    let ann = Visitor::signed_in(&world, &url, "ann", "i");
    let own_host = direct.replace("http://", "Host: ");
    for (page, refusal, words) in &pages {
        assert!(owner.fetch(page, &[]).1.contains(words), "{page}");
        assert!(ann.fetch(page, &[]).1.contains(words), "{page}");
        assert!(visitor.fetch(page, &["-u", "ann:open-sesame"]).1.contains(words), "{page}");
        for more in [&[][..], &["-u", "ann:wrong"], &["-H", &own_host]] {
            assert_eq!(visitor.fetch(page, more).0, *refusal, "{page} {more:?}");
        }
    }
    assert_eq!(parse(&visitor.fetch("/ext/ocx2/token", &[]).1)["error"]["code"], "refused");
    let form = visitor.fetch(SOURCE, &["-L"]).1;
    assert!(form.contains("name=\"p\"") && form.contains(&SOURCE[1..]), "{form}");
    assert_eq!(visitor.fetch("/style.css", &[]).0, 200);

    // Fossil's login page shows everyone the password of `anonymous`.
    world.sql("REPLACE INTO config(name, value) VALUES('auto-captcha', '1')");
    let form = visitor.fetch("/login", &[]).1.replace('\'', "\"");
    let field = |start| form.split_once(start).unwrap().1.split('"').next().unwrap();
    let fields =
        format!("u=anonymous&cs={}&p={}", field("name=\"cs\" value=\""), field("data-af=\""));
    assert_eq!(visitor.fetch("/login", &["-d", &fields, "-c", &visitor.jar]).0, 302);
    assert!(std::fs::read_to_string(world.path(&visitor.jar)).unwrap().contains("anonymous"));
    assert_eq!(visitor.fetch(SOURCE, &[]).0, 302);

    world.fossil(&["user", "capabilities", "ann", ""]);
    assert_eq!(ann.fetch(SOURCE, &["-u", "ann:open-sesame"]).0, 302);
    world.ok(&["settings", "public=true"]);
    assert!(visitor.fetch(SOURCE, &[]).1.contains("hidden plan"));
    world.fossil_in("", &["clone", "--no-open", &url, "public.fossil"]).exits(0);
    world.ok(&["settings", "public=null"]);

    let wrong = url.replace("://", "://boss:wrong@");
    for url in [&url, &wrong] {
        let ran = world.fossil_in("", &["clone", "--once", "--no-open", url, "refused.fossil"]);
        assert!(ran.code != 0 && !world.path("refused.fossil").exists(), "{ran:?}");
    }
    world.login("bob", "i");
    world.checkout(&url, "bob");
    // More than the front server reads of a request before it checks the signature.
    let noise: String = (0..2000u32).map(|it| ocx2_fossil::hash(&it.to_be_bytes())).collect();
    world.write("bob/plan.txt", &noise);
    world.fossil_in("bob", &["commit", "--no-warnings", "-m", "Change the plan"]).exits(0);
    assert_eq!(world.cat("trunk", "plan.txt").trim_end(), noise);
    let pulled = world.fossil_in("", &["pull", "--once", &url, "-R", "public.fossil"]);
    assert!(pulled.out.contains("not authorized"), "{pulled:?}");
}

#[test]
fn through_a_proxy_only_a_password_reads_until_the_hub_is_published() {
    a_proxy_publishes_nothing(World::empty());
}

#[test]
fn the_newest_fossil_is_guarded_the_same() {
    a_proxy_publishes_nothing(World::empty().on_newest_fossil());
}

#[test]
fn only_the_nodes_own_user_at_the_ports_own_address_needs_no_login() {
    let world = private_hub(World::empty());
    let url = world.up();
    let owner = Visitor::anonymous(&world, &url);
    let port = url.rsplit(':').next().unwrap();
    assert_eq!(owner.fetch(SOURCE, &["-H", &format!("Host: LOCALHOST:{port}")]).0, 200);
    let rebound = format!("Host: 127.0.0.1.hub.example:{port}");
    for header in
        [&rebound, "Host:", "Host: 127.0.0.1:1", "Via: 1.1 p", "Sec-Fetch-Site: cross-site"]
    {
        assert_eq!(owner.fetch(SOURCE, &["-H", header]).0, 302, "{header}");
    }
    assert_eq!(owner.fetch(SOURCE, &["--http1.0", "-H", "Connection: close"]).0, 302);
    // Only root can start a program under another account.
    if nix::unistd::getuid().is_root() {
        for (page, refusal) in [(SOURCE, 302), (GIT_REFS, 401)] {
            assert_eq!(answer_to(owner.curl(page).uid(65534).gid(65534)).0, refusal);
        }
    }
    let (servers, hub) = (processes_with("fossil server"), world.hub().display().to_string());
    assert!(!processes_with(&hub).iter().any(|it| servers.contains(it)), "Fossil has a port");
}

#[test]
fn up_replaces_a_server_of_another_build_on_its_port_and_leaves_its_own() {
    let world = World::new();
    let earlier = world.path("earlier-ocx2");
    run(world.program("cp").arg(PROGRAM).arg(&earlier), b"").exits(0);
    let up = ["-R", "hub.fossil", "--json", "up", "--port", "0"];
    let url = run(world.program(&earlier).args(up), b"").exits(0).json()["url"].take();
    let server = || processes_with(&format!("keep-server -R {}", world.hub().display()));
    let first = server();
    assert_eq!(world.ok(&["up"])["url"], url);
    let second = server();
    world.up();
    assert!(second.len() == 1 && first != second && server() == second, "{first:?} {second:?}");
}

#[test]
fn a_request_for_the_login_page_cannot_be_made_to_mean_another() {
    let world = private_hub(World::empty());
    let url = world.up();
    let (cards, kind) =
        ("pragma client-version 22100\nclone 2 1\n", "Content-Type: application/x-fossil-debug");
    let post = |head: &str, body: &str| {
        let length = body.len();
        let request = format!("{head}\r\nContent-Length: {length}\r\n\r\n{body}");
        exchange(&url, request.as_bytes())
    };
    let own_host = url.replace("http://", "Host: ");
    assert!(
        post(&format!("POST /login HTTP/1.0\r\n{own_host}\r\n{kind}"), cards).contains("\nfile ")
    );
    let long_line = format!("User-Agent: {}{kind}", "x".repeat(1999 - "User-Agent: ".len()));
    let heads = [
        format!("POST /login HTTP/1.0\r\n{kind}"),
        format!("GET /login HTTP/1.0\r\n{kind}"),
        format!("POST /login HTTP/1.0\r\n{kind}; a=b"),
        format!("POST /login HTTP/1.0\r\nContent-Type: text/plain\r\n{kind}"),
        format!("POST /login HTTP/1.0\r\n{long_line}"),
        format!("GET /login/..{SOURCE} HTTP/1.0"),
        format!("GET /draft1{SOURCE} HTTP/1.0"),
    ];
    for head in heads {
        let reply = post(&head, cards);
        assert!(
            !reply.contains("\nfile ") && !reply.contains("hidden plan"),
            "{head:.80}: {reply}"
        );
    }
    for login in ["nobody", "anonymous", "boss"] {
        let zeros = "0".repeat(40);
        let reply = post(
            &format!("POST / HTTP/1.0\r\n{kind}"),
            &format!("login {login} {zeros} {zeros}\n{cards}"),
        );
        assert!(reply.ends_with("error login\\sfailed\n"), "{reply}");
    }
    assert!(exchange(&url, b"no request\r\n\r\n").starts_with("HTTP/1.1 400"));
}

#[test]
fn an_existing_repository_is_closed_to_other_accounts_until_init_is_undone() {
    let world = World::empty();
    world.fossil_in("", &["init", "--admin-user", "boss", "hub.fossil"]).exits(0);
    let open =
        |mode| std::fs::set_permissions(world.hub(), PermissionsExt::from_mode(mode)).unwrap();
    let modes = || run(world.program("sh").args(["-c", "stat -c %a hub.fossil* | uniq"]), b"").out;
    let policy = || world.sql("SELECT value FROM config WHERE name = 'default-csp'").concat();
    let own_policy = "script-src 'self'; img-src *; frame-ancestors 'none'";
    world.fossil(&["settings", "default-csp", own_policy]);
    open(0o644);
    assert!(world.ok(&["init"])["changed"].to_string().contains("only its owner"));
    assert_eq!(modes(), "600\n");
    assert!(
        policy().ends_with("; frame-ancestors 'none'") && !policy().contains('*'),
        "{}",
        policy()
    );

    open(0o664);
    world.up();
    assert_eq!(modes(), "600\n");
    world.ok(&["down"]);
    world.await_backoffice();
    world.ok(&["init", "--undo"]);
    assert_eq!((modes(), policy()), ("644\n".into(), own_policy.into()));
}

#[test]
fn join_sends_no_password_over_plain_http_to_another_host_unless_told() {
    let world = World::new();
    let password = world.login("boss", "s");
    // This address leads to the host itself, but it is not loopback by its name.
    let url = world.up().replace("127.0.0.1", "0.0.0.0");
    let other = World::empty();
    other.ok(&["node", "--set", "name=other"]);
    let join = |more: &[&str]| {
        let mut command = other.command(&["node", "join", &url, "--user", "boss"]);
        run(command.args(more), password.as_bytes())
    };
    join(&[]).fails(3, "--plain-http");
    assert_eq!(world.sql("SELECT cookie FROM user WHERE login = 'boss'"), [""; 0]);
    assert_eq!(join(&["--plain-http"]).exits(0).json()["hubs"][0]["url"], url);
}
