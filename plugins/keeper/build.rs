//! Compiles the keeper, which the library embeds.

use std::env::{var, var_os};
use std::error::Error;
use std::path::Path;
use std::process::{Command, Output};

const FLAGS: [&str; 6] = [
    "--edition=2024",
    "-Copt-level=s",
    "-Clto",
    "-Ccodegen-units=1",
    "-Cpanic=abort",
    "-Cstrip=symbols",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=program");
    // Static where the toolchain allows, so that it also runs on a far side with another libc.
    let is_linux = var("CARGO_CFG_TARGET_OS")? == "linux";
    if is_linux && compile(&["-Ctarget-feature=+crt-static"])?.status.success() {
        return Ok(());
    }
    let output = compile(&[])?;
    if !output.status.success() {
        eprintln!("{}", String::from_utf8_lossy(&output.stderr));
        return Err("the keeper did not compile".into());
    }
    Ok(())
}

fn compile(linking: &[&str]) -> Result<Output, Box<dyn Error>> {
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["program/main.rs", "--crate-name=keeper", "--target", &var("TARGET")?]);
    rustc.args(FLAGS).args(linking).arg("-o").arg(Path::new(&var("OUT_DIR")?).join("keeper"));
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    Ok(rustc.output()?)
}
