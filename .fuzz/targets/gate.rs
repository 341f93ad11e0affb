//! Any line from a sandbox is read without a panic: as a call with its arguments, and as output.

#![no_main]

use std::sync::LazyLock;

use ocx2::tools::ask::event;
use ocx2::tools::common::row::{Surface, Tool};
use ocx2::tools::inside::{context, gateway, granted, handoff, listen, memory, propose, report};
use ocx2::tools::see::search;
use ocx2::tools::setup::check;
use ocx2_runners::{Reader, Reading, Runner};
use serde_json::{Value, json};

type Decoder = (&'static str, fn(&Value));

fn decoder<T: Tool>() -> Decoder {
    (T::SPEC.name, |arguments| drop(T::deserialize(arguments)))
}

/// The table decodes a tool's arguments only to run it, so the gate's tools are listed again.
static DECODERS: LazyLock<Vec<Decoder>> = LazyLock::new(|| {
    let decoders = vec![
        decoder::<check::RunCheck>(),
        decoder::<context::Context>(),
        decoder::<event::SendEvent>(),
        decoder::<gateway::CallTool>(),
        decoder::<gateway::Describe>(),
        decoder::<gateway::Fetch>(),
        decoder::<gateway::Search>(),
        decoder::<gateway::Status>(),
        decoder::<granted::Granted>(),
        decoder::<handoff::Handoff>(),
        decoder::<listen::Listen>(),
        decoder::<memory::Remember>(),
        decoder::<propose::Propose>(),
        decoder::<report::SetReport>(),
        decoder::<search::Search>(),
    ];
    for row in ocx2::table::TABLE.rows().filter(|row| row.spec.is_on(Surface::Gate)) {
        assert!(decoders.iter().any(|it| it.0 == row.spec.name), "list `{}`", row.spec.name);
    }
    decoders
});

static READINGS: LazyLock<Vec<Reading>> = LazyLock::new(|| {
    let reading = |runner: &Runner| serde_json::from_value(runner.run["process"]["output"].clone());
    Runner::built_in().iter().map(|runner| reading(runner).unwrap_or_default()).collect()
});

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let decoders = &*DECODERS;
    if let Ok(request) = ocx2::turn::gate_socket::Request::decode(line) {
        let request = json!(request);
        let (tool, arguments) = (request["tool"].as_str().unwrap(), &request["args"]);
        ocx2::secrets::calls::add(&mut String::new(), tool, arguments).unwrap();
        // Every tool gets them, so that the fuzzer need not guess a name.
        decoders.iter().for_each(|(_, decode)| decode(arguments));
    }
    for reading in &*READINGS {
        let mut reader = Reader::new(reading);
        reader.feed(line);
        reader.finish(&Default::default());
    }
});
