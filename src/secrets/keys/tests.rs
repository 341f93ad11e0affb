use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use super::*;

fn signed(mut message: Value) -> (Key, Value) {
    let key = Key(SigningKey::from_bytes(&[7; 32]));
    key.sign(&mut message, "answer", None);
    (key, message)
}

#[test]
fn racing_makers_agree_on_one_private_key() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys/node.key");
    assert!(Key::load(&path).unwrap().is_none());
    let made = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| Key::load_or_make(&path).unwrap().public()))
            .map(|maker| maker.join().unwrap())
    });
    let kept = Key::load(&path).unwrap().unwrap().public();
    assert!(made.iter().all(|public| *public == kept));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_damaged_key_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("node.key");
    let public = Key::load_or_make(&path).unwrap().public();
    let other = json!({"v": 1, "public": public, "secret": BASE64_STANDARD.encode([1; 32])});
    for damaged in [String::new(), "{".into(), other.to_string()] {
        fs::write(&path, &damaged).unwrap();
        assert!(Key::load_or_make(&path).err().unwrap().message.contains("damaged"));
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }
}

#[test]
fn a_receipt_covers_every_field_and_the_text() {
    let (key, message) = signed(json!({"ocx": "report", "files": ["é"]}));
    assert_eq!(check_signature(&message, RECEIPT, "answer"), Ok(key.public()));
    assert!(check_signature(&message, RECEIPT, "answer.").unwrap_err().contains("text"));
    for field in ["/ocx", "/files/0", "/receipt", "/receipt/key", "/receipt/previous"] {
        let mut altered = message.clone();
        *altered.pointer_mut(field).unwrap() = "other".into();
        assert!(check_signature(&altered, RECEIPT, "answer").is_err(), "{field}");
    }
    assert!(check_signature(&json!([]), RECEIPT, "").is_err());
}

#[test]
fn fractions_survive_being_posted_and_read() {
    let costs: Vec<f64> = (1..500).map(|n| 0.1 / f64::from(n)).collect();
    let (_, message) = signed(json!({"usage": costs}));
    let read = serde_json::from_str(&format!("{message:#}")).unwrap();
    assert!(check_signature(&read, RECEIPT, "answer").is_ok());
}

#[test]
fn a_weak_key_that_fits_any_message_is_refused() {
    let mut identity = [0; 64];
    identity[0] = 1;
    let message = json!({"receipt": {
        "key": BASE64_STANDARD.encode(&identity[..32]),
        "text": ocx2_fossil::hash(b""),
        "signature": BASE64_STANDARD.encode(identity),
    }});
    assert!(check_signature(&message, RECEIPT, "").is_err());
}
