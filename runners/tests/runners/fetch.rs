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

    let broken = [stated.clone(), answer(200, 14, &WEIGHTS[..6]), answer(500, 0, "")];
    assert!(fetch(folder, "o/r/M.gguf", &broken).0.unwrap_err().contains("500"));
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
        [answer(429, 0, ""), answer(302, 0, ""), answer(503, 0, ""), answer(200, 14, WEIGHTS)];
    assert_eq!(fetch(desk.tree.path(), "o/r/M.gguf", &answers).0.unwrap().name, "m");
    assert_eq!(desk.file("m.gguf"), WEIGHTS);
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
