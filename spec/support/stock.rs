//! The hub as stock Fossil sees it, so that ocx2 is never its own witness.

use serde_json::Value;

use super::{Ran, World, run};

/// The password of every login that `World::login` makes.
const PASSWORD: &str = "open-sesame";

impl World {
    /// `fossil …` in one of this world's folders.
    pub fn fossil_in(&self, folder: &str, arguments: &[&str]) -> Ran {
        run(self.program("fossil").current_dir(self.path(folder)).args(arguments), b"")
    }

    /// `fossil … -R HUB`, which must succeed.
    #[track_caller]
    pub fn fossil(&self, arguments: &[&str]) -> String {
        self.fossil_in("", &[arguments, &["-R", "hub.fossil"]].concat()).exits(0).out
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
