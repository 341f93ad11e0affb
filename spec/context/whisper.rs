//! Whisper's published weights, rewritten in the format that whisper.cpp reads.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::tools;

const MAGIC: usize = 0x6767_6d6c;
const SIZES: [&str; 10] = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
];
/// Applied in order to each tensor's name.
const RENAMED: [(&str, &str); 16] = [
    ("model.", ""),
    ("layers.", "blocks."),
    ("self_attn_layer_norm", "attn_ln"),
    ("encoder_attn_layer_norm", "cross_attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("layer_norm", "ln"),
    ("embed_tokens", "token_embedding"),
];

fn published(name: &str) -> Vec<u8> {
    let path = tools().join("whisper-tiny").join(name);
    std::fs::read(&path).unwrap_or_else(|_| panic!("`scripts/setup` fetches {path:?}"))
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&published(name)).unwrap()
}

fn size(value: &Value) -> usize {
    value.as_u64().unwrap() as usize
}

fn put(out: &mut Vec<u8>, numbers: impl IntoIterator<Item = usize>) {
    out.extend(numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()));
}

/// The weights were trained as half floats, so only the smallest lose anything here.
fn half(single: u32) -> u16 {
    let (sign, size) = (single >> 16 & 0x8000, single & 0x7fff_ffff);
    (sign | if size < 0x3880_0000 { 0 } else { (size - 0x3800_0000) >> 13 }) as u16
}

/// A token's bytes. Its name writes each byte that does not print as a character from 256 up.
fn token_bytes(name: &str, unprintable: &[u8]) -> Vec<u8> {
    name.chars()
        .map(|it| u8::try_from(it).unwrap_or_else(|_| unprintable[it as usize - 256]))
        .collect()
}

fn put_tensors(out: &mut Vec<u8>) {
    let file = published("model.safetensors");
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let header: serde_json::Map<String, Value> = serde_json::from_slice(header).unwrap();
    for (name, tensor) in header.iter().filter(|(name, _)| name.starts_with("model.")) {
        let name = RENAMED.iter().fold(name.clone(), |name, (from, to)| name.replace(from, to));
        let name = name.replace("embed_positions.weight", "positional_embedding");
        let mut shape: Vec<usize> =
            tensor["shape"].as_array().unwrap().iter().rev().map(size).collect();
        let is_half = shape.len() > 1 && !name.contains("positional");
        if name.contains("conv") && name.ends_with("bias") {
            shape.insert(0, 1);
        }
        put(out, [shape.len(), name.len(), usize::from(is_half)].into_iter().chain(shape));
        out.extend(name.bytes());
        let bytes = &data[size(&tensor["data_offsets"][0])..size(&tensor["data_offsets"][1])];
        if is_half {
            for single in bytes.as_chunks().0 {
                out.extend_from_slice(&half(u32::from_le_bytes(*single)).to_le_bytes());
            }
        } else {
            out.extend_from_slice(bytes);
        }
    }
}

/// The converted model, which is made once for each machine.
pub fn model() -> PathBuf {
    let path = tools().join("whisper-tiny/ggml-tiny.bin");
    if path.exists() {
        return path;
    }
    let (config, mut out) = (json("config.json"), Vec::new());
    put(&mut out, [MAGIC].into_iter().chain(SIZES.map(|name| size(&config[name]))).chain([1]));
    let filters: Vec<Vec<f32>> =
        serde_json::from_value(json("preprocessor_config.json")["mel_filters"].take()).unwrap();
    put(&mut out, [filters.len(), filters[0].len()]);
    out.extend(filters.iter().flatten().flat_map(|number| number.to_le_bytes()));
    let vocabulary = json("vocab.json");
    let mut tokens: Vec<_> = vocabulary.as_object().unwrap().iter().collect();
    tokens.sort_by_key(|(_, number)| size(number));
    put(&mut out, [tokens.len()]);
    let unprintable: Vec<u8> = (0..=32).chain(127..=160).chain([173]).collect();
    for bytes in tokens.iter().map(|(name, _)| token_bytes(name, &unprintable)) {
        put(&mut out, [bytes.len()]);
        out.extend(bytes);
    }
    put_tensors(&mut out);
    let partial = path.with_extension(std::process::id().to_string());
    std::fs::write(&partial, out).and_then(|()| std::fs::rename(&partial, &path)).unwrap();
    path
}
