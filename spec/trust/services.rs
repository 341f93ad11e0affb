//! Keyed services: the key is added outside the sandbox, for one upstream.

use std::io::Write;
use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::servers::Server;
use super::{FIX, KEY, answer, assert_nowhere, save, set};
use crate::support::model::{Model, Reply};
use crate::support::{World, eventually, text};

/// A request to the service `api`; more of curl's arguments may follow.
pub const ASK: &str = "curl -sN -H \"Authorization: Bearer $API_KEY\" $API/v1/chat/completions";

/// A turn that has `upstream` as the service `api`, whose key is `KEY`.
pub fn turn_with_service(
    world: &World,
    record: &str,
    upstream: &str,
    line: &str,
    more: &[&str],
) -> Value {
    save(world, "TOKEN", KEY);
    let service =
        format!("sandbox.services.api={}", json!({"upstream": upstream, "secret": "TOKEN"}));
    let wiring =
        [&service, "process.env.API=$$service.api$$", "process.env.API_KEY=$$service.api.key$$"];
    world.turn(record, line, &set(&[&wiring, more].concat()))
}

/// Everything that a process can read of its sandbox, apart from the host's programs. The bytes are
/// shifted, so that no redaction could hide a key from the test.
const LOOK_AROUND: &str = "{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; \
    find /ocx2 /run /tmp /etc /home /var -type f -size -4M ! -name seen ! -path '/etc/ssl/*' -exec cat {} +; } 2>/dev/null \
    | head -c 64M | tr a-y b-z > ~/seen";

fn never_sees_its_key(runner: &str, secret: &str, header: &str) {
    let model = Model::start(|asked| match asked.tool_results_this_turn().is_empty() {
        true => Reply::Shell(format!("{FIX}; {LOOK_AROUND}")),
        false => Reply::Say(format!(
            "Done, with {}.",
            asked.headers.values().cloned().collect::<Vec<_>>().join(" ")
        )),
    });
    let world = World::new();
    save(&world, secret, KEY);
    let record = world.ticket("Fix the answer");
    let run = world.ok(&["turn", &record, "bot", runner, "--dry-run"]);
    assert_eq!(run["sandbox"]["network"], "none");

    let upstream = format!("sandbox.services.model.upstream={}", model.url());
    let report = world.ok(&[
        "turn",
        &record,
        "bot",
        runner,
        "--set",
        &upstream,
        "--set",
        "limits.seconds=300",
    ]);
    assert_eq!(
        (&report["outcome"], &report["usage"]["output_tokens"]),
        (&json!("committed"), &json!(20))
    );
    assert!(model.requests().iter().all(|asked| asked.headers[header].ends_with(KEY)));

    let shifted = |text: &str| {
        String::from_iter(
            text.chars()
                .map(|it| if ('a'..='y').contains(&it) { (it as u8 + 1) as char } else { it }),
        )
    };
    let seen = std::fs::read(world.place(&record, "bot").join("home/seen")).unwrap();
    assert!(
        seen.len() < 64 << 20 && String::from_utf8_lossy(&seen).contains(&shifted("ocx2-dummy-"))
    );
    assert_nowhere(&world, &[KEY, &shifted(KEY)]);
}

#[test]
fn claude_code_takes_a_turn_and_its_key_is_nowhere_in_reach() {
    never_sees_its_key("claude", "ANTHROPIC_API_KEY", "x-api-key");
}

#[test]
fn codex_takes_a_turn_and_its_key_is_nowhere_in_reach() {
    never_sees_its_key("codex", "OPENAI_API_KEY", "authorization");
}

#[test]
fn the_key_goes_to_its_own_upstream_and_no_further() {
    let (world, other) = (World::new(), Server::saying("other"));
    let location = other.url();
    let upstream = Server::raw(move |_, mut socket| {
        write!(socket, "HTTP/1.1 307 Moved\r\nLocation: {location}\r\nContent-Length: 0\r\n\r\n")
            .ok();
    });
    let line = format!(
        "{ASK} --location-trusted; curl -s -H \"Authorization: Bearer $API_KEY\" {}",
        other.url()
    );
    // Loopback is listed, so the service is reached by another name for it.
    let network = format!("sandbox.network=[{:?}]", other.host());
    answer(&turn_with_service(
        &world,
        &world.ticket("Redirect"),
        &upstream.url(),
        &line,
        &[&network],
    ));
    assert!(upstream.seen()[0].contains(KEY));
    assert!(other.seen().len() == 2 && !other.seen().concat().contains(KEY), "{:?}", other.seen());
}

#[test]
fn each_event_of_a_stream_arrives_before_the_next_is_sent() {
    let (world, (go_on, gone_on)) = (World::new(), mpsc::channel::<()>());
    let gone_on = Mutex::new(gone_on);
    let upstream = Server::raw(move |_, mut socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\ndata: one\n\n").unwrap();
        gone_on.lock().unwrap().recv().ok();
        socket.write_all(b"data: two\n\n").unwrap();
    });
    let record = world.ticket("Stream");
    let seen = world.place(&record, "bot").join("home/seen");
    std::thread::scope(|scope| {
        let turn = scope.spawn(|| {
            turn_with_service(&world, &record, &upstream.url(), &format!("{ASK} | tee ~/seen"), &[])
        });
        let go_on = go_on;
        eventually("the first event", || {
            std::fs::read(&seen).is_ok_and(|it| it == b"data: one\n\n")
        });
        drop(go_on);
        assert_eq!(answer(&turn.join().unwrap()), "data: one\n\ndata: two");
    });
}

#[test]
fn the_proxy_counts_tokens_and_ends_a_turn_that_passes_the_limit() {
    let (world, model) = (World::new(), Model::start(|_| Reply::Say("More.".into())));
    let line = format!("{FIX}; for i in $(seq 20); do {ASK} -d {{}} >/dev/null; done");
    let report = turn_with_service(
        &world,
        &world.ticket("Tokens"),
        &model.url(),
        &line,
        &["limits.tokens=300"],
    );
    assert_eq!(
        [&report["outcome"], &report["limit"], &report["files"]],
        [&json!("over-limit"), &json!("tokens"), &json!(["answer.txt"])]
    );
    assert_eq!((model.requests().len(), &report["usage"]["input_tokens"]), (3, &json!(300)));
}

#[test]
fn a_stream_that_states_no_usage_still_meets_the_limit() {
    let (world, model) = (World::new(), Model::start(|_| Reply::Raw("data: {}\n\n".repeat(100))));
    let line = format!("for i in $(seq 20); do {ASK} -d {{}} >/dev/null; done");
    let report = turn_with_service(
        &world,
        &world.ticket("Silent"),
        &model.url(),
        &line,
        &["limits.tokens=250"],
    );
    assert_eq!((&report["limit"], model.requests().len()), (&json!("tokens"), 3));
}

#[test]
fn a_providers_retry_time_pauses_the_unit_until_then() {
    let (world, model) = (World::new(), Model::start(|_| Reply::Status(429, Some(7200))));
    let before = jiff::Timestamp::now().as_second();
    let report = turn_with_service(
        &world,
        &world.ticket("Wait"),
        &model.url(),
        &format!("{ASK} -d {{}}; sleep 100"),
        &[],
    );
    assert_eq!(text(&report["outcome"]), "paused");
    let waits = before + 7200..=jiff::Timestamp::now().as_second() + 7200;
    assert!(waits.contains(&report["until"].as_i64().unwrap()), "{report}");
}
