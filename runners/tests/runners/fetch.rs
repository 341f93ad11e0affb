use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, path::Path, thread};

use ocx2_runners::models::{self, Fetched};
use sha2::{Digest, Sha256};

use crate::desk::Desk;

const WEIGHTS: &str = "GGUF0123456789";

/// Fetches from a hub that gives these answers in order. Also returns what it was asked.
fn fetch(folder: &Path, what: &str, answers: &[String]) -> (Result<Fetched, String>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hub = format!("http://{}", listener.local_addr().unwrap());
    let answers = answers.to_vec();
    let (asked, heard) = std::sync::mpsc::channel();
    thread::spawn(move || {
        for answer in answers {
            let (mut client, _) = listener.accept().unwrap();
            let lines = BufReader::new(&client).lines().map(Result::unwrap);
            lines.take_while(|line| !line.is_empty()).for_each(|line| asked.send(line).unwrap());
            client.write_all(answer.as_bytes()).unwrap();
        }
    });
    let agent = ureq::Agent::config_builder().proxy(None).build().into();
    let fetched = models::fetch_from(&hub, folder, what, &agent, false);
    (fetched, heard.try_iter().collect::<Vec<_>>().join("\n").to_lowercase())
}

fn answer(status: u16, length: usize, body: &str) -> String {
    let hash = hex::encode(Sha256::digest(WEIGHTS));
    let headers = format!("Connection: close\r\nX-Linked-Etag: \"{hash}\"\r\nLocation: /stored");
    format!("HTTP/1.1 {status} -\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}")
}

#[test]
fn a_broken_download_resumes_and_only_the_right_bytes_are_kept() {
    let desk = Desk::new(&[], "");
    let (folder, stated) = (desk.tree.path(), answer(302, 0, ""));
    let (wrong, _) = fetch(folder, "o/r/M.gguf", &[stated.clone(), answer(200, 4, "GGUF")]);
    assert!(wrong.unwrap_err().contains("discarded"));

    let broken = [stated.clone(), answer(200, 14, &WEIGHTS[..6]), answer(403, 0, "")];
    assert!(fetch(folder, "o/r/M.gguf", &broken).0.unwrap_err().contains("403"));
    assert!(models::resolve(folder, "m").is_err());

    let (fetched, asked) = fetch(folder, "o/r/M.gguf", &[stated, answer(206, 8, &WEIGHTS[6..])]);
    assert!(asked.contains("get /o/r/resolve/main/m.gguf") && asked.contains("range: bytes=6-"));
    assert_eq!((fetched.unwrap().name, desk.file("m.gguf")), ("m".into(), WEIGHTS.into()));
    assert_eq!(models::list(folder).last().unwrap().bytes, Some(14));
}

#[test]
fn a_busy_hub_is_asked_again() {
    let desk = Desk::new(&[], "");
    let answers =
        [answer(429, 0, ""), answer(302, 0, ""), answer(500, 0, ""), answer(200, 14, WEIGHTS)];
    assert_eq!(fetch(desk.tree.path(), "o/r/M.gguf", &answers).0.unwrap().name, "m");
    assert_eq!(desk.file("m.gguf"), WEIGHTS);
}

#[test]
fn a_renamed_repository_is_followed_to_a_file_in_a_subfolder() {
    let desk = Desk::new(&[], "");
    let moved = "HTTP/1.1 307 -\r\nConnection: close\r\nContent-Length: 0\r\n\
        Location: /new/r/resolve/main/q4/M.gguf\r\n\r\n";
    let answers = [moved.into(), answer(302, 0, ""), moved.into(), answer(200, 14, WEIGHTS)];
    let (fetched, asked) = fetch(desk.tree.path(), "old/r/q4/M.gguf", &answers);
    assert_eq!((fetched.unwrap().name, desk.file("m.gguf")), ("m".into(), WEIGHTS.into()));
    assert!(asked.contains("head /new/r/resolve/main/q4/m.gguf"), "{asked}");
    assert!(models::recognise("o/r/../m.gguf").is_err());
}

