//! Lists the stock profiles and bundles, so that the launcher can embed them.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let mut code = String::from("Stock {\n");
    for folder in ["profiles", "bundles"] {
        println!("cargo::rerun-if-changed=../../{folder}");
        let files = fs::read_dir(Path::new("../..").join(folder))?.map(|file| Ok(file?.path()));
        let mut files = files.collect::<std::io::Result<Vec<PathBuf>>>()?;
        files.sort();
        writeln!(code, "{folder}: &[")?;
        for name in
            files.iter().filter_map(|file| file.file_name()?.to_str()?.strip_suffix(".toml"))
        {
            let path = format!("/../../{folder}/{name}.toml");
            writeln!(
                code,
                "({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),"
            )?;
        }
        code += "],\n";
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("stock.rs"), code + "}")?;
    Ok(())
}
