//! The pages in real Chromium. `browser.cjs` has the steps; the hub's own files are checked here.

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use super::{FIX, GATED, Running, node_program, packages};
use crate::support::model::{Model, Reply};
use crate::support::{PROGRAM, World, eventually, run, text, tools};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

/// With `OCX2_SCREENSHOTS`, the pictures are kept in that folder.
pub fn browse(world: &World, url: &str, visit: &str, given: &str) -> String {
    let shots = std::env::var_os("OCX2_SCREENSHOTS").map_or(world.path("shots"), Into::into);
    let mut node = node_program(world, "node");
    node.arg(format!("{HERE}/spec/surfaces/browser.cjs")).env("PROGRAM_UNDER_TEST", PROGRAM);
    run(node.args([visit, url, world.login("boss", "s"), given]).arg(shots), b"").exits(0).out
}

fn free_port() -> u16 {
    crate::support::free_address().port()
}

/// nginx in front of the hub, as the manual sets it up, and its URL.
pub fn behind_proxy(world: &World, hub: &str) -> (Running, String) {
    let port = free_port();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders.map(|name| format!("{name}_temp_path {name};")).concat();
    let manual = std::fs::read_to_string(format!("{HERE}/docs/web.md")).unwrap();
    let location = manual.split_once("```nginx").unwrap().1.split("```").next().unwrap();
    let location = location.replace("http://127.0.0.1:8080", hub);
    let settings = format!(
        "daemon off; master_process off; user root root; pid nginx.pid; events {{}}
         http {{ access_log off; {folders}
         server {{ listen 127.0.0.1:{port}; {location} }} }}"
    );
    let settings = world.write("nginx/nginx.conf", settings);
    let program = ["sbin", "bin"].map(|folder| tools().join(format!("nginx/{folder}/nginx")));
    let mut nginx = world.program(program.iter().find(|it| it.exists()).expect("nginx"));
    nginx.args(["-e", "stderr", "-p"]).arg(world.path("nginx")).arg("-c").arg(settings);
    let (running, _) = Running::start(&mut nginx);
    eventually("nginx", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (running, format!("http://127.0.0.1:{port}"))
}

#[test]
fn a_maintainer_launches_watches_replies_reviews_and_lands_behind_a_proxy() {
    let world = World::new();
    let (_proxy, url) = behind_proxy(&world, &world.up());
    browse(&world, &url, "mainJob", GATED);
    assert_eq!(world.cat("trunk", "answer.txt"), "42\n");
    assert_eq!(
        world.sql("SELECT status FROM ticket").len(),
        2,
        "a preview or a second click wrote"
    );
}

#[test]
fn on_a_phone_a_person_watches_claude_code_and_no_button_loses_a_draft() {
    let (world, model) = (World::new(), Model::start(|_| Reply::Shell("sleep 600".into())));
    run(&mut world.command(&["secret", "set", "ANTHROPIC_API_KEY"]), b"sk-test-0123456789")
        .exits(0);
    let (url, upstream) = (world.up(), format!("sandbox.services.model.upstream={}", model.url()));
    world.ok(&["launch", "agent", "Fix the answer", "--runner", "claude", "--set", &upstream]);
    browse(&world, &url, "realAgent", "");
}

#[test]
fn without_javascript_a_person_still_decides_stops_and_restarts() {
    let world = World::new();
    let (proposing, manual) = (world.ticket("Split the work"), world.ticket("Ask first"));
    world.turn(&proposing, "ocx2 propose --ticket 'Write the docs'; echo Proposed.", &[]);
    world.write("node/policy.json", json!({"autonomy": "manual"}).to_string());
    let url = world.up();
    world.start(&manual, GATED, &[]);
    eventually("the question", || world.unit(&manual)["state"] == "approval");
    browse(&world, &url, "withoutScripts", "");
    assert!(world.sql("SELECT title FROM ticket").contains(&"Write the docs".into()));
    assert_eq!(world.messages(&manual, "stop").len(), 1);
    assert_eq!(world.messages(&manual, "restart").len(), 1);
}

#[test]
fn every_page_fits_a_phone_and_a_dark_skin_and_agents_text_stays_text() {
    let world = World::new().on_newest_fossil();
    let decoy = TcpListener::bind("127.0.0.1:0").unwrap();
    let outside = format!("http://{}", decoy.local_addr().unwrap());
    let markup = format!(
        "Odd <b id=planted>text</b> <script>window.planted=1</script> ![i]({outside}/a)\n\n\
         <img src={outside}/b onerror=window.planted=1> <form id=planted action={outside}></form>\n\n\
         [link](javascript:window.planted=1) <iframe src={outside}/c></iframe> {}",
        "long".repeat(60)
    );
    let odd = world.ticket("<b id=planted>Odd</b> & \"markup\"");
    let says = format!("cat <<'END'\n{markup}\nEND\ntouch '<img id=planted src=x>'");
    world.turn(&odd, &says, &["--check", "seq 99; echo '<img id=planted src=x>'; false"]);
    world.turn(&world.ticket("Make the answer 42"), FIX, &[]);
    world.ok(&["stage", "--checkin", "trunk"]);
    let url = world.up();
    browse(&world, &url, "everyPage", &odd);
    decoy.set_nonblocking(true).unwrap();
    assert!(decoy.accept().is_err(), "a page fetched an agent's address");
}

/// With no server of ours in front of Fossil, the page falls back to asking again. Serving the hub's folder
/// puts the hub under the prefix `/hub`.
#[test]
fn output_still_arrives_behind_the_users_own_server() {
    let world = World::new();
    world.up();
    let record = world.ticket("Own server");
    world.start(&record, &format!("until [ -e ~/first ]; do sleep 0.05; done; {GATED}"), &[]);
    // A turn's panel is on the page before its home is made.
    eventually("the agent's home", || world.place(&record, "bot").join("home").exists());
    let (port, extensions) = (free_port(), world.place(&record, "bot").join("../../ext"));
    let mut fossil = world.program("fossil");
    fossil.args(["server", "--nojail", "--port", &format!("127.0.0.1:{port}"), "--extroot"]);
    let _server =
        Running::start(fossil.arg(extensions.canonicalize().unwrap()).arg(world.path("")));
    eventually("Fossil", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    browse(&world, &format!("http://127.0.0.1:{port}/hub"), "ownServer", &record);
    assert_eq!(text(&world.reports(&record)[0]["outcome"]), "committed");
}

/// An agent commits and attaches files of each kind that a browser renders. Gives the ticket.
/// With `every_way`, they also use the ways out that no content policy can close.
fn plant_files(world: &World, outside: &str, every_way: bool) -> String {
    let script = "fetch('/setup_ulist').then(() => console.log('planted'));console.log('planted')";
    let mut markup = format!(
        "<h1>Shown</h1><script src=/doc/tip/app.js></script><script>{script}</script>\
         <img id=own src=/doc/tip/image.svg><img src={outside}/a><link rel=stylesheet href={outside}/b>"
    );
    if every_way {
        markup += &format!(
            "<img src=/setup_ulist><link rel=preconnect href={outside}><iframe src={outside}/c></iframe>\
             <meta http-equiv=refresh content=\"0;url={outside}/d\">"
        );
    }
    let image = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"9\" height=\"9\">\
         <script href=\"/doc/tip/app.js\"/><image href=\"{outside}/e\"/></svg>"
    );
    let files = [
        ("app.js", script.into()),
        ("page.html", markup.clone()),
        ("skinned.html", format!("<div class=\"fossil-doc\" data-title=\"T\">{markup}</div>")),
        ("README.md", format!("Read me\n\n<div>{markup}</div>")),
        ("image.svg", image),
        ("links.md", "[Elsewhere](http://elsewhere.invalid/)".into()),
    ];
    let write = files.map(|(name, content)| format!("cat > {name} <<'END'\n{content}\nEND\n"));
    let record = world.ticket("Make a page");
    let attach = ["--check", "true", "--set", "closing.attach=[\"page.html\"]"];
    assert_eq!(world.turn(&record, &write.concat(), &attach)["outcome"], "committed");
    record
}

fn browse_files(world: &World, url: &str, every_way: bool) {
    let decoy = TcpListener::bind("127.0.0.1:0").unwrap();
    let record = plant_files(world, &format!("http://{}", decoy.local_addr().unwrap()), every_way);
    let attached = text(&world.reports(&record)[0]["attachments"][0]["hash"]);
    let name = world.sql(&format!("SELECT filename FROM attachment WHERE src = '{attached}'"));
    let pages = [
        "doc/tip/page.html".into(),
        "doc/tip/skinned.html".into(),
        "doc/tip/README.md".into(),
        "doc/tip/image.svg".into(),
        "file?ci=tip&name=image.svg".into(),
        "dir?ci=tip".into(),
        format!("raw/{attached}"),
        format!("attachimage?tkt={record}&file={}", name[0]),
    ];
    browse(world, url, "agentsFiles", &pages.join(" "));
    decoy.set_nonblocking(true).unwrap();
    assert!(decoy.accept().is_err(), "a file reached an agent's address");
}

#[test]
fn an_agents_files_get_no_login_and_reach_nothing_whatever_the_hubs_own_policy_is() {
    let world = World::new();
    let (_proxy, url) = behind_proxy(&world, &world.up());
    world.fossil(&["settings", "default-csp", "default-src * 'unsafe-inline'"]);
    browse_files(&world, &url, true);
}

#[test]
fn under_the_users_own_server_an_existing_hub_runs_no_script_of_an_agents_either() {
    let world = World::empty().on_newest_fossil();
    world.fossil_in("", &["init", "--admin-user", "boss", "hub.fossil"]).exits(0);
    let world = world.init(&[("answer.txt", "41\n")], "true");
    browse_files(&world, &world.serve_with_stock_fossil().url, false);
}

#[test]
fn the_scripts_pass_their_type_checker_and_linter() {
    let world = World::empty();
    let files = [
        "cgi/assets/pages.js",
        "spec/surfaces/browser.cjs",
        "cgi/assets/review.js",
        "spec/surfaces/review.cjs",
        "spec/surfaces/visit.cjs",
    ]
    .map(|it| format!("{HERE}/{it}"));
    let options = json!({
        "strict": true, "checkJs": true, "noEmit": true, "skipLibCheck": true, "target": "es2023",
        "module": "nodenext", "types": ["node"], "typeRoots": [packages().join("@types")],
        "paths": {"playwright-core": [packages().join("playwright-core/index.d.ts")]},
    });
    world.write("tsconfig.json", json!({"files": files, "compilerOptions": options}).to_string());
    run(&mut node_program(&world, "tsc"), b"").exits(0);
    run(node_program(&world, "oxlint").arg("--deny-warnings").args(files), b"").exits(0);
}
