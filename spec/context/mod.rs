//! No agent starts cold: the packet, memory, search, roles, plugins, adoption and voice.

mod adoption;
mod asking;
mod bench;
mod memory;
mod packet;
mod plugins;
mod recall;
mod roles;
mod search;
mod voice;
mod whisper;

use ocx2_fossil::{Artifact, Endpoint, Sender, TicketChange, WikiPage};
use serde_json::Value;

use crate::support::{World, run, text, tools};

/// Sends many artifacts as `boss` in one push, each a millisecond after the last.
fn push_all(world: &World, artifacts: impl Iterator<Item = Artifact>) {
    let secret = world.sql("SELECT pw FROM user WHERE login = 'boss'").remove(0);
    let project_code = world.sql("SELECT value FROM config WHERE name = 'project-code'").remove(0);
    let sender = Sender { login: "boss".into(), secret, project_code };
    let artifacts: Vec<_> = artifacts.map(|artifact| artifact.to_bytes().unwrap()).collect();
    ocx2_fossil::push(&Endpoint::File(world.hub()), &sender, &artifacts).unwrap();
}

fn comment_all(world: &World, comments: impl Iterator<Item = (String, String)>) {
    let start = jiff::Timestamp::now();
    let change = |(place, (ticket, words)): (usize, (String, String))| {
        let date = start + jiff::SignedDuration::from_millis(place as i64);
        let fields = [("icomment".into(), words)].into();
        Artifact::Ticket(TicketChange { ticket, date, user: "boss".into(), fields })
    };
    push_all(world, comments.enumerate().map(change));
}

fn page(user: &str, name: &str, words: &str) -> Artifact {
    let (name, user, text) = (name.into(), user.into(), words.into());
    Artifact::Wiki(WikiPage {
        name,
        user,
        text,
        date: jiff::Timestamp::now(),
        ..WikiPage::default()
    })
}

/// What a shell line prints as `bot`'s turn, read from its HOME, where no Markdown can alter it.
#[track_caller]
fn inside(world: &World, record: &str, line: &str, more: &[&str]) -> String {
    let report = world.turn(record, &format!("({line}) >~/printed 2>&1; true"), more);
    let printed = std::fs::read_to_string(world.place(record, "bot").join("home/printed"));
    printed.unwrap_or_else(|_| panic!("{report}"))
}

fn field_of_each(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}

/// The count of a real tokenizer, `o200k_base`.
fn real_tokens(world: &World, words: &str) -> usize {
    let count = "const text = require('fs').readFileSync(0, 'utf8');
        console.log(require('js-tiktoken').getEncoding('o200k_base').encode(text).length)";
    let mut node = world.program("node");
    node.current_dir(tools().join("context")).args(["-e", count]);
    run(&mut node, words.as_bytes()).exits(0).out.trim().parse().unwrap()
}

fn add_to_path(world: &mut World, folder: &str) {
    let path = std::env::split_paths(&world.env["PATH"]).chain([tools().join(folder)]);
    world.env.insert("PATH", std::env::join_paths(path).unwrap());
}

/// Calls one tool through `ocx2 mcp` as a client would, and gives the result.
#[track_caller]
fn over_mcp(world: &World, tool: &str, arguments: Value) -> Value {
    let client = "
        const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
        const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js');
        const [command, hub, name, given] = process.argv.slice(1);
        const client = new Client({ name: 'test', version: '1' });
        client.connect(new StdioClientTransport({ command, args: ['-R', hub, 'mcp'], env: process.env }))
          .then(() => client.callTool({ name, arguments: JSON.parse(given) }))
          .then((result) => { console.log(JSON.stringify(result)); return client.close(); });";
    let mut node = world.program("node");
    node.current_dir(tools().join("context")).args(["-e", client, crate::support::PROGRAM]);
    run(node.arg(world.hub()).args([tool, &arguments.to_string()]), b"").exits(0).json()
}

/// Moves all that the hub has received so far into the past.
fn age(world: &World, by: &str) {
    let hub = rusqlite::Connection::open(world.hub()).unwrap();
    hub.busy_timeout(std::time::Duration::from_secs(60)).unwrap();
    hub.execute("UPDATE rcvfrom SET mtime = julianday(mtime, '-' || ?)", [by]).unwrap();
}
