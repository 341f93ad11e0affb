//! The files that people have attached to a record, and which of them count.

use ocx2_protocol::fold::Rank;
use schemars::JsonSchema;
use serde::Serialize;

use super::Hub;
use crate::base::error::Result;

#[derive(Serialize, JsonSchema)]
pub(crate) struct TaskFile {
    pub name: String,
    /// The artifact that attached it.
    pub attachment: String,
    /// The artifact that holds its bytes.
    pub content: String,
    pub sender: String,
    /// Agents are given it. An outsider's file counts only if a launch has accepted it.
    pub counts: bool,
}

impl Hub {
    /// A record's files, oldest first, with one for each name as on Fossil's page. But an outsider
    /// neither replaces nor removes a file that counts.
    pub(crate) fn task_files(&self, record: &str) -> Result<Vec<TaskFile>> {
        let query = "SELECT name, hash, file, sender, rank FROM attachment
            WHERE record = ?1 ORDER BY seq";
        let rows: Vec<(String, String, Option<String>, String, String)> =
            self.rows(query, [record], |row| row.try_into())?;
        let mut files: Vec<TaskFile> = Vec::new();
        for (name, attachment, content, sender, rank) in rows {
            let rank = Rank::named(&rank);
            let counts = matches!(rank, Rank::Accepted | Rank::Developer | Rank::Trusted);
            files.retain(|it| it.name != name || (it.counts && !counts));
            // The hub lacks a file that was shunned.
            if let Some(content) = content
                && self.repo.has(&content)?
            {
                files.push(TaskFile { name, attachment, content, sender, counts });
            }
        }
        Ok(files)
    }
}
