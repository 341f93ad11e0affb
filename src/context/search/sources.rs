//! Optional sources, named in the hub's `search` setting: an embedding endpoint, and outside
//! search services. One that fails is skipped and named; it never fails the query.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ureq::http::Request;

use super::index::Index;
use super::{EXCERPT_BYTES, Hit, Kind, Query, of_kinds, reciprocal};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::hosts::{authority, is_loopback};
use crate::context::memory::one_line;
use crate::hub::Hub;
use crate::node::host::mirrors::SECRETS;
use crate::node::membership::HUB_SECRETS;
use crate::node::policy::{Privacy, reach};
use crate::secrets::vault::Use;

const EMBEDDINGS: &str = "embeddings";
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// How long one query goes on embedding passages that have no vector yet.
const EMBEDDING_TIME: Duration = Duration::from_secs(3);
const BATCH: u32 = 16;
const EMBEDDED_CHARACTERS: u32 = 1_000;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Skipped {
    pub source: String,
    pub why: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sources {
    embeddings: Option<Source>,
    services: BTreeMap<String, Source>,
    #[serde(skip)]
    pub broken: Vec<Skipped>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Source {
    /// For a service, with `{query}` where the query goes.
    url: String,
    /// The vault's secret that is sent as a bearer token.
    secret: Option<String>,
    model: Option<String>,
    /// A service is also asked for agents in sandboxes.
    agents: bool,
    /// JSON pointers for `results`, `title`, `url` and `text`, where a service's answer differs
    /// from the usual shape.
    fields: BTreeMap<String, String>,
}

fn down(why: impl std::fmt::Display) -> Error {
    Error::unavailable(why, "see the `search` setting")
}

impl Source {
    /// Fails unless the node's policy lets the hub's text go there.
    fn admit(&self, hub: &Hub) -> Result<()> {
        let (policy, host) = (&hub.node.policy, authority(&self.url));
        if policy.privacy != Privacy::Permissive && !is_loopback(&host) {
            return Err(down("the node's privacy lets no text leave this host"));
        }
        let is_allowed = |name: &String| {
            !name.starts_with(HUB_SECRETS)
                && !name.starts_with(SECRETS)
                && policy.secrets.iter().any(|it| it == "*" || it == name)
        };
        if !self.secret.iter().all(is_allowed) {
            return Err(down("its secret is not allowed by the node's policy"));
        }
        reach(policy, "url", &host)
    }

    fn ask(&self, hub: &Hub, login: &str, url: &str, body: Option<Value>) -> Result<Value> {
        self.admit(hub)?;
        let mut request = Request::builder().uri(url).header("Accept", "application/json");
        if let Some(secret) = &self.secret {
            let key =
                hub.node.vault().get(secret, &Use { record: "", login, purpose: "search" })?;
            request = request.header("Authorization", format!("Bearer {}", *key));
        }
        if body.is_some() {
            request = request.method("POST").header("Content-Type", "application/json");
        }
        let request =
            request.body(body.map(|it| it.to_string()).unwrap_or_default()).map_err(down)?;
        let agent = ocx2_fossil::http_agent();
        let request =
            agent.configure_request(request).timeout_global(Some(ANSWER_TIME)).max_redirects(0);
        let mut response = agent.run(request.build()).map_err(down)?;
        if !response.status().is_success() {
            return Err(down(format!("it answered {}", response.status())));
        }
        let text = response.body_mut().read_to_string().map_err(down)?;
        serde_json::from_str(&text).map_err(|why| down(format!("its answer is not JSON: {why}")))
    }

    /// One vector of length 1 for each text.
    fn embed(&self, hub: &Hub, login: &str, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let redactor = hub.node.redactor(Vec::new())?;
        let texts: Vec<_> = texts.iter().map(|text| redactor.text(text)).collect();
        let answer =
            self.ask(hub, login, &self.url, Some(json!({"model": self.model, "input": texts})))?;
        let vector = |item: &Value| {
            let numbers = Vec::<f32>::deserialize(&item["embedding"]).ok()?;
            let length = numbers.iter().map(|it| it * it).sum::<f32>().sqrt().max(f32::EPSILON);
            Some(numbers.iter().map(|it| it / length).collect())
        };
        let vectors: Option<Vec<_>> =
            answer["data"].as_array().and_then(|it| it.iter().map(vector).collect());
        vectors
            .filter(|it| it.len() == texts.len())
            .ok_or_else(|| down("its answer holds no embeddings"))
    }

    /// Embeds passages, newest first, for a bounded time. Says how many still wait.
    fn catch_up(&self, hub: &Hub, index: &Index, login: &str) -> Result<i64> {
        let model = format!("{} {}", self.url, self.model.as_deref().unwrap_or_default());
        if index.state("model")?.as_ref() != Some(&model) {
            index.run("DELETE FROM vector", [])?;
            index.set_state("model", &model)?;
        }
        let waiting = "FROM words_content WHERE id NOT IN (SELECT id FROM vector)";
        let next = format!(
            "SELECT id, substr(c0 || char(10) || c1, 1, ?1) {waiting} ORDER BY id DESC LIMIT ?2"
        );
        let started = Instant::now();
        while started.elapsed() < EMBEDDING_TIME {
            let batch: Vec<(i64, String)> =
                index.rows(&next, [EMBEDDED_CHARACTERS, BATCH], |row| row.try_into())?;
            if batch.is_empty() {
                return Ok(0);
            }
            let texts: Vec<_> = batch.iter().map(|(_, text)| &**text).collect();
            for ((id, _), vector) in batch.iter().zip(self.embed(hub, login, &texts)?) {
                let bytes: Vec<u8> = vector.iter().flat_map(|it| it.to_le_bytes()).collect();
                index.run("REPLACE INTO vector VALUES(?1, ?2)", params![id, bytes])?;
            }
        }
        Ok(index.rows(&format!("SELECT count(*) {waiting}"), [], |row| row.get(0))?[0])
    }

    fn hits(&self, hub: &Hub, name: &str, query: &Query) -> Result<Vec<Hit>> {
        let text = hub.node.redactor(Vec::new())?.text(query.text);
        let encoded: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let answer = self.ask(hub, query.login, &self.url.replace("{query}", &encoded), None)?;
        let pointer = |field: &str, usual| self.fields.get(field).map_or(usual, String::as_str);
        let results = answer.pointer(pointer("results", "/results")).and_then(Value::as_array);
        let hit = |(place, result): (usize, &Value)| {
            let text = |field, usual| {
                let text = result.pointer(pointer(field, usual)).and_then(Value::as_str);
                let text = text.unwrap_or_default();
                one_line(&text[..text.floor_char_boundary(EXCERPT_BYTES)])
            };
            Hit {
                kind: Kind::Outside,
                place: text("url", "/url"),
                line: None,
                title: text("title", "/title"),
                excerpt: text("text", "/content"),
                hash: None,
                from: Some(name.into()),
                score: reciprocal(place),
            }
        };
        let results = results.ok_or_else(|| down("its answer holds no list of results"))?;
        Ok(results.iter().enumerate().map(hit).collect())
    }
}

impl Sources {
    pub(crate) fn of(hub: &Hub) -> Self {
        let read = || files::parse_json(&json!(hub.settings()?.search).to_string());
        read().unwrap_or_else(|error: Error| {
            let broken =
                vec![Skipped { source: "the `search` setting".into(), why: error.message }];
            Self { broken, ..Self::default() }
        })
    }

    /// The passages that are near in meaning, nearest first. None unless an endpoint is named and up.
    pub(super) fn nearest(
        &self,
        hub: &Hub,
        index: &Index,
        query: &Query,
        skipped: &mut Vec<Skipped>,
    ) -> Result<Vec<i64>> {
        let Some(source) = &self.embeddings else { return Ok(Vec::new()) };
        let mut skip = |why| skipped.push(Skipped { source: EMBEDDINGS.into(), why });
        let wanted = match source.embed(hub, query.login, &[query.text]) {
            Ok(mut vectors) => vectors.remove(0),
            Err(error) => {
                skip(error.message);
                return Ok(Vec::new());
            }
        };
        match source.catch_up(hub, index, query.login) {
            Ok(0) => {}
            Ok(waiting) => skip(format!("{waiting} passages wait to be embedded by later queries")),
            Err(error) => skip(error.message),
        }
        let vectors =
            format!("SELECT id, numbers FROM vector WHERE {}", of_kinds("id", &query.kinds));
        let mut near = index.rows(&vectors, [], |row| {
            let numbers =
                row.get_ref(1)?.as_blob()?.as_chunks().0.iter().copied().map(f32::from_le_bytes);
            Ok((row.get::<_, i64>(0)?, numbers.zip(&wanted).map(|(a, b)| a * b).sum::<f32>()))
        })?;
        near.retain(|(_, likeness)| *likeness > 0.0);
        near.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(near.into_iter().map(|(id, _)| id).collect())
    }

    pub(super) fn outside_hits(
        &self,
        hub: &Hub,
        query: &Query,
        skipped: &mut Vec<Skipped>,
    ) -> Vec<Hit> {
        let mut hits = Vec::new();
        for (name, service) in self.services.iter().filter(|_| query.kinds.contains(&Kind::Outside))
        {
            // A service must be opened to agents, because a query can carry data out of a sandbox
            // and the results are outsiders' text.
            let found = match query.agent_hears_outsiders.is_some() && !service.agents {
                true => Err(down("it is not open to agents")),
                false => service.hits(hub, name, query),
            };
            match found {
                Ok(found) => hits.extend(found),
                Err(error) => skipped.push(Skipped { source: name.clone(), why: error.message }),
            }
        }
        hits
    }
}
