//! The hub as stock Fossil sees it, so that ocx2 is never its own witness.

use serde_json::Value;

use super::{Ran, World, eventually, processes_with, run};

/// The password of every login that `World::login` makes.
const PASSWORD: &str = "open-sesame";

impl World {
    /// `fossil …` in one of this world's folders. Many commands give up at another writer.
    pub fn fossil_in(&self, folder: &str, arguments: &[&str]) -> Ran {
        ocx2_fossil::between_writers(
            || run(self.program("fossil").current_dir(self.path(folder)).args(arguments), b""),
            |ran| ran.code != 0 && ran.err.contains("database is locked"),
        )
    }

    /// `fossil … -R HUB`, which must succeed.
    #[track_caller]
    pub fn fossil(&self, arguments: &[&str]) -> String {
        self.fossil_in("", &[arguments, &["-R", "hub.fossil"]].concat()).exits(0).out
    }

    /// A shell line that comments with stock Fossil, from this world's folder.
    pub fn commenting(&self, login: &str, ticket: &str, text: &str) -> String {
        let set =
            format!("fossil ticket set {ticket} icomment '{text}' --user {login} -R hub.fossil");
        format!("for try in $(seq 100); do {set} && break; sleep 0.1; done")
    }

    /// Each push leaves Fossil's backoffice on the hub for a moment, with its `-wal` and `-shm`.
    pub fn await_backoffice(&self) {
        let pushes = format!("--ipaddr ocx2 {}", self.hub().display());
        eventually("the backoffice's end", || processes_with(&pushes).is_empty());
    }

    /// The first column of each row of a query of the hub, as text.
    pub fn sql(&self, query: &str) -> Vec<String> {
        let hub = rusqlite::Connection::open(self.hub()).unwrap();
        hub.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
        let mut rows = hub.prepare(query).unwrap();
        rows.query_map([], |row| row.get::<_, Option<String>>(0))
            .unwrap()
            .filter_map(Result::unwrap)
            .collect()
    }

    /// Makes a login, or gives one these capabilities, and gives its password.
    pub fn login(&self, name: &str, capabilities: &str) -> &'static str {
        self.fossil_in("", &["user", "new", name, "", PASSWORD, "-R", "hub.fossil"]);
        self.fossil(&["user", "password", name, PASSWORD]);
        self.fossil(&["user", "capabilities", name, capabilities]);
        PASSWORD
    }

    /// Clones the served hub as a login from `login`, to `NAME.fossil`, open in the folder `NAME`.
    pub fn checkout(&self, url: &str, name: &str) {
        let (url, file) =
            (url.replace("://", &format!("://{name}:{PASSWORD}@")), format!("{name}.fossil"));
        self.fossil_in("", &["clone", "--save-http-password", "--no-open", &url, &file]).exits(0);
        self.fossil_in("", &["open", &file, "--workdir", name]).exits(0);
    }

    /// A record's entries, whole, in the order that the hub stored them.
    pub fn entries(&self, record: &str) -> Vec<String> {
        let comments = self.sql(&format!(
            "SELECT icomment FROM ticketchng JOIN ticket USING(tkt_id) WHERE tkt_uuid = '{record}' AND icomment != '' ORDER BY tkt_rid"
        ));
        if self.sql("SELECT name FROM sqlite_schema WHERE name = 'forumpost'").is_empty() {
            return comments;
        }
        let posts = format!(
            "SELECT uuid FROM blob JOIN forumpost ON fpid = rid WHERE froot = (SELECT rid FROM blob WHERE uuid = '{record}') ORDER BY rid"
        );
        let body = |hash: String| {
            let artifact = self.fossil(&["artifact", &hash]);
            let (size, rest) = artifact.split_once("\nW ").unwrap().1.split_once('\n').unwrap();
            rest[..size.parse().unwrap()].to_owned()
        };
        comments.into_iter().chain(self.sql(&posts).into_iter().map(body)).collect()
    }

    /// The messages of one kind on a record, each with the `text` before it.
    pub fn messages(&self, record: &str, kind: &str) -> Vec<Value> {
        let message = |entry: String| {
            let (text, block) = entry.trim_end().strip_suffix("```")?.rsplit_once("```json\n")?;
            let mut message: Value = serde_json::from_str(block).ok()?;
            message["text"] = text.trim_end().into();
            Some(message).filter(|message| message["ocx"] == kind)
        };
        self.entries(record).into_iter().filter_map(message).collect()
    }

    pub fn reports(&self, record: &str) -> Vec<Value> {
        self.messages(record, "report")
    }

    /// A file in a check-in, a branch or a tag.
    #[track_caller]
    pub fn cat(&self, version: &str, path: &str) -> String {
        self.fossil(&["cat", path, "-r", version])
    }

    /// Every check-in's hash, oldest first.
    pub fn checkins(&self) -> Vec<String> {
        self.sql("SELECT uuid FROM event JOIN blob ON rid = objid WHERE type = 'ci' ORDER BY rid")
    }

    /// Fossil rebuilds the hub and finds nothing wrong with it.
    #[track_caller]
    pub fn assert_sound(&self) {
        self.fossil_in("", &["rebuild", "hub.fossil"]).exits(0);
        let said = self.fossil(&["test-integrity", "--parse"]);
        assert!(said.contains(" 0 errors") && !said.contains("skip phantom"), "{said}");
    }
}

