//! The next ABI, derived from today's source: each function table is one field longer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_sdk::abi::VERSION;
use serde_json::{Value, json};

use super::frozen;
use super::rustc::{Build, Crate, Crates, copy, launcher, used_by};
use crate::support::{CommandExt, Project, checkout};

const TABLES: [&str; 3] = ["root", "host", "context"];

fn next_version() -> String {
    let mut numbers = VERSION.split('.').map(|number| number.parse::<u32>().unwrap());
    format!("{}.{}.0", numbers.next().unwrap(), numbers.next().unwrap() + 1)
}

fn edit(file: &Path, change: impl FnOnce(&str) -> Option<String>) {
    let changed = change(&fs::read_to_string(file).unwrap());
    fs::write(file, changed.unwrap_or_else(|| panic!("{file:?} is not as this test knew it")))
        .unwrap();
}

fn replace(file: &Path, old: &str, new: &str) {
    edit(file, |text| text.contains(old).then(|| text.replacen(old, new, 1)));
}

fn add_field(file: &Path, owner: &str, field: &str) {
    edit(file, |text| {
        let start = text.find(&format!("struct {owner} {{"))?;
        let (before, after) = text.split_at(start + text[start..].find("\n}")?);
        Some(format!("{before}\n{field},{after}"))
    });
}

/// Each addition is behind a `cfg`: one of [`TABLES`], or `plain` for a struct that may not grow.
fn grow_abi(source: &Path) {
    let field = |cfg| format!("#[cfg({cfg})] pub added: extern \"C\" fn() -> u32");
    add_field(&source.join("root.rs"), "Root", &field("root"));
    add_field(&source.join("envelope.rs"), "Failure", &field("plain"));
    for (cfg, owner, table) in
        [("host", "Host", "HostTable"), ("context", "CallContext", "ContextTable")]
    {
        let (file, start) = (source.join(format!("{cfg}.rs")), format!("::new({table} {{"));
        add_field(&file, table, &field(cfg));
        replace(&file, &start, &format!("{start} #[cfg({cfg})] added: crate::added,"));
        let getter = format!(
            "impl {owner} {{ pub fn added(&self) -> Option<u32> {{
                #[cfg({cfg})] return self.table.added().map(|added| added());
                None
            }} }}"
        );
        edit(&file, |text| Some(format!("{text}{getter}")));
    }
    let function = "pub extern \"C\" fn added() -> u32 { 7 }";
    edit(&source.join("lib.rs"), |text| Some(format!("{text}{function}")));
}

fn cfgs(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("--cfg={name}")).collect()
}

/// Enables the plugin `newer`, built on an ABI of this version and with these additions.
fn enable_plugin(project: &Project, version: &str, additions: &[&str]) {
    let build = Build::new();
    copy(&checkout().join("kernel/abi/src"), &build.path("abi"));
    grow_abi(&build.path("abi"));
    let source = checkout().join("kernel/cli/tests/fixtures/newer.rs");
    let library = build.plugin(&build.path("abi/lib.rs"), version, &source, &cfgs(additions));
    let library = project.write(project.root.join("newer.so"), fs::read(library).unwrap());
    project.configure(format!("plugins.newer.use = {library:?}"));
}

fn call_plugin(project: &Project) -> Value {
    let [found] = project.call_tools([("newer", json!({}))]);
    serde_json::from_str(&found).expect(&found)
}

/// Compiles the launcher's own crates again, on the next ABI.
struct NextHost {
    build: Build,
    packages: Vec<Value>,
    compiled: Crates,
}

impl NextHost {
    /// Puts it in place of the project's launcher. The stock plugins stay as they are.
    fn install(project: &Project) {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
        let metadata: Value = serde_json::from_str(&cargo.ran().expect(0).stdout).unwrap();
        let packages = metadata["packages"].as_array().unwrap().clone();
        let mut host = Self { build: Build::new(), packages, compiled: Crates::new() };
        let crates = [("harness".into(), host.library("harness", &launcher()))].into();
        let source = &checkout().join("kernel/cli/src/thin.rs");
        let thin = Crate { package: "thin", version: "0.0.0", kind: "bin", source };
        // The old one is a hard link, so it must not be written to.
        fs::rename(host.build.compile(&thin, &crates, &[]), project.command().get_program())
            .unwrap();
    }

