//! Lists of hosts, with the real package managers against registries that the test serves.

use std::net::TcpStream;
use std::process::Child;

use serde_json::json;

use super::servers::{Server, path_of};
use super::{answer, set};
use crate::support::{World, eventually, run, text};

#[test]
fn only_listed_hosts_are_reached_and_the_report_says_how_to_allow_the_rest() {
    let (world, listed, other) = (World::new(), Server::saying("listed"), Server::saying("other"));
    let (record, network) =
        (world.ticket("Hosts"), format!("sandbox.network=[{:?}]", listed.host()));
    let line = format!(
        "curl -sf {}; curl -sf {}; curl -sfp {1}; curl -s --noproxy '*' {1}; true",
        listed.url(),
        other.url()
    );
    let report = world.turn(&record, &line, &set(&[&network]));
    assert!(answer(&report).starts_with("listed\n") && other.seen().is_empty(), "{report}");
    assert_eq!(report["refused_hosts"], json!([other.host()]));

    let advice =
        answer(&report).split("--set '").nth(1).unwrap().split('\'').next().unwrap().to_owned();
    assert_eq!(answer(&world.turn(&record, &line, &set(&[&advice]))), "listedotherother");

    let check = format!("curl -sf {}", other.url());
    let checked = world.turn(
        &record,
        "touch new",
        &["--check", &check, "--set", &network.replace("sandbox", "closing")],
    );
    assert!(
        checked["outcome"] == "check-failed"
            && text(&checked["text"]).contains("--set 'closing.network="),
        "{checked}"
    );
    world
        .run(&[
            "turn",
            &record,
            "bot",
            "--program",
            "true",
            "--set",
            r#"sandbox.network=["http://a.test:80"]"#,
        ])
        .fails(3, "host:port");
}

#[test]
fn a_listed_name_for_a_loopback_address_needs_that_address_listed() {
    let (world, server) = (World::new(), Server::saying("reached"));
    let (record, name) = (world.ticket("Names"), format!("localhost:{}", server.port));
    let turn = |hosts: serde_json::Value| {
        world.turn(
            &record,
            &format!("curl -sf http://{name}"),
            &set(&[&format!("sandbox.network={hosts}")]),
        )
    };
    let refused = turn(json!([name]));
    assert!(refused["outcome"] == "failed" && server.seen().is_empty(), "{refused}");
    assert_eq!(answer(&turn(json!([name, server.host()]))), "reached");
}

#[test]
fn a_set_up_step_reaches_the_nodes_registries_and_nothing_private() {
    let (world, mirror) = (World::new(), Server::saying("a package"));
    let record = world.ticket("Steps");
    let fetch = format!("curl -sf --noproxy '' {}", mirror.url());
    let steps =
        format!("workspace.steps={}", json!([{"command": fetch, "network": ["$$registries$$"]}]));
    let refused = world.turn(&record, "true", &set(&[&steps]));
    assert!(refused["outcome"] == "failed" && mirror.seen().is_empty(), "{refused}");

    let advice = text(&refused["text"])
        .split("ocx2 node --set '")
        .nth(1)
        .unwrap()
        .split('\'')
        .next()
        .unwrap()
        .to_owned();
    world.ok(&["node", "--set", &advice]);
    answer(&world.turn(&record, "true", &set(&[&steps])));
    assert_eq!(mirror.seen().len(), 1);
}

const MAKE_PACKAGES: &str = r#"
mkdir -p served leaf-1.0.0/src package wheel/leaf-1.0.dist-info
printf '[package]\nname = "leaf"\nversion = "1.0.0"\n' > leaf-1.0.0/Cargo.toml
touch leaf-1.0.0/src/lib.rs
tar czf served/leaf.crate leaf-1.0.0
echo '{"name": "leaf", "version": "1.0.0"}' > package/package.json
tar czf served/leaf.tgz package
cd wheel
printf 'Metadata-Version: 2.1\nName: leaf\nVersion: 1.0\n' > leaf-1.0.dist-info/METADATA
echo 'Wheel-Version: 1.0' > leaf-1.0.dist-info/WHEEL
/usr/bin/python3 -m zipfile -c ../served/leaf-1.0-py3-none-any.whl leaf-1.0.dist-info
cd ..
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt \
  -subj /CN=decoy -addext subjectAltName=IP:127.0.0.1,IP:0.0.0.0,DNS:localhost
sha256sum served/leaf.crate"#;

