//! A project's tests may start servers of their own.

use crate::support::{World, text};

const SERVERS: &str = r#"
import http.server, os, socket, subprocess, threading, urllib.request
assert os.environ["http_proxy"]
for bind, names in [("::1", "[::1] localhost"), ("0.0.0.0", f"0.0.0.0 127.0.0.2 localhost {socket.gethostname()}")]:
    class Server(http.server.HTTPServer):
        address_family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    server = Server((bind, 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in names.split():
        url = f"http://{name}:{server.server_port}/answer.txt"
        assert urllib.request.urlopen(url).read() == b"42\n", url
        for through_proxy in [[], ["--noproxy", ""], ["--noproxy", "", "--proxytunnel"]]:
            assert subprocess.check_output(["curl", "-fsSg", *through_proxy, url]) == b"42\n", url
"#;

#[test]
fn a_test_reaches_its_own_server_by_every_name_while_a_proxy_is_set() {
    let files = [("answer.txt", "41\n"), ("servers.py", SERVERS)];
    let world = World::with(&files, "/usr/bin/python3 servers.py");
    let listed = ["--set", r#"closing.network=["elsewhere.invalid:443"]"#];
    let report = world.turn(&world.ticket("Serve"), super::FIX, &listed);
    assert_eq!(report["outcome"], "committed", "{}", text(&report["text"]));
}

/// Once with every default, and once through Debian's own wrapper for tests.
const DATABASE: &str = r#"set -e
bin=$(echo /usr/lib/postgresql/*/bin | tr ' ' '\n' | tail -n 1)
"$bin/initdb" --no-sync -D /tmp/data
"$bin/pg_ctl" -D /tmp/data -l /tmp/log -w start || { cat /tmp/log; exit 1; }
createdb
[ "$(psql -Atc "select upper('é')")" = É ]
[ "$(psql -h localhost -Atc 'select 6 * 7')" = "$(cat answer.txt)" ]
"$bin/pg_ctl" -D /tmp/data -m immediate stop
pg_virtualenv -i --no-sync psql -c 'select 1'
"#;

#[test]
fn a_check_starts_its_own_postgresql() {
    let world = World::with(&[("answer.txt", "41\n"), ("check.sh", DATABASE)], "sh check.sh");
    let report = world.turn(&world.ticket("Query"), super::FIX, &[]);
    assert_eq!(report["outcome"], "committed", "{}", text(&report["text"]));
}
