//! What `cargo xtask reference` runs, with the checkout and a launcher that has every plugin.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use harness_reference::{FOLDER, Reference, Result};

fn main() -> ExitCode {
    let Err(message) = write() else { return ExitCode::SUCCESS };
    eprintln!("error: {message}");
    ExitCode::FAILURE
}

fn write() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let [checkout, launcher] = arguments.as_slice() else {
        return Err("run `cargo xtask reference`".into());
    };
    for (name, text) in Reference::new(checkout, launcher)?.pages {
        let file = checkout.join(FOLDER).join(name);
        fs::write(&file, text).map_err(|error| format!("cannot write {FOLDER}/{name}: {error}"))?;
        eprintln!("       Wrote {FOLDER}/{name}");
    }
    Ok(())
}
