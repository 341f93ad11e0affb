use std::os::unix::fs::PermissionsExt;
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::*;

const VALUE: &str = "decoy-0123456789-abcdefgh";

fn filled() -> (TempDir, Vault) {
    let folder = tempfile::tempdir().unwrap();
    let vault = Vault::at(folder.path());
    vault.set("a", VALUE).unwrap();
    vault.set("b", "short").unwrap();
    (folder, vault)
}

fn contents(vault: &Vault) -> [Option<Vec<u8>>; 2] {
    [vault.key_path(), vault.secrets_path()].map(|path| fs::read(path).ok())
}

fn assert_stuck(vault: &Vault, cause: &str) {
    let before = contents(vault);
    let read = vault.get("a", &Use::default()).map(drop);
    for outcome in [read, vault.set("c", "new"), vault.rotate(), vault.check()] {
        let error = outcome.unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    assert_eq!(contents(vault), before);
}

#[test]
fn no_vault_is_empty_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let vault = Vault::at(folder.path());
    assert!(vault.all().unwrap().is_empty() && !vault.has("a").unwrap());
    assert!(vault.get("a", &Use::default()).unwrap_err().hint.contains("ocx2 secret set a"));
    assert!(!vault.set("a=hidden", "x").unwrap_err().message.contains("hidden"));
    assert!(vault.set("a", "").is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_value_comes_back_and_is_in_no_file() {
    let (_folder, vault) = filled();
    let purpose = Use { record: "abc", login: "bot", purpose: "service" };
    assert_eq!(*vault.get("a", &purpose).unwrap(), VALUE);
    let hints: Vec<_> = vault.list().unwrap().into_iter().map(|listed| listed.hint).collect();
    assert_eq!(hints, ["…efgh", "…"]);
    for path in [vault.key_path(), vault.secrets_path(), vault.log_path()] {
        assert!(!fs::read_to_string(&path).unwrap().contains(VALUE));
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let log = fs::read_to_string(vault.log_path()).unwrap();
    let last = r#""action":"get","name":"a","record":"abc","login":"bot","purpose":"service"}"#;
    assert!(log.trim_end().ends_with(last), "{log}");
}

#[test]
fn a_lost_key_or_damaged_file_overwrites_nothing() {
    let (_folder, vault) = filled();
    let key = fs::read(vault.key_path()).unwrap();
    fs::remove_file(vault.key_path()).unwrap();
    assert_stuck(&vault, "is missing");
    MasterKey::save(&vault.key_path(), &[&MasterKey::make()]).unwrap();
    assert_stuck(&vault, "not this vault's");
    fs::write(vault.key_path(), &key[..20]).unwrap();
    assert_stuck(&vault, "damaged");
    fs::write(vault.key_path(), key).unwrap();
    for (text, cause) in [("", "damaged"), ("[]", "damaged"), (r#"{"v": 2}"#, "format 2")] {
        fs::write(vault.secrets_path(), text).unwrap();
        assert_stuck(&vault, cause);
    }
}

#[test]
fn a_value_moved_to_another_name_does_not_open() {
    let (_folder, vault) = filled();
    let mut file: Value = files::read_json(&vault.secrets_path()).unwrap().unwrap();
    file["values"]["a"] = file["values"]["b"].clone();
    files::write_json(&vault.secrets_path(), &file).unwrap();
    assert_stuck(&vault, "the secret a is damaged");
    vault.remove("a").unwrap();
    assert_eq!(vault.all().unwrap().len(), 1);
}

#[test]
fn every_state_that_a_rotation_passes_through_opens() {
    let (_folder, vault) = filled();
    let state = || {
        let mut keys = MasterKey::load(&vault.key_path()).unwrap();
        assert_eq!(keys.len(), 1);
        (keys.remove(0), fs::read(vault.secrets_path()).unwrap())
    };
    let (old_key, old_secrets) = state();
    vault.rotate().unwrap();
    let (new_key, new_secrets) = state();
    assert_ne!(old_key.id(), new_key.id());
    for secrets in [old_secrets, new_secrets] {
        MasterKey::save(&vault.key_path(), &[&old_key, &new_key]).unwrap();
        fs::write(vault.secrets_path(), secrets).unwrap();
        vault.rotate().unwrap();
        assert_eq!(*vault.get("a", &Use::default()).unwrap(), VALUE);
    }
}

#[test]
fn writers_and_rotations_at_once_lose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let vault = &Vault::at(folder.path());
    thread::scope(|scope| {
        for writer in 0..6 {
            scope.spawn(move || {
                vault.set(&format!("name{writer}"), VALUE).unwrap();
                vault.rotate().unwrap();
            });
        }
    });
    assert_eq!(vault.all().unwrap().len(), 6);
}
