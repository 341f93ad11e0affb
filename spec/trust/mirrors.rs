//! Set-up follows the user's mirrors with the real package managers, and no sandbox sees their tokens.

use serde_json::{Value, json};

use super::network::{registry, use_own_rust};
use super::servers::{Server, path_of};
use super::{answer, assert_nowhere, set};
use crate::support::{World, text};

const TOKEN: &str = "decoy-mirror-token";
/// `me:decoy/mirror-password`, as the header has it.
const PAIR: &str = "bWU6ZGVjb3kvbWlycm9yLXBhc3N3b3Jk";

const FETCH: &str = r#"set -e; exec 2>&1; mkdir -p ~/got; cd ~/got
/usr/bin/python3 -m pip -q download --no-cache-dir --disable-pip-version-check leaf
echo {} > package.json
npm install --loglevel=error --fetch-retries=0 --no-audit --no-fund --no-update-notifier leaf
mkdir -p src; touch src/lib.rs
printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nleaf = "1"\n' > Cargo.toml
cargo -q fetch
env > seen; cat ~/.npmrc ~/.config/pip/pip.conf ~/.cargo/config.toml >> seen"#;

fn steps(line: &str) -> String {
    format!("workspace.steps={}", json!([{"command": line, "network": ["$$registries$$"]}]))
}

fn is_signed(request: &str) -> bool {
    request.contains(TOKEN) || request.contains(PAIR)
}

fn dry_run(world: &World, line: &str) -> Value {
    world.ok(&["launch", "agent", "x", "--program", "true", "--set", &steps(line), "--dry-run"])
}

#[test]
fn npm_pip_and_cargo_fetch_from_a_private_mirror_whose_token_stays_outside() {
    let mut world = World::empty();
    use_own_rust(&mut world);
    let (port, _tls) = registry(&world, "localhost", is_signed);
    let (host, certificate) =
        (format!("localhost:{port}"), world.path("tls.crt").display().to_string());
    world.env.insert("NPM_TOKEN", TOKEN.into());
    world.env.insert("CARGO_HOME", world.path("home/.cargo").into());
    world.write(
        "home/.npmrc",
        format!("registry=https://{host}/\r\n//{host}/:_authToken=${{NPM_TOKEN}}\r\ncafile={certificate}\r\n"),
    );
    world.write(
        "home/.config/pip/pip.conf",
        format!("[global]\nindex-url =\n  https://me:decoy%2Fmirror-password@{host}/simple\n"),
    );
    world.write(
        "home/.cargo/config.toml",
        format!("[source.crates-io]\nreplace-with = 'own'\n[registries.own]\nindex = 'sparse+https://{host}/'\n"),
    );
    world.write(
        "home/.cargo/credentials.toml",
        format!("[registries.own]\ntoken = 'Bearer {TOKEN}'\n"),
    );
    let mut world = world.init(&[("a", "")], "true");

    let look =
        "cd ~/got; cat seen package-lock.json; basename -a *.whl ~/.cargo/registry/cache/*/*";
    let said = answer(&world.turn(&world.ticket("Mirror"), look, &set(&[&steps(FETCH)])));
    assert!(said.ends_with("leaf-1.0-py3-none-any.whl\nleaf-1.0.0.crate"), "{said}");
    assert!(said.contains(&format!("\"resolved\": \"https://{host}/leaf.tgz\"")), "{said}");
    assert!(!said.contains("redacted") && !said.contains("_authToken"), "{said}");
    assert_nowhere(&world, &[TOKEN, PAIR, "mirror-password"]);

    // A token that has expired is the node's fault, and no agent is asked to mend it.
    world.env.insert("NPM_TOKEN", "expired".into());
    let line = "npm view --fetch-retries=0 --prefer-online leaf";
    let denied = world.turn(&world.ticket("Expired"), "true", &set(&[&steps(line)]));
    assert!(
        text(&denied["text"]).contains("Renew it in your package manager's settings"),
        "{denied:#}"
    );
}