    /// `old` is today's build of that package.
    fn library(&mut self, package: &str, old: &Path) -> PathBuf {
        if let Some(done) = self.compiled.get(package) {
            return done.clone();
        }
        let about = self.packages.iter().find(|it| it["name"] == package).unwrap().clone();
        let mut crates = Crates::new();
        for dependency in about["dependencies"].as_array().unwrap() {
            let package = dependency["name"].as_str().unwrap();
            if dependency["kind"].is_null() && dependency["optional"] == false {
                for (name, old) in used_by(old, [&*package.replace('-', "_")]) {
                    let is_ours = dependency["path"].is_string();
                    crates.insert(name, if is_ours { self.library(package, &old) } else { old });
                }
            }
        }
        let folder = Path::new(about["manifest_path"].as_str().unwrap()).parent().unwrap();
        let (source, mut version) = (self.build.path(package), about["version"].as_str().unwrap());
        copy(&folder.join("src"), &source);
        let next = next_version();
        match package {
            "harness-abi" => {
                grow_abi(&source);
                version = &next;
            }
            // Serde writes a struct's tag as one more field, so every record gains one.
            "harness-sdk" => {
                replace(
                    &source.join("record.rs"),
                    "serde(crate =",
                    "serde(tag = \"added\", crate =",
                );
            }
            "harness-kernel" => {
                let tell = "eprintln!(\"root: {:?}\", root.added().map(|added| added()));";
                replace(
                    &source.join("load/library.rs"),
                    "root.open()",
                    &format!("{tell} root.open()"),
                );
            }
            _ => {}
        }
        let what = Crate { package, version, kind: "rlib", source: &source.join("lib.rs") };
        let done = self.build.compile(&what, &crates, &cfgs(&TABLES));
        self.compiled.insert(package.into(), done.clone());
        done
    }
}

#[test]
fn a_newer_plugin_finds_the_field_missing_and_goes_on() {
    for table in TABLES {
        let project = Project::new();
        enable_plugin(&project, &next_version(), &[table]);
        let expected = json!({ "host": null, "context": null, "carried": true });
        assert_eq!(call_plugin(&project), expected, "{table}");
    }
}

#[test]
fn a_newer_host_runs_older_plugins_and_gives_its_fields_to_newer_ones() {
    let (project, build) = (Project::new(), Build::new());
    NextHost::install(&project);
    let (ran, setup) = frozen::exercise(&project, &frozen::compile(&build));
    assert!(!ran.says(&["root: None"]).stderr.contains("root: Some"));
    assert_eq!([&setup["added"], &setup["folders"]["added"]], ["Setup", "Folders"]);

    enable_plugin(&project, &next_version(), &TABLES);
    assert_eq!(call_plugin(&project), json!({ "host": 7, "context": 7, "carried": true }));
    project.run_alone(&["plugins", "list"]).expect(0).says(&["root: Some(7)"]);
}

#[test]
fn a_changed_struct_or_major_version_is_refused() {
    let cases = [
        (
            next_version(),
            "plain",
            format!("its types differ from those of ABI {VERSION}, at `open"),
        ),
        ("2.0.0".into(), "root", format!("built for ABI 2.0.0, and this harness has {VERSION}")),
    ];
    for (version, addition, cause) in cases {
        let project = Project::new();
        enable_plugin(&project, &version, &[addition]);
        let ran = project.run_alone(&["go"]).expect(2);
        let ran = ran.says(&["newer.so", &cause, "row `newer`", "build it again"]);
        assert_eq!(ran.stderr.lines().count(), 3, "{}", ran.stderr);
    }
}
