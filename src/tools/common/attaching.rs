//! The files that `launch`, `create` and `post` attach to a record.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ocx2_protocol::escape;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use crate::base::error::{Error, Result};
use crate::hub::push::Push;
use crate::secrets::refuse_secret;
use crate::session::asked::Target;

const FILE_BYTES: usize = 10 << 20;
const MOST_FILES: usize = 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Attaching {
    /// A file of at most 10 MiB to attach. The agents on the record can read it.
    pub attach: Vec<String>,
    /// A file of at most 10 MiB to attach, as `NAME:BASE64`.
    #[schemars(extend("x-upload" = true))]
    pub upload: Vec<String>,
}

/// Files that may be attached, each with its name.
pub(crate) struct Attachments(Vec<(String, Vec<u8>)>);

fn from_path(path: &str) -> Result<(String, Vec<u8>)> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|it| it.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    let hint = "name a file that you can read; pack a folder into one first";
    read.map_err(|why| Error::bad_input(format!("cannot attach {path}: {why}"), hint))?;
    Ok((Path::new(path).file_name().unwrap_or_default().to_string_lossy().into(), bytes))
}

fn from_upload(upload: &str) -> Result<(String, Vec<u8>)> {
    let decoded = upload.rsplit_once(':').filter(|(name, _)| !name.trim().is_empty());
    let decoded =
        decoded.and_then(|(name, it)| Some((name.into(), BASE64_STANDARD.decode(it).ok()?)));
    decoded.ok_or_else(|| Error::bad_input("an `upload` is not `NAME:BASE64`", "correct it"))
}

impl Attaching {
    /// Reads the files, and fails if any may not be attached.
    pub(crate) fn read(&self, call: &Call) -> Result<Attachments> {
        let mut files = Vec::new();
        match self.attach.len() + self.upload.len() {
            0 => return Ok(Attachments(files)),
            1..=MOST_FILES => call.require("i", "attach files")?,
            _ => {
                let message = format!("at most {MOST_FILES} files can be attached at once");
                return Err(Error::bad_input(message, "pack them into one"));
            }
        }
        let secrets = call.hub()?.node.redactor(Vec::new())?;
        let uploads = self.upload.iter().map(|it| from_upload(it));
        for file in self.attach.iter().map(|it| from_path(it)).chain(uploads) {
            let (name, bytes) = file?;
            let plain = |it: char| if it.is_control() || "/\\".contains(it) { '_' } else { it };
            let name = escape::printable(&name.trim().chars().map(plain).collect::<String>());
            if bytes.len() > FILE_BYTES {
                let message =
                    format!("{name} is larger than the 10 MiB that an attachment may hold");
                return Err(Error::bad_input(message, "compress it, or attach a part"));
            }
            refuse_secret(&secrets, &name, &bytes)?;
            files.push((secrets.text(&name), bytes));
        }
        Ok(Attachments(files))
    }
}

impl Attachments {
    /// Adds them to a push. A name that another file has gets a number, so that none is hidden.
    pub(crate) fn add(self, call: &Call, push: &mut Push, record: &str) -> Result<()> {
        let earlier = call.hub()?.task_files(record)?.into_iter();
        let mut taken: Vec<_> = earlier.map(|file| (file.name, file.content)).collect();
        for (given, bytes) in self.0 {
            let (hash, mut name, mut number) = (ocx2_fossil::hash(&bytes), given.clone(), 1);
            while taken.iter().any(|(other, content)| *other == name && *content != hash) {
                number += 1;
                name = format!("{number}-{given}");
            }
            push.attach_as(record, &name, bytes)?;
            taken.push((name, hash));
        }
        Ok(())
    }

    /// As `add`, for a run's record. A new ticket is opened first, since Fossil's timeline would
    /// otherwise say that the files are a wiki page's.
    pub(crate) fn add_for_run(self, call: &Call, push: &mut Push, target: &Target) -> Result<()> {
        if target.is_new && !self.0.is_empty() {
            push.ticket(&target.record.hash, &target.record.title, "")?;
        }
        self.add(call, push, &target.record.hash)
    }
}
