//! How much memory a served model takes, and the context that this host has room for.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

const MIB: u64 = 1 << 20;
/// The server's own code and its working buffers.
const OVERHEAD: u64 = 512 * MIB;
const CONTEXTS: [u64; 3] = [16_384, 8192, 4096];

/// The figures of a model that decide its memory.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    /// Of its weights.
    pub bytes: u64,
    /// How many numbers its cache holds for each token.
    pub cached: u64,
    /// The context that it was trained for, in tokens.
    pub trained: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    /// In tokens.
    pub context: u64,
    /// What the server may keep of other conversations, so as not to read them again.
    pub old_prompts_mib: u64,
    /// The most that the server takes, old prompts included.
    pub bytes: u64,
}

impl Size {
    /// The longest context that fits `room`, or else the shortest. Old prompts get half of what is
    /// left, and at most as much as one full context.
    pub fn plan(&self, room: u64, bytes_a_number: u64) -> Plan {
        let cache =
            |context: u64| context.saturating_mul(self.cached).saturating_mul(bytes_a_number);
        let needed = |context: u64| cache(context).saturating_add(self.bytes + OVERHEAD);
        let contexts = CONTEXTS.map(|it| if self.trained == 0 { it } else { it.min(self.trained) });
        let context = contexts.into_iter().find(|&it| needed(it) <= room).unwrap_or(contexts[2]);
        let old_prompts = (room.saturating_sub(needed(context)) / 2).min(cache(context));
        Plan {
            context,
            old_prompts_mib: old_prompts / MIB,
            bytes: needed(context).saturating_add(old_prompts),
        }
    }

    /// Reads a GGUF file's header. What the header lacks stays 0, and the server reports any damage.
    pub fn of(file: &Path, bytes: u64) -> Self {
        let mut counts = Vec::new();
        let _ =
            File::open(file).and_then(|file| read_counts(&mut BufReader::new(file), &mut counts));
        let count = |ending: &str| {
            counts.iter().find(|it| it.0.ends_with(ending)).map(|it| u64::from(it.1))
        };
        let heads = count(".attention.head_count").unwrap_or(1).max(1);
        let key = count(".attention.key_length")
            .or(count(".embedding_length").map(|all| all / heads))
            .unwrap_or(0);
        let a_head = key + count(".attention.value_length").unwrap_or(key);
        let a_layer = count(".attention.head_count_kv").unwrap_or(heads).saturating_mul(a_head);
        let cached = a_layer.saturating_mul(count(".block_count").unwrap_or(0));
        Self { bytes, cached, trained: count(".context_length").unwrap_or(0) }
    }
}

/// Collects the header's 32-bit fields. Of an array, which has one for each layer, it takes the largest.
fn read_counts(file: &mut impl Read, counts: &mut Vec<(String, u32)>) -> io::Result<()> {
    // The magic word with the version, and the number of tensors.
    skip(file, 16)?;
    for _ in 0..number(file, 8)? {
        let (length, mut key) = (number(file, 8)?, String::new());
        file.by_ref().take(length.min(1024)).read_to_string(&mut key)?;
        let (kind, many) = match number(file, 4)? {
            9 => (number(file, 4)?, number(file, 8)?),
            kind => (kind, 1),
        };
        let mut largest = None;
        for _ in 0..many {
            let width = match kind {
                0 | 1 | 7 => 1,
                2 | 3 => 2,
                4 | 5 => {
                    largest = largest.max(Some(number(file, 4)? as u32));
                    0
                }
                6 => 4,
                8 => number(file, 8)?,
                10..=12 => 8,
                _ => return Err(io::ErrorKind::InvalidData.into()),
            };
            skip(file, width)?;
        }
        counts.extend(largest.map(|count| (key, count)));
    }
    Ok(())
}

fn number(file: &mut impl Read, width: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact(&mut bytes[..width]).map(|()| u64::from_le_bytes(bytes))
}

fn skip(file: &mut impl Read, bytes: u64) -> io::Result<()> {
    let skipped = io::copy(&mut file.by_ref().take(bytes), &mut io::sink())?;
    if skipped == bytes { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
