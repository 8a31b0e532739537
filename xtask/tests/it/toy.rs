//! A tidy workspace in the project's shape, small enough to build in a moment.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{cargo, succeed, xtask};

const LAUNCHER: &str = r#"
[features]
default = ["bundled"]
bundled = ["dep:harness-one", "dep:harness-two"]
thin = []
helper = ["bundled"]

[[bin]]
name = "harness-helper"
path = "src/helper.rs"
required-features = ["helper"]

[[bin]]
name = "harness-thin"
path = "src/thin.rs"
required-features = ["thin"]

[dependencies]
harness-one = { path = "../../plugins/one", optional = true }
harness-two = { path = "../../plugins/two", optional = true }

[dev-dependencies]
harness = { path = ".", features = ["helper", "thin"] }
harness-testkit = { path = "../testkit" }
harness-sdk = { path = "../sdk", features = ["extra"] }
"#;

/// Shows a row of `big` that is on in the profile `big`, and what `--set` gives. Otherwise it echoes, and exits with status 7.
const THIN: &str = r##"
#[cfg(all(feature = "bundled", not(debug_assertions)))]
compile_error!("the launcher that ships links no plugin");

fn main() {
    let args = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    if let Some(flags) = args.strip_suffix("config show") {
        let switch = match flags {
            "--profile big " => "",
            "--profile off " => "enabled = false",
            _ => "if_installed = true",
        };
        let size = flags.strip_prefix("--set ").unwrap_or_default().trim().replace('=', " = \"");
        return println!("[plugins.x]\nuse = \"big\"\n{switch}\n\n[plugins.one]\nconfig.{size}\"");
    }
    println!("{args} in {}", std::env::current_dir().unwrap().display());
    print!("{}", std::io::read_to_string(std::io::stdin()).unwrap());
    std::process::exit(7);
}
"##;

pub struct Toy {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Toy {
    /// Has the plugins `one` and `two`, and the heavy plugin `big`.
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("a toy ").unwrap();
        let toy = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        let members = r#"members = ["kernel/*", "kernel/testkit/fixtures/*", "plugins/*"]"#;
        toy.append("Cargo.toml", &format!("[workspace]\nresolver = \"3\"\n{members}\n"));
        toy.append("Cargo.toml", "[profile.release]\nlto = \"thin\"\n");
        toy.append("Cargo.toml", "[profile.heavy]\ninherits = \"dev\"\n");
        toy.append("LICENSE", "");
        toy.append("README.md", "");
        toy.package("kernel/cli", "harness", LAUNCHER);
        toy.append("kernel/cli/src/thin.rs", THIN);
        toy.append("kernel/cli/src/helper.rs", "fn main() { print!(\"helping\") }");
        toy.package("kernel/abi", "harness-abi", "");
        toy.package("kernel/core", "harness-kernel", "");
        toy.package("kernel/sdk", "harness-sdk", "[features]\nextra = []\n");
        toy.package("kernel/testkit", "harness-testkit", "");
        toy.package("kernel/testkit/fixtures/a", "harness-a", "[lib]\ncrate-type = [\"cdylib\"]");
        toy.package("plugins/seams", "harness-seams", "");
        toy.plugin("one", "");
        toy.plugin("two", "[features]\ndefault = [\"usual\"]\nusual = []\n");
        toy.append("plugins/two/src/lib.rs", "const _: () = assert!(cfg!(feature = \"usual\"));");
        toy.plugin(
            "big",
            "[package.metadata.harness]\nheavy = true\nwanted_by.'one.size' = 'huge'\n",
        );
        toy.lock();
        toy
    }

    pub fn package(&self, folder: &str, name: &str, rest: &str) {
        let head = format!("[package]\nname = \"{name}\"\nversion = \"1.2.3\"\nedition = \"2024\"");
        self.append(&format!("{folder}/Cargo.toml"), &format!("{head}\n{rest}"));
        self.append(&format!("{folder}/src/lib.rs"), "");
    }

    fn plugin(&self, name: &str, rest: &str) {
        let library = "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]\ndoctest = false\ntest = false";
        let sdk = "[dependencies]\nharness-sdk = { path = \"../../kernel/sdk\" }";
        let manifest = format!("{library}\n{sdk}\n{rest}");
        self.package(&format!("plugins/{name}"), &format!("harness-{name}"), &manifest);
        self.append(&format!("plugins/{name}/README.md"), "");
    }

    pub fn append(&self, file: &str, text: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, fs::read_to_string(&path).unwrap_or_default() + text).unwrap();
    }

    fn lock(&self) {
        succeed(cargo().current_dir(&self.root).args(["generate-lockfile", "--offline"]));
    }

    /// Runs in `kernel`, and builds in `out` by a relative path.
    pub fn xtask(&self, args: &[&str]) -> Command {
        let mut xtask = xtask(&self.root);
        xtask.current_dir(self.root.join("kernel")).env("CARGO_TARGET_DIR", "../out").args(args);
        // The toy tells a release build by their absence.
        xtask.env_remove("CARGO_PROFILE_DEV_DEBUG_ASSERTIONS");
        xtask
    }
}
