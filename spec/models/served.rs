//! The native runner on real Ollama, and the speed of the node's own server beside it.

use std::path::PathBuf;
use std::process::{Child, Stdio};

use ocx2_runners::models;
use serde_json::{Value, json};

use super::{attachment, native_turn};
use crate::support::{World, eventually, free_address, run, text, tools};

const SMALL: &str = "smollm2-135m";

fn weights() -> PathBuf {
    let fetched = tools().join("models");
    models::fetch(&fetched, SMALL, &ocx2_fossil::http_agent(), false).unwrap();
    fetched.join(format!("{SMALL}.gguf"))
}

/// A server that has the small model as `small`, not yet loaded.
struct Ollama {
    url: String,
    child: Child,
}

impl Ollama {
    fn start(world: &World, context: u32, parameters: &str) -> Self {
        let address = free_address();
        let ollama = |word: &str| {
            let mut command = world.program(tools().join("ollama/bin/ollama"));
            command.env("OLLAMA_HOST", address.to_string()).env("OLLAMA_NO_CLOUD", "1");
            command.env("OLLAMA_CONTEXT_LENGTH", context.to_string()).arg(word);
            command
        };
        let child = ollama("serve").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { url: format!("http://{address}"), child };
        eventually("Ollama's port", || std::net::TcpStream::connect(address).is_ok());
        let file = world.write("Modelfile", format!("FROM {}\n{parameters}", weights().display()));
        run(ollama("create").args(["small", "-f"]).arg(file), b"").exits(0);
        server
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // On this signal it also ends the process that holds the model.
        let pid = nix::unistd::Pid::from_raw(self.child.id() as i32);
        let _ = (nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM), self.child.wait());
    }
}

#[test]
fn a_model_that_ollama_has_not_loaded_is_given_its_true_window() {
    let world = World::with(&[("answer.txt", "42\n")], "true");
    let server = Ollama::start(&world, 512, "PARAMETER num_thread 1\n");
    let record = world.ticket("Say hello");
    world.post(&record, &"Much was said before. ".repeat(500));
    let report = native_turn(&world, &record, &server.url, &["--model", "small"]);
    let log = attachment(&world, &report, "output.log");
    assert!(report["usage"]["output_tokens"].as_u64() > Some(0), "{report}");
    assert!(log.contains("loading the model") && log.contains("takes no tools"), "{log}");
    // A window of 4,096 tokens would have left room for over 4,000 bytes of the thread.
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let system = lines.rev().find(|line| line["type"] == "system").unwrap();
    assert!(system["background"].as_str().unwrap().len() < 512 * 3, "{system}");

    let report = native_turn(&world, &world.ticket("Again"), &server.url, &["--model", "absent"]);
    super::assert_holds(&report["text"], "'absent' not found");
}

#[test]
fn doctor_says_whether_the_model_server_uses_the_processors_vectors() {
    let checks = World::empty().run(&["doctor"]).json()["checks"].take();
    let check = checks.as_array().unwrap().iter().find(|it| it["code"] == "model-server").unwrap();
    let has_vectors = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx2");
    let detail = text(&check["detail"]);
    let uses_them = detail.split(", ").any(|feature| feature == "AVX2");
    assert!(detail.starts_with("llama-server uses "), "{check}");
    assert_eq!(check["status"] == "warn", has_vectors && !uses_them, "{check}");
}

mod bench {
    use super::*;
    use crate::support::bench::{interleave, record};

    /// Run `scripts/setup model` first. The figures are each server's own, on one thread.
    #[test]
    #[ignore = "a benchmark"]
    fn the_nodes_model_server_beside_ollama() {
        let mut world = World::empty();
        world.env.insert("LLAMA_ARG_THREADS", "1".into());
        world.ok(&["model", weights().to_str().unwrap()]);
        let keeper = || world.command(&["keep-model", SMALL]);
        let ours = models::serve(&world.path("node/models"), SMALL, keeper).unwrap();
        let theirs = Ollama::start(&world, 8192, "PARAMETER num_thread 1\n");
        let post = |url: String, body: Value| -> Value {
            let request = ocx2_fossil::http_agent().post(url);
            let request = request.header("Authorization", format!("Bearer {}", ours.key()));
            let mut answer = request.send(body.to_string()).unwrap();
            serde_json::from_slice(&answer.body_mut().read_to_vec().unwrap()).unwrap()
        };
        let prompt = (1..40).map(|n| format!("{n}, ")).collect::<String>();
        let mut our_token = || {
            let body = json!({"prompt": prompt, "n_predict": 32, "temperature": 0});
            let answer = post(format!("{}/completion", ours.url()), body);
            answer["timings"]["predicted_per_token_ms"].as_f64().unwrap()
        };
        let mut their_token = || {
            let options = json!({"num_predict": 32, "temperature": 0});
            let body = json!({"model": "small", "prompt": prompt, "raw": true, "stream": false,
                "options": options});
            let answer = post(format!("{}/api/generate", theirs.url), body);
            answer["eval_duration"].as_f64().unwrap() / 1e6 / answer["eval_count"].as_f64().unwrap()
        };
        let [our_times, their_times] = interleave(5, [&mut our_token, &mut their_token]);
        models::stop(&world.path("node/models"));
        let measure = "a token from the node's model server";
        record(measure, &our_times, "from Ollama", &their_times, "ms", Some(1.11));
    }
}
