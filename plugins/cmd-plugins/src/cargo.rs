//! Builds a plugin's crate.

use std::env::{self, consts::DLL_SUFFIX};
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

use harness_sdk::prelude::*;

use crate::child::{self, Options};
use crate::request::Request;
use crate::store;
use crate::tree::At;

const IF_MISSING: &str =
    "install Rust from https://rustup.rs, or add an archive that `plugins pack` made";
/// The oldest file of the shared target folder.
const CANARY: &str = "whole";

/// Builds the crate in `folder`, and copies its library to `to`.
pub fn build(request: &Request, folder: &Path, release: bool, to: &Path) -> Result<()> {
    let cx = &request.cx;
    let package = package_name(folder)?;
    let builds = cx.folders().cache.join("plugin-builds");
    fs::create_dir_all(&builds).at(&builds)?;
    // Cargo's own lock would not cover the copy.
    let _lock = store::lock(cx, &builds.join("lock"))?;
    let (target, is_cold) = target_folder(&builds)?;
    let own_config = absolute(folder.join(".cargo/config.toml"))?;
    let cargo = |verb: &str| {
        let mut command = command(verb, folder)?;
        command.env("CARGO_TARGET_DIR", &target).args(release.then_some("--release"));
        if own_config.is_file() {
            command.arg("--config").arg(&own_config);
        }
        io::Result::Ok(command)
    };
    let options = |shown| Options { if_missing: IF_MISSING, shown, ..Options::default() };

    // Cargo would take a crate of the same name from another folder for this one, already built.
    let last = builds.join(format!("{package}{}.folder", if release { ".release" } else { "" }));
    let here = folder.as_os_str().as_encoded_bytes();
    if fs::read(&last).is_ok_and(|last| last != here) {
        let mut clean = cargo("clean")?;
        clean.arg(format!("--package={package}"));
        child::run(cx, &mut clean, options(false))?.output()?;
    }
    fs::write(&last, here).at(&last)?;

    let mut build = cargo("rustc")?;
    build.args(["--lib", "--crate-type=cdylib", "--message-format=json-render-diagnostics"]);
    build.args(["--config", "profile.dev.debug=false"]);
    // The SDK is a path dependency that never changes.
    build.args(["--config", r#"profile.dev.package."*".incremental=false"#]);
    // The first build is long enough to want its progress.
    build.args((request.quiet && !is_cold).then_some("--quiet"));
    // The loader copies the library at every start, and symbols are half of it.
    build.args(["--", "-Cstrip=symbols"]);
    if is_cold && io::stderr().is_terminal() {
        let _ =
            writeln!(io::stderr(), "The first build compiles the SDK. Later ones take seconds.");
    }
    let ended = child::run(cx, &mut build, options(true))?;
    if !ended.status.success() {
        return Err(Error::failed(format!("`{package}` does not build"))
            .at(folder.display())
            .remedy("correct what cargo reports above"));
    }
    let library = library(&ended.stdout)
        .ok_or_else(|| Error::failed(format!("cargo made no shared library of `{package}`")))?;
    fs::copy(&library, to).map(drop).at(&library)
}

/// Drops from a new crate's lock file what only the harness needs, so that the first build leaves
/// the file as it is. If cargo can't do that here and now, that build will.
pub fn settle_lock(cx: &Context, folder: &Path) {
    // Without even the crate's own config, since `new` and `vendor` run none of a plugin's code.
    let Ok(mut command) = command("update", folder) else { return };
    command.args(["--workspace", "--offline", "--quiet"]);
    let limit = Some(std::time::Duration::from_secs(10));
    let _ = child::run(cx, &mut command, Options { limit, ..Options::default() });
}

/// Cargo and rustup obey files in the folder where they start, and in all above it. Those can name
/// programs to run, and what surrounds a plugin may be a stranger's or an agent's. So they start in
/// the user's home; our cache would not do, since it can be put inside a checkout.
fn command(verb: &str, folder: &Path) -> io::Result<Command> {
    let home = env::home_dir().filter(|home| home.is_absolute() && home.is_dir());
    let mut command = Command::new("cargo");
    command.current_dir(home.unwrap_or_else(|| "/".into()));
    command.args([verb, "--manifest-path"]).arg(absolute(folder.join("Cargo.toml"))?);
    for variable in ["CARGO_HOME", "RUSTUP_HOME"] {
        command.envs(path_in(variable)?.map(|path| (variable, path)));
    }
    Ok(command)
}

/// The target folder, if the user has named one.
pub fn chosen_target() -> io::Result<Option<PathBuf>> {
    path_in("CARGO_TARGET_DIR")
}

/// A relative one is from where the user is, and not from where cargo starts.
fn path_in(variable: &str) -> io::Result<Option<PathBuf>> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(absolute).transpose()
}

fn package_name(folder: &Path) -> Result<String> {
    let file = folder.join("Cargo.toml");
    let manifest = harness_toml_file::parse(&harness_toml_file::read(&file)?.0, &file)?;
    let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
    let is_plain = |name: &&str| name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    name.filter(is_plain).map(Into::into).ok_or_else(|| {
        Error::config("this manifest names no package")
            .at(file.display())
            .remedy("name the plugin's own crate, with `--dir` in a repository")
    })
}

/// The target folder, and whether it is new.
fn target_folder(builds: &Path) -> Result<(PathBuf, bool)> {
    if let Some(chosen) = chosen_target()? {
        let is_new = !chosen.exists();
        return Ok((chosen, is_new));
    }
    // `gc` takes the cache's files one by one, oldest first, and cargo can't mend every such gap.
    let target = builds.join("target");
    let is_new = !target.join(CANARY).exists();
    if is_new {
        let _ = fs::remove_dir_all(&target);
        fs::create_dir_all(&target)
            .and_then(|()| fs::write(target.join(CANARY), "\n"))
            .at(&target)?;
    }
    Ok((target, is_new))
}

/// The last shared library in cargo's messages. Those before it are procedural macros.
fn library(messages: &str) -> Option<PathBuf> {
    let messages = messages.lines().rev().filter_map(|line| serde_json::from_str(line).ok());
    let mut artifacts = messages.filter_map(|message: Value| {
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(DLL_SUFFIX)).map(PathBuf::from)
    });
    artifacts.next()
}
