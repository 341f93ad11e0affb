//! A served hub, the network in front of it, and hosts that reach it through that alone.

use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{PROGRAM, Ran, World, eventually, processes_with, run, text};

pub const PASSWORD: &str = "open-sesame";

/// A hub behind a relay, which can speak TLS and can be cut.
pub struct Served {
    relay: Option<Group>,
    pub hub: World,
    pub url: String,
    listens: String,
    behind: String,
    port: u16,
}

impl Served {
    pub fn over(scheme: &str, hub: World) -> Self {
        hub.login("boss", "s");
        let behind = hub.up().replace("http://", "TCP:");
        let port = crate::support::free_address().port();
        let options = format!("{port},bind=127.0.0.1,fork,reuseaddr,backlog=128");
        let listens = match scheme {
            "https" => {
                make_certificate(&hub);
                format!("OPENSSL-LISTEN:{options},cert=hub.pem,key=hub.key,verify=0")
            }
            _ => format!("TCP-LISTEN:{options}"),
        };
        let url = format!("{scheme}://localhost:{port}");
        let mut served = Self { relay: None, hub, url, listens, behind, port };
        served.mend();
        served
    }

    pub fn new() -> Self {
        Self::over("http", World::new())
    }

    /// Drops every connection, and refuses new ones.
    pub fn cut(&mut self) {
        self.relay = None;
    }

    pub fn mend(&mut self) {
        let mut relay = self.hub.program("socat");
        self.relay = Some(Group::start(relay.args([&self.listens, &self.behind]), self.port));
    }

    /// A host that has not joined.
    pub fn stranger(&self, name: &str) -> Host {
        let mut world = World::empty();
        if let Ok(authority) = std::fs::read(self.hub.path("authority.pem")) {
            let copy = world.write("authority.pem", authority);
            world.env.insert("SSL_CERT_FILE", copy.into());
        }
        let host = Host { world, name: name.into(), url: self.url.clone() };
        host.ok(&["node", "--set", &format!("name={name}")]);
        host
    }

    /// A host that an admin has joined with `bot` in its care, and that is up.
    pub fn host(&self, name: &str) -> Host {
        let host = self.stranger(name);
        host.join(&["--user", "boss", "--login", "bot"]).exits(0);
        host.ok(&["up"]);
        host
    }

    /// Launches a shell line as `bot` on a node or a pool, and gives its ticket.
    pub fn launch(&self, nodes: &str, line: &str, more: &[&str]) -> String {
        let nodes = format!("node={nodes}");
        let launch =
            ["launch", "agent", "Work", "--login", "bot", "--program", line, "--set", &nodes];
        text(&self.hub.ok(&[&launch, more].concat())["record"])
    }

    /// A shell line that waits until `open_gate`, and the option that lets a run see that.
    pub fn gate(&self) -> (String, String) {
        let folder = self.hub.write("gate/shut", "").with_file_name("");
        let folder = folder.display();
        (
            format!("touch begun; until [ -e {folder}open ]; do sleep 0.1; done; rm begun"),
            format!("sandbox.read_only=[\"{folder}\"]"),
        )
    }

    pub fn open_gate(&self) {
        self.hub.write("gate/open", "");
    }
}

/// A server that ends, with every connection that it has forked for, when this is dropped.
pub struct Group(Child);

impl Group {
    pub fn start(server: &mut Command, port: u16) -> Self {
        let server = server.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
        let group = Self(server.spawn().unwrap());
        eventually("the server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        group
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0.id() as i32), Signal::SIGKILL);
        let _ = self.0.wait();
    }
}

fn make_certificate(hub: &World) {
    let new = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let script = format!(
        "{new} -subj /CN=authority -keyout authority.key -out authority.pem &&
         {new} -subj /CN=localhost -keyout hub.key -out hub.pem -CA authority.pem \
           -CAkey authority.key -addext subjectAltName=DNS:localhost \
           -addext basicConstraints=CA:FALSE"
    );
    run(hub.program("sh").args(["-c", &script]), b"").exits(0);
}

pub struct Host {
    pub world: World,
    pub name: String,
    pub url: String,
}

impl Host {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.program(PROGRAM);
        command.args(["-R", &self.url, "--json"]).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments), b"")
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Value {
        self.run(arguments).exits(0).json()
    }

    pub fn join(&self, more: &[&str]) -> Ran {
        let mut command = self.command(&[&["node", "join", &self.url], more].concat());
        run(&mut command, format!("{PASSWORD}\r\n").as_bytes())
    }

    /// Whether a turn of `bot` here has come to the gate.
    pub fn waits_at_gate(&self, record: &str) -> bool {
        self.world.place(record, "bot").join("tree/begun").exists()
    }

    pub fn processes(&self) -> Vec<i32> {
        processes_with(&self.world.path("node").to_string_lossy())
    }

    /// Signals every process of this host: twice, since one may have just been started.
    pub fn signal(&self, signal: Signal) {
        for pid in [self.processes(), self.processes()].concat() {
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }

    pub fn crash(&self) {
        eventually("the host's end", || {
            self.signal(Signal::SIGKILL);
            self.processes().is_empty()
        });
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.crash();
    }
}
