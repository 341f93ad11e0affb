//! Rewrites a plain Llama model with a byte-level vocabulary from safetensors to GGUF. Matrices
//! are stored at 8 bits, which a processor runs many times faster than 16-bit floats.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use serde_json::Value;

use super::gguf::{self, BLOCK, Field, Number, Tensor};
use super::{Result, at};

const NAMES: [(&str, &str); 13] = [
    ("model.embed_tokens.", "token_embd."),
    ("model.norm.", "output_norm."),
    ("lm_head.", "output."),
    ("model.layers.", "blk."),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

struct Stored {
    name: String,
    shape: Vec<u64>,
    number: Number,
    file: PathBuf,
    start: u64,
    bytes: u64,
}

pub fn to_gguf(source: &Path, target: &Path) -> Result<()> {
    let json = |name: &str| -> Result<Value> {
        let path = source.join(name);
        let bytes = fs::read(&path).map_err(at(&path))?;
        serde_json::from_slice(&bytes).map_err(|error| format!("{}: {error}", path.display()))
    };
    let beyond = |what: &str| {
        let hint = "convert it with llama.cpp's convert_hf_to_gguf.py and name the GGUF file";
        format!("{}: ocx2 cannot convert {what}; {hint}", source.display())
    };
    let config = json("config.json")?;
    if config["model_type"] != "llama" || !config["rope_scaling"].is_null() {
        return Err(beyond("this architecture"));
    }
    let (tokenizer, chat) = (json("tokenizer.json")?, json("tokenizer_config.json")?);
    let count = |key: &str| {
        let count = config[key].as_u64().filter(|&count| count < 1 << 24);
        count.map(|count| count as u32).ok_or_else(|| beyond(&format!("a model with no {key}")))
    };
    let real = |key: &str, or: f64| Field::Real(config[key].as_f64().unwrap_or(or) as f32);
    let heads = count("num_attention_heads")?;
    let key_heads = count("num_key_value_heads").unwrap_or(heads);
    let splitter = splitter(&tokenizer).ok_or_else(|| beyond("this tokenizer"))?;
    let vocabulary = vocabulary(&tokenizer, count("vocab_size")? as usize);
    let (tokens, kinds, merges) = vocabulary.ok_or_else(|| beyond("this vocabulary"))?;
    let template = chat["chat_template"].as_str().map(str::to_owned);
    let template = template.or_else(|| fs::read_to_string(source.join("chat_template.jinja")).ok());
    let template = template.ok_or_else(|| beyond("a model with no chat template"))?;
    let fields = [
        ("general.architecture", Field::Text("llama")),
        ("llama.block_count", Field::Count(count("num_hidden_layers")?)),
        ("llama.context_length", Field::Count(count("max_position_embeddings")?)),
        ("llama.embedding_length", Field::Count(count("hidden_size")?)),
        ("llama.feed_forward_length", Field::Count(count("intermediate_size")?)),
        ("llama.attention.head_count", Field::Count(heads)),
        ("llama.attention.head_count_kv", Field::Count(key_heads)),
        ("llama.attention.layer_norm_rms_epsilon", real("rms_norm_eps", 1e-6)),
        ("llama.rope.freq_base", real("rope_theta", 10_000.0)),
        ("tokenizer.ggml.model", Field::Text("gpt2")),
        ("tokenizer.ggml.pre", Field::Text(splitter)),
        ("tokenizer.ggml.tokens", Field::Texts(&tokens)),
        ("tokenizer.ggml.token_type", Field::Integers(&kinds)),
        ("tokenizer.ggml.merges", Field::Texts(&merges)),
        ("tokenizer.ggml.bos_token_id", Field::Count(count("bos_token_id")?)),
        ("tokenizer.ggml.eos_token_id", Field::Count(count("eos_token_id")?)),
        ("tokenizer.ggml.add_bos_token", Field::Flag(chat["add_bos_token"] == true)),
        ("tokenizer.chat_template", Field::Text(&template)),
    ];

    let mut stored = Vec::new();
    for entry in fs::read_dir(source).map_err(at(source))?.flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "safetensors") {
            stored.extend(
                index(&entry.path()).ok_or_else(|| beyond("its damaged or packed weights"))?,
            );
        }
    }
    if stored.is_empty() {
        return Err(format!("{} holds no .safetensors file", source.display()));
    }
    let tensors =
        stored.iter().map(|it| Tensor { name: &it.name, shape: &it.shape, number: it.kept_as() });
    let header = gguf::header(&fields, &tensors.collect::<Vec<_>>());
    let write = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(source))?;
        draft.write_all(&header)?;
        for tensor in &stored {
            let data = tensor.encode(&tensor.data(heads as usize, key_heads as usize)?);
            draft.write_all(&data)?;
            draft.write_all(&gguf::padding(data.len() as u64))?;
        }
        draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(target).map(drop)?)
    };
    write().map_err(at(target))
}

/// llama.cpp's name for the way that text is split before merging.
fn splitter(tokenizer: &Value) -> Option<&'static str> {
    let first = &tokenizer["pre_tokenizer"];
    let steps =
        first["pretokenizers"].as_array().map_or(std::slice::from_ref(first), Vec::as_slice);
    match steps.iter().map(|step| step["type"].as_str()).collect::<Option<Vec<_>>>()?[..] {
        ["ByteLevel"] => Some("gpt-2"),
        ["Digits", "ByteLevel"] => Some("smollm"),
        _ => None,
    }
}

