//! Embeds each folder of `data/` as a list of names and texts, so that adding a file adds no code.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=data");
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    for folder in fs::read_dir("data")?.flatten().filter(|entry| entry.path().is_dir()) {
        let mut files: Vec<_> =
            fs::read_dir(folder.path())?.flatten().map(|file| file.path()).collect();
        files.sort();
        let mut list = String::from("&[");
        for file in files.iter().filter(|file| file.is_file()) {
            list += &format!(
                "({:?}, {:?}),",
                file.file_stem().unwrap_or_default(),
                fs::read_to_string(file)?
            );
        }
        fs::write(Path::new(&out).join(folder.file_name()).with_extension("rs"), list + "]")?;
    }
    Ok(())
}
