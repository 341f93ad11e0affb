//! Embeds every file of `data/`, so that a new runner needs no code.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=data");
    let mut files = Vec::new();
    for entry in fs::read_dir("data")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".json") {
            let path = format!("/data/{name}");
            files.push(format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))"));
        }
    }
    files.sort();
    let list = format!("&[{}]", files.join(", "));
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("data.rs"), list)?)
}
