//! A tree with the agent's tools over it, and a real shell line for its check.

use std::{fs, process::Command};

use ocx2_runners::native::{self, Options, ToolSpec, Tools};
use ocx2_runners::{ParsedOutput, Reader, Usage, browse, edit};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Desk {
    pub tree: TempDir,
    pub check: &'static str,
    pub called: Vec<String>,
    /// What the turns so far printed.
    pub printed: Vec<u8>,
}

impl Desk {
    pub fn new(files: &[(&str, &str)], check: &'static str) -> Self {
        let tree = TempDir::new().unwrap();
        for (path, text) in files {
            let path = tree.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self { tree, check, called: Vec::new(), printed: Vec::new() }
    }

    pub fn file(&self, path: &str) -> String {
        fs::read_to_string(self.tree.path().join(path)).unwrap()
    }

    /// One turn, heard through the `local` runner's own reading.
    pub fn turn(&mut self, options: Options, prompt: &str) -> ParsedOutput {
        let history = tempfile::NamedTempFile::new().unwrap();
        fs::write(&history, &self.printed).unwrap();
        let (history, root) = (Some(history.path().into()), self.tree.path().into());
        let mut out = Vec::new();
        let code = native::run(Options { history, root, ..options }, prompt, self, &mut out);
        let mut reader = Reader::new(&crate::reading::reading_of("local"));
        reader.feed(&out);
        self.printed.extend(out);
        let heard = reader.finish(&Usage::new());
        assert_eq!(code, i32::from(heard.trouble.is_some()));
        heard
    }
}

impl Tools for Desk {
    fn list(&self) -> Vec<ToolSpec> {
        let spec = |(name, required): (&str, &[&str])| ToolSpec {
            name: name.into(),
            about: name.into(),
            schema: json!({"type": "object", "required": required}),
        };
        [("read", &["path"][..]), ("edit", &["path", "new"]), ("check", &[]), ("report", &["text"])]
            .map(spec)
            .into()
    }

    fn call(&mut self, name: &str, args: Value) -> Result<Value, String> {
        self.called.push(name.into());
        let (root, text) = (self.tree.path(), |key: &str| args[key].as_str());
        let path = text("path").unwrap_or_default();
        Ok(match name {
            "read" => json!(browse::read(root, path, None, None)?),
            "edit" => json!(edit::apply(root, path, text("old"), text("new").unwrap())?),
            "report" => json!({}),
            _ => {
                // Like the real check, it runs in a copy, and an edit that it is given goes there.
                let copy = TempDir::new().unwrap();
                let (tree, root) = (root.join("."), copy.path());
                assert!(
                    Command::new("cp").arg("-r").args([&*tree, root]).status().unwrap().success()
                );
                text("new").map(|new| edit::apply(root, path, text("old"), new)).transpose()?;
                let mut check = Command::new("timeout");
                let ran =
                    check.args(["60", "sh", "-c", self.check]).current_dir(root).output().unwrap();
                let tail = String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap();
                // As in a sandbox. The folder's random name would change a seeded model's answers.
                let tail = tail.replace(root.to_str().unwrap(), "/work");
                json!({"passed": ran.status.success(), "tail": tail})
            }
        })
    }
}
