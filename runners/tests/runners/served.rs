//! The real `llama-server`, with the real fallback model fetched once into `OCX2_TEST_MODELS`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use ocx2_runners::{models, native::Options};

use crate::desk::Desk;

const PROMPT: &str = "# Answer these\n\n## From admin\n\n```\nMake the failing test pass\n```\n";

/// This test program again, as the keeper of `folder`.
fn keeper(folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "served::a_model_that_does_not_load_is_reported", "--nocapture"]);
    command.env("OCX2_TEST_KEEP", folder).env("LLAMA_ARG_THREADS", "1");
    command
}

#[test]
fn a_model_that_does_not_load_is_reported() {
    if let Some(folder) = env::var_os("OCX2_TEST_KEEP") {
        let kept = models::keep_for(Path::new(&folder), "default", 2 << 30, Duration::from_secs(1));
        std::process::exit(kept.is_err().into());
    }
    let desk = Desk::new(&[("damaged.gguf", "GGUF")], "");
    let folder = desk.tree.path();
    let why = models::serve(folder, "damaged", || keeper(folder)).err().unwrap();
    assert!(why.contains("failed to load model"), "{why}");
    assert!(
        models::serve(folder, "../x", || keeper(folder)).err().unwrap().contains("not fetched")
    );
}

#[test]
fn a_real_model_is_shared_repairs_a_test_and_stops_when_idle() {
    let fetched = PathBuf::from(env::var_os("OCX2_TEST_MODELS").expect("scripts/test sets it"));
    models::fetch(&fetched, "smollm2-135m", &ocx2_fossil::http_agent(), false).unwrap();
    let node = tempfile::tempdir().unwrap();
    let (folder, weights) = (node.path(), fetched.join("smollm2-135m.gguf"));
    let (read, listed) = (models::Size::of(&weights, 0), models::catalogue().pop().unwrap().size);
    assert_eq!((read.cached, read.trained), (listed.cached, listed.trained));
    std::os::unix::fs::symlink(weights, folder.join("small.gguf")).unwrap();
    let lease = models::serve(folder, "default", || keeper(folder)).unwrap();
    let second = models::serve(folder, "small", || panic!("a second keeper")).unwrap();
    assert_eq!(second.url(), lease.url());
    drop(second);

    let code = "def perimeter(width, height):\n    return 2 * (width + height)\n\n\n\
        def area(width, height):\n    return width + height\n";
    let test = "from shapes import *\n\nassert perimeter(3, 4) == 14\nassert area(3, 4) == 12\n";
    let mut desk = Desk::new(&[("shapes.py", code), ("test.py", test)], "python3 -B test.py");
    let options = Options { endpoint: lease.url().into(), ..Options::default() };
    let keyless = desk.turn(options.clone(), PROMPT);
    assert!(matches!(keyless.trouble, Some(ocx2_runners::Trouble::SignedOut(_))));
    let options = Options { key: Some(lease.key().into()), ..options };
    let heard = desk.turn(options.clone(), PROMPT);
    assert_eq!(heard.trouble, None, "{}", String::from_utf8_lossy(&desk.printed));
    assert!(heard.answer.contains("line 6 of shapes.py") && heard.usage["output_tokens"] > 0.0);

    drop(lease);
    let deadline = Instant::now() + Duration::from_secs(120);
    let address = options.endpoint.trim_start_matches("http://");
    let serving = || models::list(folder).iter().any(|model| model.serving);
    while serving() || std::net::TcpStream::connect(address).is_ok() {
        assert!(Instant::now() < deadline, "the server is still running");
        thread::sleep(Duration::from_millis(100));
    }
}
