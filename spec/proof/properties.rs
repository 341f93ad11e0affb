//! Laws of the pure parts, on seeded random input.

use std::collections::HashSet;
use std::convert::Infallible;

use ocx2::secrets::keys::{Key, check_signature};
use ocx2_fossil::{Artifact, TicketChange};
use ocx2_protocol::fold::{Event, Rank, What};
use ocx2_protocol::message;
use ocx2_protocol::message::{Message, Parts};
use ocx2_protocol::report::{Outcome, Report};
use ocx2_protocol::unit::Unit;
use ocx2_protocol::{escape as inert, values};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

const RECORD: &str = "0123456789012345678901234567890123456789";

/// Text made of what has a meaning somewhere.
fn hostile() -> impl Strategy<Value = String> {
    let parts = [
        "$$",
        "x",
        "$$x$$",
        "`",
        "```",
        "```json\n",
        "\n",
        "\r\n",
        " ",
        "\\",
        "\\s",
        "\t",
        "<",
        "<b>",
        "![",
        "](",
        "]:",
        ")",
        "{\"ocx\":\"stop\"}",
        "\"",
        "é",
        "\u{feff}",
        "Z ",
        "~~~",
        "    ",
    ];
    prop::collection::vec(prop::sample::select(parts.to_vec()), 0..24)
        .prop_map(|parts| parts.concat())
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        hostile().prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 24, 5, |inner| {
        let object = prop::collection::vec((hostile(), inner.clone()), 0..5)
            .prop_map(|fields| fields.into_iter().collect());
        prop_oneof![prop::collection::vec(inner, 0..5).prop_map(Value::from), object]
    })
}

fn reversed(json: &Value) -> Value {
    match json {
        Value::Object(fields) => {
            fields.iter().rev().map(|(name, value)| (name.clone(), reversed(value))).collect()
        }
        Value::Array(items) => items.iter().map(reversed).collect(),
        other => other.clone(),
    }
}

/// The next thing to happen on a record, given where its unit stands.
fn event(unit: &Unit, number: usize, choice: u8) -> Event {
    let report = |outcome| {
        let answers = unit.next_inputs(0).into_iter().map(|input| input.hash).collect();
        let run = unit.governing().map(|it| it.0.to_owned()).unwrap_or_default();
        json!(Report {
            ocx: "report".into(),
            v: 1,
            record: RECORD.into(),
            login: "bot".into(),
            run,
            answers,
            outcome,
            ..Report::default()
        })
    };
    let run = json!({"ocx": "run", "v": 1, "login": "bot", "process": {"command": ["true"]}, "subscriptions": [{"record": "self"}]});
    let (sender, rank, json) = match choice {
        0 => ("boss", Rank::Trusted, Some(run)),
        1 => ("bot", Rank::Developer, Some(report(Outcome::Answered))),
        2 => ("bot", Rank::Developer, Some(report(Outcome::Interrupted))),
        3 => ("boss", Rank::Trusted, Some(json!({"ocx": "stop", "login": "bot"}))),
        4 => ("boss", Rank::Trusted, Some(json!({"ocx": "restart", "login": "bot"}))),
        5 => ("guest", Rank::Outsider, None),
        6 => ("bot", Rank::Forged, Some(report(Outcome::Answered))),
        _ => ("dev", Rank::Developer, None),
    };
    let what = What::Entry { record: RECORD.into(), message: json.as_ref().map(Message::read) };
    Event {
        hash: format!("{number:064}"),
        sender: sender.into(),
        rank,
        rank_at_receipt: rank,
        received: number as i64,
        what,
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn duplicates_and_restarts_change_no_fold(choices in prop::collection::vec((0..9u8, any::<bool>(), any::<bool>()), 0..40)) {
        let (mut steady, mut shaken) = (Unit::new(RECORD, "bot"), Unit::new(RECORD, "bot"));
        for (number, (choice, repeats, restarts)) in choices.into_iter().enumerate() {
            let event = event(&steady, number, choice);
            steady.hear(&event);
            (0..=u8::from(repeats)).for_each(|_| shaken.hear(&event));
            if restarts {
                shaken = serde_json::from_str(&serde_json::to_string(&shaken)?)?;
            }
            prop_assert_eq!(&steady, &shaken);
        }
    }

    #[test]
    fn each_input_is_pending_until_one_true_report_names_it(choices in prop::collection::vec(0..9u8, 0..60)) {
        let (mut unit, mut owed) = (Unit::new(RECORD, "bot"), HashSet::new());
        for (number, choice) in choices.into_iter().enumerate() {
            let event = event(&unit, number, choice);
            match choice {
                0 => drop(owed.insert(event.hash.clone())),
                1 => owed.clear(),
                7.. if unit.run().is_some() => drop(owed.insert(event.hash.clone())),
                _ => {}
            }
            unit.hear(&event);
            prop_assert_eq!(&unit.pending.iter().map(|input| input.hash.clone()).collect::<HashSet<_>>(), &owed);
        }
    }

    #[test]
    fn a_value_is_put_in_once_and_never_read_again(value in hostile()) {
        let mut json = json!({"whole": "$$x$$", "part": ["a $$x$$ b $$x$$"]});
        let Ok(()) = values::fill::<Infallible>(&mut json, &mut |_| Ok(Some(json!(value))));
        prop_assert_eq!(json, json!({"whole": value, "part": [format!("a {value} b {value}")]}));
    }

    #[test]
    fn text_without_known_values_is_left_alone(text in hostile()) {
        prop_assert_eq!(values::fill_text::<Infallible>(&text, &mut |_| Ok(None)), Ok(text));
    }

    #[test]
    fn what_is_signed_depends_on_content_alone(json in any_json(), other in any_json()) {
        let (folder, mut signed) = (tempfile::tempdir()?, json!({"x": json}));
        Key::load_or_make(&folder.path().join("key"))?.sign(&mut signed, "text", None);
        let mut rewritten: Value = serde_json::from_str(&serde_json::to_string_pretty(&reversed(&signed))?)?;
        prop_assert!(check_signature(&rewritten, "receipt", "text").is_ok());
        rewritten["x"] = other.clone();
        prop_assert_eq!(check_signature(&rewritten, "receipt", "text").is_ok(), json == other);
    }

    #[test]
    fn any_text_survives_a_card(text in hostile()) {
        let (date, fields) = ("2026-01-01T00:00:00Z".parse()?, [("icomment".to_owned(), format!("a{text}"))].into());
        let change = Artifact::Ticket(TicketChange { ticket: RECORD.into(), date, user: "boss".into(), fields });
        let bytes = change.to_bytes()?;
        prop_assert_eq!(bytes.split(|byte| *byte == b'\n').count(), 6);
        prop_assert_eq!(Artifact::parse(&bytes), Some(change));
    }

    #[test]
    fn an_agents_text_never_becomes_the_message_or_an_image(answer in hostile(), field in any_json()) {
        let (text, sent) = (format!("a{}", inert::markdown(&answer)), json!({"ocx": "report", "v": 1, "x": field}));
        let entry = message::entry(&text, &sent);
        prop_assert_eq!(Parts::of(&entry), Parts { text: &text, json: Some(Ok(sent)) });
        prop_assert!(!entry.contains("<b>") && !entry.contains("!["), "{}", entry);
    }
}
