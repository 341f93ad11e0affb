//! Where this node's processes for a hub are found, and the commands that start them.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use super::Hub;
use super::records::Record;
use crate::base::error::Result;
use crate::base::files;
use crate::base::random::random_hex;
use crate::node::process_folder::ProcessFolder;
use crate::node::spawn::shell_word;

/// A value that each `down` changes: the file that holds it, and the variable in which a new
/// process gets it.
const DOWN_MARK: (&str, &str) = ("down.json", "OCX2_DOWN_MARK");

impl Hub {
    /// One of our own commands on this hub.
    pub fn command(&self, tool: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = self.node.command(&[tool])?;
        command.arg("-R").arg(self.repo.path()).args(arguments).env(DOWN_MARK.1, self.down_mark());
        Ok(command)
    }

    fn down_mark(&self) -> String {
        files::read_cached(&self.folder.join(DOWN_MARK.0)).unwrap_or_default()
    }

    /// Changes that value. `down` finds a process by its lock, and one that has yet to take its
    /// lock sees this change instead.
    pub(crate) fn mark_down(&self) -> Result<()> {
        files::write_cached(&self.folder.join(DOWN_MARK.0), &random_hex(8))
    }

    /// Whether `down` has run since this process was started in the background.
    pub(crate) fn has_gone_down(&self) -> bool {
        env::var(DOWN_MARK.1).is_ok_and(|mark| mark != self.down_mark())
    }

    pub(crate) fn dispatcher(&self) -> ProcessFolder {
        ProcessFolder(self.folder.join("dispatcher"))
    }

    /// Writes a script that runs one of our commands as this node. Fossil starts its hook and its
    /// extensions with none of the user's environment.
    pub(crate) fn write_script(&self, name: &str, arguments: &[&str]) -> Result<PathBuf> {
        let export = |(name, value)| format!("export {name}={}\n", shell_word(value));
        let exports: String = self.node.environment().into_iter().map(export).collect();
        let words: Vec<_> = arguments.iter().map(shell_word).collect();
        let script = format!(
            "#!/bin/sh\n# Written by ocx2.\n{exports}program=\"$OCX2_HOME/releases/current/ocx2\"\n\
             [ -x \"$program\" ] || program={}\nexec \"$program\" {}\n",
            shell_word(self.node.program()?),
            words.join(" ")
        );
        let path = self.folder.join(name);
        files::write(&path, script.as_bytes())?;
        files::set_mode(&path, 0o700)?;
        Ok(path)
    }

    pub fn server(&self) -> ProcessFolder {
        ProcessFolder(self.folder.join("server"))
    }

    pub(crate) fn last_port(&self) -> Option<u16> {
        files::read_cached(&self.server().0.join("port.json"))
    }

    pub fn port(&self) -> Option<u16> {
        self.last_port().filter(|_| self.server().is_there())
    }

    /// Where `up` serves the hub, while it does.
    pub fn url(&self) -> Option<String> {
        self.port().map(|port| format!("http://127.0.0.1:{port}"))
    }

    pub(crate) fn url_of(&self, record: &Record) -> Option<String> {
        self.url().map(|url| url + &record.page())
    }

    pub fn keeper(&self) -> ProcessFolder {
        ProcessFolder(self.folder.join("keeper"))
    }

    pub(crate) fn upstream_follower(&self) -> ProcessFolder {
        ProcessFolder(self.folder.join("follow"))
    }

    pub(crate) fn lander(&self) -> ProcessFolder {
        ProcessFolder(self.folder.join("lander"))
    }

    /// What a Fossil server takes as its `--extroot`.
    pub(crate) fn extension_folder(&self) -> PathBuf {
        self.folder.join("ext")
    }
}
