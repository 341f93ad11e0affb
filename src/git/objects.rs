//! Git's objects: read through one `git cat-file`, written as packs.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest, Sha1};

use super::program::{self, Git};
use crate::base::error::{Error, Result};
use crate::workspace::tree::FILE_BYTES;

const BUNDLE_HEADING: &[u8] = b"ocx2 git objects 1\n";

/// Numbered as in a pack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

impl Kind {
    fn name(self) -> &'static str {
        ["commit", "tree", "blob", "tag"][self as usize - 1]
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Commit, Self::Tree, Self::Blob, Self::Tag].into_iter().find(|it| it.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub kind: Kind,
    pub bytes: Vec<u8>,
}

pub(crate) fn id_of(kind: Kind, bytes: &[u8]) -> String {
    let heading = format!("{} {}\0", kind.name(), bytes.len());
    hex::encode(Sha1::new().chain_update(heading).chain_update(bytes).finalize())
}

/// Objects as one file, for the hub to keep.
pub(super) fn bundle(objects: &[Object]) -> Vec<u8> {
    let mut bytes = BUNDLE_HEADING.to_vec();
    for object in objects {
        bytes.extend(format!("{} {}\n", object.kind.name(), object.bytes.len()).bytes());
        bytes.extend(&object.bytes);
    }
    bytes
}

pub(super) fn unbundle(bytes: &[u8]) -> Option<Vec<Object>> {
    let (mut rest, mut objects) = (bytes.strip_prefix(BUNDLE_HEADING)?, Vec::new());
    while !rest.is_empty() {
        let end = rest.iter().position(|&byte| byte == b'\n')?;
        let (kind, size) = str::from_utf8(rest.split_off(..=end)?).ok()?.trim().split_once(' ')?;
        let bytes = rest.split_off(..size.parse().ok()?)?.to_vec();
        objects.push(Object { kind: Kind::named(kind)?, bytes });
    }
    Some(objects)
}

/// The one error that says an object is absent or malformed, as opposed to a failing disk.
pub(super) fn damaged(id: &str) -> Error {
    Error::bad_input(
        format!("the git object {id} is missing or damaged"),
        "run `git fsck` in the repository, or take a fresh clone",
    )
}

/// A repository's objects, and new ones that are not yet written.
pub(crate) struct Store {
    git: Git,
    reader: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    fresh: HashMap<String, Object>,
    pub fresh_bytes: usize,
}

impl Store {
    pub(crate) fn open(git: &Git) -> Result<Self> {
        let mut command = git.command(&["cat-file", "--batch"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut reader = command.spawn().map_err(program::missing)?;
        let pipes = reader.stdin.take().zip(reader.stdout.take());
        let (questions, answers) =
            pipes.ok_or_else(|| std::io::Error::other("git has no pipes"))?;
        let (answers, fresh) = (BufReader::new(answers), HashMap::new());
        Ok(Self { git: git.clone(), reader, questions, answers, fresh, fresh_bytes: 0 })
    }

    pub(crate) fn object(&mut self, id: &str) -> Result<Object> {
        if let Some(object) = self.fresh.get(id) {
            return Ok(object.clone());
        }
        if id.len() != 40 || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(damaged(id));
        }
        self.questions.write_all(format!("{id}\n").as_bytes())?;
        let mut heading = String::new();
        if self.answers.read_line(&mut heading)? == 0 {
            return Err(std::io::Error::other("git stopped while it read an object").into());
        }
        let mut words = heading.split_whitespace().skip(1);
        let kind = words.next().and_then(Kind::named);
        let size = words.next().and_then(|size| size.parse::<usize>().ok());
        let (kind, size) = kind.zip(size).ok_or_else(|| damaged(id))?;
        if size as u64 > FILE_BYTES {
            return Err(Error::refused(
                format!("the git object {id} is over the limit of {} MiB", FILE_BYTES >> 20),
                format!("find it with `git log --find-object={id}`, and move it to LFS"),
            ));
        }
        let mut bytes = vec![0; size + 1];
        self.answers.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(Object { kind, bytes })
    }

    pub(crate) fn read(&mut self, kind: Kind, id: &str) -> Result<Vec<u8>> {
        let object = self.object(id)?;
        if object.kind == kind { Ok(object.bytes) } else { Err(damaged(id)) }
    }

    pub(crate) fn put(&mut self, kind: Kind, bytes: Vec<u8>) -> String {
        let id = id_of(kind, &bytes);
        self.fresh_bytes += bytes.len();
        self.fresh.insert(id.clone(), Object { kind, bytes });
        id
    }

    /// Drops the new objects unwritten.
    pub(crate) fn forget(&mut self) {
        self.fresh.clear();
        self.fresh_bytes = 0;
    }

    /// Writes the new objects, all or none.
    pub(crate) fn flush(&mut self) -> Result<()> {
        if self.fresh.is_empty() {
            return Ok(());
        }
        let mut pack = b"PACK\0\0\0\x02".to_vec();
        pack.extend((self.fresh.len() as u32).to_be_bytes());
        for Object { kind, bytes } in self.fresh.values() {
            let mut byte = (*kind as u8) << 4 | (bytes.len() & 0xf) as u8;
            let mut size = bytes.len() >> 4;
            while size > 0 {
                pack.push(byte | 0x80);
                (byte, size) = ((size & 0x7f) as u8, size >> 7);
            }
            pack.push(byte);
            let mut packer = ZlibEncoder::new(&mut pack, Compression::fast());
            packer.write_all(bytes)?;
            packer.finish()?;
        }
        pack.extend(Sha1::digest(&pack));
        self.git.tell(&["index-pack", "--stdin"], &pack)?;
        self.forget();
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.reader.kill();
        let _ = self.reader.wait();
    }
}
