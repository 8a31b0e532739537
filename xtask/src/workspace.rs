//! What `cargo metadata` says of the checkout.

use std::env;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{Result, process};

/// The launcher's package.
pub const LAUNCHER: &str = "harness";

/// The checkout.
pub struct Workspace {
    /// Where the top `Cargo.toml` is.
    pub root: PathBuf,
    /// Where cargo builds.
    pub target: PathBuf,
    /// Its members.
    pub packages: Vec<Package>,
}

/// A member of the workspace.
pub struct Package {
    /// Its name in cargo.
    pub name: String,
    /// Its version.
    pub version: String,
    /// It builds a shared library, and is no fixture or example.
    pub is_plugin: bool,
    /// It is built only on demand.
    pub is_heavy: bool,
    /// The settings that ask for it although no row does: `ROW.KEY`, and a text in its value.
    pub wanted_by: Vec<(String, String)>,
    /// It declares a `default` feature.
    pub has_default_features: bool,
}

impl Workspace {
    /// Finds the checkout that this program was started from.
    pub fn load() -> Result<Self> {
        // The run-time value stays right if the checkout was moved along with its build.
        let here = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
        let mut command = cargo("metadata", Path::new(&here));
        let metadata = process::json(command.args(["--no-deps", "--format-version=1"]))?;
        Ok(Self {
            root: text(&metadata["workspace_root"]).into(),
            target: text(&metadata["target_directory"]).into(),
            packages: items(&metadata["packages"]).map(Package::read).collect(),
        })
    }

    /// A cargo command for this workspace. It runs in the caller's folder, which a relative
    /// `CARGO_TARGET_DIR` starts from, and leaves standard input for the harness.
    pub fn cargo(&self, subcommand: &str) -> Command {
        cargo(subcommand, &self.root)
    }

    /// The plugins that are built only on demand.
    pub fn heavy_plugins(&self) -> impl Iterator<Item = &Package> {
        self.packages.iter().filter(|package| package.is_plugin && package.is_heavy)
    }
}

impl Package {
    /// The file name of its shared library.
    pub fn library_name(&self) -> String {
        format!("{DLL_PREFIX}{}{DLL_SUFFIX}", self.name.replace('-', "_"))
    }

    fn read(package: &Value) -> Self {
        let mut crate_types = items(&package["targets"]).flat_map(|target| items(&target["kind"]));
        let parent = Path::new(text(&package["manifest_path"])).ancestors().nth(2);
        let is_stock = parent.is_some_and(|folder| folder.ends_with("plugins"));
        let wanted_by =
            package["metadata"]["harness"]["wanted_by"].as_object().into_iter().flatten();
        Self {
            name: text(&package["name"]).into(),
            version: text(&package["version"]).into(),
            is_plugin: crate_types.any(|kind| kind == "cdylib") && is_stock,
            is_heavy: package["metadata"]["harness"]["heavy"] == true,
            wanted_by: wanted_by.map(|(key, value)| (key.clone(), text(value).into())).collect(),
            has_default_features: package["features"].get("default").is_some(),
        }
    }
}

fn cargo(subcommand: &str, folder: &Path) -> Command {
    let mut command = process::command(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args([subcommand, "--locked", "--manifest-path"]).arg(folder.join("Cargo.toml"));
    command.stdin(Stdio::null());
    command
}

/// The elements of a JSON array, or none.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A JSON string, or the empty one.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
