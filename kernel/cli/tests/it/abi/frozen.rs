//! A plugin of ABI 1.0, in today's host.

use std::fs;
use std::path::{Path, PathBuf};

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::rustc::{Build, files};
use crate::support::{Project, Ran, assert_has, checkout};

const CHECKSUM: &str = "00349c3904b864c50a955dfc4e8ecc6bd48f4a43279a5997c704cc80ca9e52cd";

pub fn folder() -> PathBuf {
    checkout().join("kernel/cli/tests/fixtures/abi-1.0")
}

pub fn compile(build: &Build) -> PathBuf {
    build.plugin(&folder().join("abi/src/lib.rs"), "1.0.0", &folder().join("src/lib.rs"), &[])
}

/// Runs a turn that uses all that the plugin registers. Gives the run, and the plugin's setup.
pub fn exercise(project: &Project, library: &Path) -> (Ran, Value) {
    project.configure(format!("[plugins.old]\nuse = {library:?}\nconfig.word = 'ice'"));
    project.write("a.txt", "café");
    let server = ModelServer::start([
        Reply::call("frozen", json!({ "path": "a.txt" })),
        Reply::call("frozen", json!({ "path": "absent.txt" })),
        Reply::call("web_search", json!({ "query": "glaciers" })),
        Reply::call("web_search", json!({ "query": "nothing" })),
        Reply::text("nearly"),
        Reply::text("done"),
    ]);
    let ran = project.run(&server, &["go"]).expect(0).says(&["the frozen plugin has stopped"]);
    assert!(ran.stdout.ends_with("done\n"), "the serial listener's answer was lost: {ran:?}");

    let results = server.requests().last().unwrap().results();
    let [found, absent, hits, failed] = results.try_into().unwrap();
    let found = found.strip_suffix("\n[after \"frozen\"]").expect(&found);
    let mut found: Value = serde_json::from_str(found).expect(found);
    let setup = found.as_object_mut().unwrap().remove("setup").unwrap();
    let expected = json!({
        "file": "café",
        "tools": ["frozen"],
        "stream": [1, 2, 3],
        "label": "yes",
        "cancelled": [false, true],
        "spawned": ["task", "job"],
        "observed": "frozen",
    });
    assert_eq!(found, expected);
    assert_eq!((&setup["row"], &setup["config"]), (&json!("old"), &json!({ "word": "ice" })));
    for folder in ["config", "data", "cache"] {
        assert!(Path::new(setup["folders"][folder].as_str().unwrap()).starts_with(&project.home));
    }
    assert_has(&absent, &["absent.txt"]);
    assert_has(&hits, &["glaciers", "https://frozen.example/", "[after \"web_search\"]"]);
    assert_has(&failed, &["too cold", "wait for spring"]);
    (ran, setup)
}

#[test]
fn a_plugin_of_the_first_abi_runs_in_either_launcher() {
    let build = Build::new();
    let library = compile(&build);
    exercise(&Project::new(), &library);
    exercise(&Project::linked(), &library);
}

#[test]
fn the_frozen_copy_is_never_edited() {
    let mut digest = Sha256::new();
    for file in files(&folder()).iter().filter(|file| !file.ends_with("README.md")) {
        let text = fs::read_to_string(folder().join(file)).unwrap();
        digest.update(format!("{} {}\n{text}", file.display(), text.len()));
    }
    let checksum: String = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(checksum, CHECKSUM, "undo the edit: {}/README.md says why", folder().display());
}

/// The copy is compiled against today's builds of these, which would hide a change in their types.
#[test]
fn the_crates_whose_types_cross_are_those_of_the_first_abi() {
    let locks = [checkout().join("Cargo.lock"), folder().join("Cargo.lock.frozen")];
    let locks = locks.map(|lock| fs::read_to_string(lock).unwrap());
    for name in ["abi_stable", "async-ffi"] {
        let [today, then] = locks
            .each_ref()
            .map(|lock| lock.split_once(&format!("name = \"{name}\"\n")).unwrap().1.lines().next());
        assert_eq!(today, then, "a library of ABI 1.0 has the older `{name}`");
    }
}