#[test]
fn only_a_steps_reads_get_the_token_and_the_policy_bounds_the_mirror() {
    let (mut world, other) = (World::new(), Server::saying(""));
    let mirror = Server::start(|request| {
        (if path_of(request) == "/echo" { 404 } else { 200 }, request.into())
    });
    world.env.insert(
        "GOPROXY",
        format!("http://me:decoy%2Fmirror-password@{}/go,direct", mirror.host()).into(),
    );
    let (url, elsewhere) = (mirror.url(), other.url());
    let line = format!(
        ": go; {{ echo $GOPROXY; curl -s {url}/echo; curl -s --noproxy '*' {url}/go/x; curl -s -d x {url}/go/put; curl -s {elsewhere}; }} > ~/seen; true"
    );
    let network = format!("sandbox.network=[{:?}]", mirror.host());
    let look = format!("cat ~/seen; curl -so /dev/null {url}/go/agent");
    let said = answer(&world.turn(&world.ticket("Reads"), &look, &set(&[&steps(&line), &network])));
    assert!(
        said.starts_with(&format!("{url}/go,direct\n")) && said.contains("may only read"),
        "{said}"
    );
    let seen: Vec<_> =
        mirror.seen().iter().map(|it| (path_of(it).to_owned(), is_signed(it))).collect();
    assert_eq!(seen, [("/echo".into(), true), ("/go/x".into(), true), ("/go/agent".into(), false)]);
    assert!(other.seen().is_empty());
    assert_nowhere(&world, &[PAIR, "mirror-password"]);

    // No run can read the credential, or have it sent elsewhere.
    let secret = text(&dry_run(&world, "go")["workspace"]["mirrors"][0]["secret"]);
    let record = world.ticket("Misuse");
    for assignment in [
        format!("process.env.X=$$secret.{secret}$$"),
        format!("workspace.mirrors={}", json!([{"url": elsewhere, "secret": secret}])),
    ] {
        world
            .run(&["turn", &record, "bot", "--program", "true", "--set", &assignment])
            .fails(3, "only to the mirror");
    }

    world.ok(&["node", "--set", r#"registries=["packages.example:443"]"#]);
    let refused = world.turn(
        &record,
        "true",
        &set(&[&steps(&format!(": go; curl -sf --noproxy '' {url}/go/y"))]),
    );
    assert!(
        text(&refused["text"]).contains("ocx2 node --set 'registries=") && mirror.seen().len() == 3,
        "{refused:#}"
    );
}

#[test]
fn each_kind_of_settings_is_written_into_the_run_without_its_credential() {
    let mut world = World::new();
    world.write(
        "home/.yarnrc",
        "# Yarn's own\nregistry \"https://one.example/\"\nemail me@example.org\n",
    );
    world.write(
        "home/.yarnrc.yml",
        "\u{feff}npmScopes:\n  own:\n    npmRegistryServer: \"https://two.example\" # ours\n    npmAuthToken: decoy-a\n",
    );
    world.write("home/.config/uv/uv.toml", "[[index]]\nname = 'in-house'\nurl = 'https://three.example/simple?key=decoy-b'\ndefault = true\n");
    world.env.insert("UV_INDEX_IN_HOUSE_PASSWORD", "decoy-c".into());
    world.write(
        "home/.config/pypoetry/config.toml",
        "[repositories.own]\nurl = 'https://four.example'\n",
    );
    world.write(
        "home/.config/pypoetry/auth.toml",
        "[http-basic.own]\nusername = 'me'\npassword = 'decoy-d'\n",
    );
    world.write("home/.config/go/env", "GOPROXY=https://five.example|direct\nGOFLAGS=decoy-e\n");
    world.write("home/.netrc", "machine other.example password decoy-f\nmachine five.example\n login me\n password decoy-g\n");

    let run = dry_run(&world, "yarn && uv sync && poetry install && go mod download");
    let mirrors = run["workspace"]["mirrors"].as_array().unwrap().iter();
    let listed: Vec<_> =
        mirrors.map(|it| format!("{} {}", text(&it["url"]), it["secret"].is_string())).collect();
    let expected = [
        "https://five.example true",
        "https://four.example true",
        "https://one.example false",
        "https://three.example/simple true",
        "https://two.example true",
    ];
    assert_eq!(listed, expected);
    let files = &run["workspace"]["configuration"];
    assert_eq!(files["~/.config/go/env"], "GOPROXY=https://five.example|direct\n");
    assert!(text(&files["~/.config/uv/uv.toml"]).contains("default = true"), "{files}");
    assert!(
        !run.to_string().contains("decoy-") && !world.path("node/vault/secrets.json").exists(),
        "{run:#}"
    );
    assert!(dry_run(&world, "make")["workspace"]["mirrors"].is_null());

    world.write("home/.config/uv/uv.toml", "[pip]\nindex-url = https://me:decoy-h@six.example\n");
    let broken =
        world.run(&["launch", "agent", "x", "--program", "true", "--set", &steps("uv sync")]);
    assert!(!format!("{broken:?}").contains("decoy-h"));
    broken.fails(2, "uv.toml: line 2");
}