#[test]
fn a_split_model_is_ready_only_with_all_its_parts() {
    let desk = Desk::new(&[("own/N-00001-of-00002.gguf", WEIGHTS)], "");
    let (folder, what) = (desk.tree.path(), "o/r/q4/M-00002-of-00002.gguf");
    let part = [answer(302, 0, ""), answer(200, 14, WEIGHTS)];
    assert!(fetch(folder, what, &[&part[..], &[answer(404, 0, "")]].concat()).0.is_err());
    assert!(models::resolve(folder, "m").is_err());
    let rest = [answer(302, 0, ""), answer(416, 0, ""), part[0].clone(), part[1].clone()];
    assert_eq!(fetch(folder, what, &rest).0.unwrap().name, "m");
    assert_eq!(models::list(folder).last().unwrap().bytes, Some(28));

    let own = |n: u8| folder.join(format!("own/N-0000{n}-of-00002.gguf"));
    let adopt = || fetch(folder, own(1).to_str().unwrap(), &[]).0;
    assert!(adopt().unwrap_err().contains("N-00002-of-00002.gguf is missing"));
    fs::write(own(2), WEIGHTS).unwrap();
    assert_eq!(adopt().unwrap().name, "n");
    fs::remove_file(own(2)).unwrap();
    assert!(models::resolve(folder, "n").is_err());
}

#[test]
fn the_context_old_prompts_and_the_default_follow_the_hosts_memory() {
    let (best, gib) = (models::catalogue().remove(0), 1 << 30);
    for (room, context) in
        [(48 * gib, 16_384), (6 * gib, 16_384), (4 * gib, 8192), (gib * 7 / 2, 4096)]
    {
        let plan = best.size.plan(room, 2);
        assert!(plan.context == context && plan.bytes <= room, "{room}: {plan:?}");
        assert!(plan.old_prompts_mib <= 2304, "{plan:?}");
    }
    let (ample, small) = (models::choose("default", 16 * gib), models::choose("default", 2 * gib));
    assert!(ample.passed_over.is_empty() && ample.needs.unwrap().starts_with(&best.name));
    assert!(small.what == "smollm2-135m" && small.passed_over[0].ends_with("give it 2.0 GiB"));
    assert_eq!(models::choose(&best.name, 2 * gib).what, best.name);
}

#[test]
fn the_default_falls_back_and_says_why() {
    let defaults: Vec<_> = models::catalogue().into_iter().filter(|it| it.default).collect();
    let [best, fallback] = &defaults[..] else { panic!("two models") };
    let desk = Desk::new(&[(&format!("{}.gguf", fallback.name), WEIGHTS)], "");
    let fetched = fetch(desk.tree.path(), "default", &[answer(403, 0, "")]).0.unwrap();
    assert_eq!(fetched.name, fallback.name);
    assert!(fetched.passed_over[0].contains(&best.name) && fetched.passed_over[0].contains("403"));
    assert_eq!(models::resolve(desk.tree.path(), "default").unwrap(), fallback.name);
}

#[test]
fn a_users_own_file_is_linked_and_anything_else_is_refused() {
    let files = [("My Model.gguf", WEIGHTS), ("page", "<html>"), ("other/config.json", "{}")];
    let desk = Desk::new(&files, "");
    let folder = desk.tree.path().join("models");
    let own = |path: &str| fetch(&folder, desk.tree.path().join(path).to_str().unwrap(), &[]).0;
    assert_eq!(own("My Model.gguf").unwrap().name, "my-model");
    assert_eq!(fs::read_to_string(folder.join("my-model.gguf")).unwrap(), WEIGHTS);
    assert!(own("page").unwrap_err().contains("not a GGUF"));
    assert!(own("other").unwrap_err().contains("cannot convert"));
    assert!(own("absent").unwrap_err().contains("smollm2-135m"));
}
