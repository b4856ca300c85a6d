//! Copies the models to where `src/model/built_in.rs` embeds them from.

use std::path::Path;
use std::{env, fs, io};

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    // A debug build reads the models from the checkout as it runs, so an edit there must not start a compile.
    // Its embedded copy is refreshed whenever Rust is compiled anyway.
    let is_debug = env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some();
    println!("cargo::rerun-if-changed={}", if is_debug { "src" } else { "models" });

    let copy = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("models");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_folder(Path::new("models"), &copy)
}
