//! A mock of GitHub's REST API for the real `gh`, with the routes and fields of the API's OpenAPI
//! description that the forge's script reads. Each page holds two items.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::{World, run, tools};

pub const TOKEN: &str = "a-token-for-the-forge";
pub const REPOSITORY: &str = "forge.example/team/app";
const ROOT: &str = "/api/v3/repos/team/app/";
const PAGE: usize = 2;

#[derive(Default)]
pub struct State {
    /// By its path beneath the repository.
    pub lists: BTreeMap<String, Vec<Value>>,
    /// Refusals for the next requests: a status and a message.
    pub refusals: Vec<(u16, &'static str)>,
    items: u64,
}

#[derive(Clone)]
pub struct Forge(Arc<Mutex<State>>);

impl Forge {
    /// Gives the world a `gh` that has no network, and reaches only this mock, by a socket file.
    pub fn start(world: &mut World) -> Self {
        let (gh, socket) = (tools().join("gh/bin/gh"), world.path("forge.socket"));
        assert!(gh.exists(), "`scripts/setup` installs {gh:?}");
        world.write(
            "bin/gh",
            format!("#!/bin/sh\nexec bwrap --dev-bind / / --unshare-net {gh:?} \"$@\"\n"),
        );
        world.sh_in("", "chmod +x bin/gh");
        world.write(
            "home/.config/gh/config.yml",
            format!("version: 1\nhttp_unix_socket: {socket:?}\n"),
        );
        let path = [world.path("bin")].into_iter().chain(std::env::split_paths(&world.env["PATH"]));
        world.env.insert("PATH", std::env::join_paths(path).unwrap());
        run(&mut world.command(&["secret", "set", "FORGE"]), TOKEN.as_bytes()).exits(0);
        let (forge, listener) = (Self(Arc::default()), UnixListener::bind(socket).unwrap());
        let serving = forge.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| drop(serving.serve(it)))
        });
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.state().lists.get(path).cloned().unwrap_or_default()
    }

    pub fn add(&self, path: &str, mut item: Value) {
        let mut state = self.state();
        state.items += 1;
        (item["id"], item["node_id"]) = (state.items.into(), format!("N_{}", state.items).into());
        state.lists.entry(path.into()).or_default().push(item);
    }

    /// An issue by a stranger, to which `labeller` gave the label `agent`.
    pub fn issue(&self, number: u64, title: &str, labeller: &str) {
        let url = format!("https://{REPOSITORY}/issues/{number}");
        self.add(
            "issues",
            json!({"number": number, "title": title, "body": "As the title says", "state": "open",
            "html_url": url, "user": {"login": "eve"}, "labels": [{"name": "agent"}]}),
        );
        self.label(number, labeller, "2026-01-01T00:00:00Z");
    }

    pub fn label(&self, number: u64, labeller: &str, at: &str) {
        let event = json!({"event": "labeled", "actor": {"login": labeller},
            "label": {"name": "agent"}, "created_at": at});
        self.add(&format!("issues/{number}/events"), event);
    }

    pub fn comment(&self, number: u64, author: &str, body: &str) {
        let url = format!("https://forge.example{ROOT}issues/{number}");
        let comment = json!({"user": {"login": author}, "body": body, "issue_url": url});
        self.add(&format!("issues/{number}/comments"), comment.clone());
        let own = self.list(&format!("issues/{number}/comments")).pop().unwrap();
        self.state().lists.entry("issues/comments".into()).or_default().push(own);
    }

    /// Changes fields of the first pull request.
    pub fn change_request(&self, fields: Value) {
        let mut state = self.state();
        let request = state.lists.get_mut("pulls").unwrap()[0].as_object_mut().unwrap();
        request.extend(fields.as_object().unwrap().clone());
    }

    fn serve(&self, mut stream: UnixStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream.try_clone()?);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let Some(start) = head.first() else { return Ok(()) };
        let header =
            |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let mut body = vec![0; header("Content-Length: ").parse().unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let words: Vec<&str> = start.split(' ').collect();
        let refused =
            |status, message| (status, String::new(), json!({"message": message}).to_string());
        let refusal = self.state().refusals.pop();
        let (status, headers, text) = match refusal {
            Some((status, message)) => refused(status, message),
            None if words[1] == "/log" => {
                let log = format!(
                    "{}\x1b[31mlint: no file `tidy`\x1b[0m\n",
                    "an early line\n".repeat(9000)
                );
                (200, "Content-Type: text/plain\r\n".into(), log)
            }
            None if !header("Authorization: ").ends_with(TOKEN) => refused(401, "Bad credentials"),
            None => {
                self.answer(words[0], words[1], &body).unwrap_or_else(|| refused(404, "Not Found"))
            }
        };
        let kind = if headers.contains("Content-Type") {
            ""
        } else {
            "Content-Type: application/json\r\n"
        };
        let length = text.len();
        write!(
            stream,
            "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{kind}{headers}\r\n{text}"
        )
    }

    fn answer(&self, method: &str, target: &str, body: &[u8]) -> Option<(u16, String, String)> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path == "/api/graphql" {
            let number = &serde_json::from_slice::<Value>(body).ok()?["variables"]["number"];
            let mut issue = self.list(&format!("issues/{number}/edits")).pop().unwrap_or_default();
            issue["timelineItems"]["nodes"] = self.list(&format!("issues/{number}/renames")).into();
            let answer = json!({"data": {"repository": {"issue": issue}}});
            return Some((200, String::new(), answer.to_string()));
        }
        let path = path.strip_prefix(ROOT)?;
        let query = query.replace("%3A", ":").replace("%2F", "/");
        let value =
            |name: &str| query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
        let mut items = self.list(path);
        match (method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("POST", ["pulls"]) => {
                let mut request: Value = serde_json::from_slice(body).ok()?;
                let number = 100 + items.len();
                (request["number"], request["state"]) = (number.into(), "open".into());
                request["html_url"] = format!("https://{REPOSITORY}/pull/{number}").into();
                request["head"] = json!({"label": format!("team:{}", request["head"].as_str()?)});
                // The API gives the hash of a trial merge while a request is open.
                request["merge_commit_sha"] = "0".repeat(40).into();
                self.add("pulls", request.clone());
                return Some((201, String::new(), request.to_string()));
            }
            ("GET", ["pulls", number]) => {
                let request =
                    self.list("pulls").get(number.parse::<usize>().ok()? - 100)?.to_string();
                return Some((200, String::new(), request));
            }
            ("GET", ["actions", "jobs", _, "logs"]) => {
                return Some((302, "Location: https://logs.example/log\r\n".into(), String::new()));
            }
            ("GET", ["pulls"]) => {
                items.retain(|it| value("head").is_none_or(|head| it["head"]["label"] == head))
            }
            ("GET", ["issues"]) => {
                items.extend(self.list("pulls").into_iter().map(|mut it| {
                    it["pull_request"] = json!({});
                    it
                }));
                items.retain(|it| {
                    value("labels").is_none_or(|label| it["labels"][0]["name"] == label)
                });
            }
            ("GET", _) => {}
            _ => return None,
        }
        items
            .retain(|it| value("state").is_none_or(|state| state == "all" || it["state"] == state));
        let page: usize = value("page").map_or(Some(1), |it| it.parse().ok())?;
        let rest: Vec<_> = query.split('&').filter(|it| !it.starts_with("page=")).collect();
        let next =
            format!("https://forge.example{ROOT}{path}?{}&page={}", rest.join("&"), page + 1);
        let link = if items.len() > page * PAGE {
            format!("Link: <{next}>; rel=\"next\"\r\n")
        } else {
            String::new()
        };
        let (count, shown) =
            (items.len(), Value::from_iter(items.into_iter().skip((page - 1) * PAGE).take(PAGE)));
        let answer = match path.rsplit('/').next()? {
            "check-runs" => json!({"total_count": count, "check_runs": shown}),
            "status" => json!({"total_count": count, "statuses": shown}),
            _ => shown,
        };
        Some((200, link, answer.to_string()))
    }
}