/// The tokens by id, each one's kind, and the merges.
fn vocabulary(tokenizer: &Value, size: usize) -> Option<(Vec<String>, Vec<i32>, Vec<String>)> {
    let (normal, control, added, unused) = (1, 3, 4, 5);
    let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), unused)).collect();
    for (token, id) in tokenizer["model"]["vocab"].as_object()? {
        *tokens.get_mut(id.as_u64()? as usize)? = (token.clone(), normal);
    }
    for token in tokenizer["added_tokens"].as_array()? {
        let kind = if token["special"] == true { control } else { added };
        *tokens.get_mut(token["id"].as_u64()? as usize)? =
            (token["content"].as_str()?.into(), kind);
    }
    let merge = |merge: &Value| match merge {
        Value::String(both) => Some(both.clone()),
        pair => Some(format!("{} {}", pair[0].as_str()?, pair[1].as_str()?)),
    };
    let merges =
        tokenizer["model"]["merges"].as_array()?.iter().map(merge).collect::<Option<_>>()?;
    let (tokens, kinds) = tokens.into_iter().unzip();
    Some((tokens, kinds, merges))
}

/// The tensors of one safetensors file: a length, that much JSON, then the data.
fn index(path: &Path) -> Option<Vec<Stored>> {
    let file = File::open(path).ok()?;
    let mut length = [0; 8];
    file.read_exact_at(&mut length, 0).ok()?;
    let length = Some(u64::from_le_bytes(length)).filter(|&length| length < 16 << 20)?;
    let mut header = vec![0; length as usize];
    file.read_exact_at(&mut header, 8).ok()?;
    let header: Value = serde_json::from_slice(&header).ok()?;
    let stored = |(name, tensor): (&String, &Value)| {
        let number = match tensor["dtype"].as_str()? {
            "F32" => Number::F32,
            "F16" => Number::F16,
            "BF16" => Number::Bf16,
            _ => return None,
        };
        let shape: Vec<u64> = serde_json::from_value(tensor["shape"].clone()).ok()?;
        let bytes =
            shape.iter().try_fold(number.bytes(1), |bytes, &side| bytes.checked_mul(side))?;
        let start = tensor["data_offsets"][0].as_u64()?.checked_add(8 + length)?;
        let name = NAMES.iter().fold(name.clone(), |name, (from, to)| name.replace(from, to));
        let whole = bytes > 0 && start.checked_add(bytes)? <= file.metadata().ok()?.len();
        whole.then(|| Stored { name, shape, number, file: path.to_owned(), start, bytes })
    };
    header.as_object()?.iter().filter(|(name, _)| name.ends_with(".weight")).map(stored).collect()
}

impl Stored {
    fn kept_as(&self) -> Number {
        match self.shape[..] {
            [_, columns] if columns.is_multiple_of(BLOCK as u64) => Number::Q8,
            _ => Number::F32,
        }
    }

    fn encode(&self, data: &[u8]) -> Vec<u8> {
        let (width, is_quantized) = (self.number.bytes(1) as usize, self.kept_as() == Number::Q8);
        let (mut encoded, mut block) = (Vec::new(), [0.0; BLOCK]);
        for stored in data.chunks(BLOCK * width) {
            let block = &mut block[..stored.len() / width];
            for (real, bytes) in block.iter_mut().zip(stored.chunks(width)) {
                *real = match *bytes {
                    [a, b, c, d] => f32::from_le_bytes([a, b, c, d]),
                    [a, b] if self.number == Number::F16 => f16::from_le_bytes([a, b]).to_f32(),
                    _ => bf16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
                };
            }
            if is_quantized {
                quantize(block, &mut encoded);
            } else {
                encoded.extend(block.iter().flat_map(|real| real.to_le_bytes()));
            }
        }
        encoded
    }

    fn data(&self, heads: usize, key_heads: usize) -> io::Result<Vec<u8>> {
        let mut data = vec![0; self.bytes as usize];
        File::open(&self.file)?.read_exact_at(&mut data, self.start)?;
        let heads = match self.shape[..] {
            [_, _] if self.name.ends_with("attn_q.weight") => heads,
            [_, _] if self.name.ends_with("attn_k.weight") => key_heads,
            _ => return Ok(data),
        };
        // llama.cpp rotates neighbouring rows, where the source pairs the two halves of a head.
        let rows: Vec<_> = data.chunks(data.len() / self.shape[0] as usize).collect();
        if !rows.len().is_multiple_of(2 * heads) {
            return Err(io::Error::other(format!("{} does not divide into heads", self.name)));
        }
        let pairs = rows.chunks(rows.len() / heads).flat_map(|head| {
            let (first, second) = head.split_at(head.len() / 2);
            first.iter().zip(second).flat_map(|(a, b)| [*a, *b])
        });
        Ok(pairs.collect::<Vec<_>>().concat())
    }
}

fn quantize(block: &[f32], out: &mut Vec<u8>) {
    let wanted = block.iter().fold(0.0, |most, real| real.abs().max(most)) / 127.0;
    // The scale is rounded up, so that no weight is clipped.
    let nearest = f16::from_f32(wanted);
    let bits = nearest.to_bits() + u16::from(nearest.to_f32() < wanted);
    let scale = f16::from_bits(bits.clamp(1, f16::MAX.to_bits()));
    out.extend(scale.to_le_bytes());
    let scale = scale.to_f32();
    out.extend(block.iter().map(|real| (real / scale).round() as i8 as u8));
}