impl World {
    /// Pushes an artifact as a login, whatever the artifact says of itself.
    pub fn push_as(&self, login: &str, artifact: &ocx2_fossil::Artifact) {
        let secret = self.sql(&format!("SELECT pw FROM user WHERE login = '{login}'")).remove(0);
        let project_code =
            self.sql("SELECT value FROM config WHERE name = 'project-code'").remove(0);
        let sender = ocx2_fossil::Sender { login: login.into(), secret, project_code };
        let (hub, bytes) =
            (ocx2_fossil::Endpoint::File(self.hub()), [artifact.to_bytes().unwrap()]);
        // A crash test may kill this very Fossil, and a push can be repeated.
        let push = || ocx2_fossil::push(&hub, &sender, &bytes);
        push().or_else(|_| push()).unwrap();
    }

    /// Adds a comment to a ticket without ocx2's own checks or wakes.
    pub fn comment_as(&self, login: &str, ticket: &str, text: &str) {
        let (date, fields) = (jiff::Timestamp::now(), [("icomment".into(), text.into())].into());
        let change =
            ocx2_fossil::TicketChange { ticket: ticket.into(), date, user: login.into(), fields };
        self.push_as(login, &ocx2_fossil::Artifact::Ticket(change));
    }
}

/// A person's own `fossil server`, which ends when this is dropped.
pub struct StockServer {
    pub url: String,
    child: std::process::Child,
}

impl Drop for StockServer {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl World {
    pub fn serve_with_stock_fossil(&self) -> StockServer {
        let address = crate::support::free_address();
        let mut server = self.program("fossil");
        server.args(["server", "--nojail", "--port", &address.to_string()]).arg(self.hub());
        for hub in std::fs::read_dir(self.path("node/hubs")).into_iter().flatten().take(1) {
            server.arg("--extroot").arg(hub.unwrap().path().join("ext"));
        }
        let child = server.stdout(std::process::Stdio::null()).spawn().unwrap();
        eventually("the server", || std::net::TcpStream::connect(address).is_ok());
        StockServer { url: format!("http://{address}"), child }
    }

    /// Signs in and comments through Fossil's own form. Gives the ticket's page.
    pub fn comment_on_the_page(
        &self,
        url: &str,
        login: &str,
        password: &str,
        ticket: &str,
        text: &str,
    ) -> String {
        let curl = |page: &str, fields: &[&str]| {
            let (mut curl, page) = (self.program("curl"), format!("{url}/{page}"));
            curl.args(["-sS", "-b", "jar", "-c", "jar", "-e", &page, &page]);
            run(curl.args(fields.iter().flat_map(|field| ["--data-urlencode", field])), b"")
                .exits(0)
                .out
        };
        curl("login", &[&format!("u={login}"), &format!("p={password}"), "in=Login"]);
        let edit = format!("tktedit/{ticket}");
        let form = curl(&edit, &[]);
        let token = form_token(&form);
        curl(
            &edit,
            &[
                &format!("csrf={token}"),
                &format!("icomment={text}"),
                &format!("username={login}"),
                "submit=Submit",
            ],
        );
        curl(&format!("tktview/{ticket}"), &[])
    }
}

/// The token in a page with one of Fossil's forms.
#[track_caller]
pub fn form_token(page: &str) -> &str {
    page.split("name=\"csrf\" value=\"").nth(1).unwrap().split('"').next().unwrap()
}