const FETCH_WITH_EACH: &str = r#"set -e; exec 2>&1; cd /tmp; cert=/ocx2/tree/tls.crt
curl -sSf --cacert $cert $URL/config.json >/dev/null
/usr/bin/python3 -m pip -q download --no-cache-dir --disable-pip-version-check --cert $cert -i $URL/simple leaf
echo {} > package.json
npm install --cafile $cert --loglevel=error --fetch-retries=0 --no-audit --no-fund --no-update-notifier --registry $URL leaf >/dev/null
mkdir src; touch src/lib.rs
printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nleaf = { version = "1", registry = "own" }\n' > Cargo.toml
CARGO_HTTP_CAINFO=$cert CARGO_REGISTRIES_OWN_INDEX=sparse+$URL/ cargo -q fetch
basename -a *.whl node_modules/leaf/* ~/.cargo/registry/cache/*/*"#;

pub struct Ended(Child);

impl Drop for Ended {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// One HTTPS server that is a registry for each package manager, at `address`. Gives its port.
pub fn registry(world: &World, address: &str, allows: fn(&str) -> bool) -> (u16, Ended) {
    let sum =
        run(world.program("sh").args(["-ec", MAKE_PACKAGES]), b"").exits(0).out[..64].to_owned();
    let port = crate::support::free_address().port();
    let (url, served) = (format!("https://{address}:{port}"), world.path("served"));
    let plain = Server::start(move |request| {
        let page = match path_of(request) {
            _ if !allows(request) => return (401, Vec::new()),
            "/config.json" => {
                json!({"dl": format!("{url}/{{crate}}.crate"), "auth-required": !allows("")})
                    .to_string()
            }
            "/le/af/leaf" => {
                json!({"name": "leaf", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum})
                    .to_string()
            }
            "/leaf" => {
                let version = json!({"name": "leaf", "version": "1.0.0", "dist": {"tarball": format!("{url}/leaf.tgz")}});
                json!({"name": "leaf", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).to_string()
            }
            "/simple/leaf/" => {
                "<!DOCTYPE html><a href=\"/leaf-1.0-py3-none-any.whl\">leaf</a>".into()
            }
            file => {
                return std::fs::read(served.join(&file[1..]))
                    .map_or((404, Vec::new()), |it| (200, it));
            }
        };
        (200, page.into())
    });
    let listen = format!(
        "OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,cert=tls.crt,key=tls.key,verify=0"
    );
    let mut tls = world.program("socat");
    tls.args([listen, format!("TCP:{}", plain.host())]).stderr(std::process::Stdio::null());
    let tls = Ended(tls.spawn().unwrap());
    eventually("the registry", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (port, tls)
}

pub fn use_own_rust(world: &mut World) {
    let home = std::path::PathBuf::from(std::env::var_os("HOME").unwrap());
    for (variable, folder) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
        world.env.insert(variable, std::env::var_os(variable).unwrap_or(home.join(folder).into()));
    }
}

fn fetches_with_each(mut world: World, host: &str) {
    use_own_rust(&mut world);
    let certificate = std::fs::read_to_string(world.path("tls.crt")).unwrap();
    let world = world.init(&[("tls.crt", &certificate)], "true");
    let (network, url) =
        (format!("sandbox.network=[{host:?}]"), format!("process.env.URL=https://{host}"));
    let report = world.turn(&world.ticket("Fetch"), FETCH_WITH_EACH, &set(&[&network, &url]));
    assert_eq!(answer(&report), "leaf-1.0-py3-none-any.whl\npackage.json\nleaf-1.0.0.crate");
}

#[test]
fn cargo_npm_pip_and_curl_work_through_the_proxy() {
    let world = World::empty();
    let (port, _tls) = registry(&world, "127.0.0.1", |_| true);
    fetches_with_each(world, &format!("127.0.0.1:{port}"));
}

// 0.0.0.0 is this machine too, but unlike loopback it is sent to the user's own proxy.
#[test]
fn they_also_work_behind_the_users_own_proxy() {
    let mut world = World::empty();
    let (port, _tls) = registry(&world, "0.0.0.0", |_| true);
    let own = Server::tunnelling_to(port);
    world.env.insert("https_proxy", format!("http://me:decoy@{}", own.host()).into());
    fetches_with_each(world, &format!("0.0.0.0:{port}"));
    let is_ours = |asked: &String| {
        asked.starts_with(&format!("CONNECT 0.0.0.0:{port} "))
            && asked.contains("Basic bWU6ZGVjb3k=")
    };
    assert!(own.seen().len() >= 4 && own.seen().iter().all(is_ours), "{:?}", own.seen());
}

#[test]
fn the_password_of_the_users_own_proxy_stays_outside_even_with_the_hosts_network() {
    let (mut world, own) = (World::new(), Server::saying(""));
    world.env.insert("https_proxy", format!("http://me:decoy-password@{}", own.host()).into());
    let said = answer(&world.turn(&world.ticket("Proxy"), "env", &set(&["sandbox.network=host"])));
    assert!(said.contains("HTTPS_PROXY=http") && !said.contains("decoy-password"), "{said}");
}
