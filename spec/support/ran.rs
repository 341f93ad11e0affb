//! A finished command, and what may be said of it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

#[derive(Debug)]
pub struct Ran {
    pub line: String,
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn run(command: &mut Command, input: &[u8]) -> Ran {
    let line = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|error| {
        panic!("{line}: {error}; `scripts/setup` installs what the tests need")
    });
    let mut pipe = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        line,
        code: output.status.code().unwrap_or(-1),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{:.2000}\n{:.6000}\n{:.6000}", self.line, self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// A JSON error with this exit code, whose cause or next step holds `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) {
        let error = self.exits(code).json()["error"].take();
        assert!(
            error["hint"].as_str().is_some_and(|hint| !hint.is_empty()),
            "no next step: {error}"
        );
        let said = format!("{} {}", super::text(&error["message"]), super::text(&error["hint"]));
        assert!(said.contains(words), "`{words}` is not in: {said}");
    }
}
