//! Finding and loading shared libraries, sound and otherwise.

use std::fs;
use std::process::Command;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::support::{CommandExt, Project, assert_has, built_library};

fn listed(command: &mut Command, id: &str) -> Value {
    let all: Vec<Value> =
        serde_json::from_str(&command.args(["plugins", "list", "--json"]).ran().expect(0).stdout)
            .unwrap();
    all.into_iter().find(|plugin| plugin["id"] == id).unwrap()
}

fn replaced(bytes: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let places: Vec<usize> = memchr::memmem::find_iter(&bytes, old).collect();
    assert!(!places.is_empty(), "{old} is not in the library");
    places.into_iter().for_each(|at| bytes[at..at + old.len()].copy_from_slice(new.as_bytes()));
    bytes
}

#[test]
fn deleting_any_library_fails_the_boot() {
    let (project, server) = (Project::new(), ModelServer::with(|_| Reply::text("done")));
    // Lazy plugins' manifests are now cached, which must not hide their loss.
    project.run(&server, &["go"]).expect(0);
    for plugin in
        ["agent-loop", "session-log", "llm-openai", "http", "fs-local", "shell-local", "tool-bash"]
    {
        let (library, aside) = (project.library(plugin), project.library("aside"));
        fs::rename(&library, &aside).unwrap();
        let file = library.file_name().unwrap().to_str().unwrap();
        project.run(&server, &["go"]).expect(2).says(&[
            &format!("no plugin named `{plugin}`"),
            "bundles/",
            file,
        ]);
        fs::rename(&aside, &library).unwrap();
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_library_that_cannot_load_gets_one_short_message() {
    let project = Project::new();
    let sound = fs::read(built_library("harness-fixture-loop")).unwrap();
    let source = "#include <stdio.h>\n__attribute__((constructor)) static void run(void) { fopen(\"ran\", \"w\"); }";
    project.write("foreign.c", source);
    Command::new("cc")
        .current_dir(&project.workspace)
        .args(["-shared", "-fPIC", "-o", "foreign", "foreign.c"])
        .ran()
        .expect(0);
    let cases = [
        (Vec::new(), "truncated or damaged"),
        (sound[..40].to_vec(), "truncated or damaged"),
        (sound[..sound.len() / 2].to_vec(), "truncated or damaged"),
        (sound[..sound.len() - 1].to_vec(), "truncated or damaged"),
        (b"just some text".to_vec(), "not a shared library"),
        (project.read("foreign"), "not a harness plugin"),
        (replaced(&sound, "1.0.0", "2.0.0"), "built for ABI 2.0.0"),
        (
            replaced(&sound, "max_level", "top_level"),
            "its types differ from those of ABI 1.0.0, at `forward_logs",
        ),
    ];
    project.write("team.toml", "[plugins.agent-loop]\nuse = './bad.so'");
    for (bytes, cause) in cases {
        project.write("bad.so", bytes);
        let ran = project.run_alone(&["-c", "team.toml", "go"]).expect(2);
        let ran = ran.says(&["bad.so", cause, "at team.toml:2, row `agent-loop`"]);
        assert_eq!(ran.stderr.lines().count(), 3, "{}", ran.stderr);
        assert_eq!(
            listed(project.command().args(["-c", "team.toml"]), "agent-loop")["state"],
            "failed"
        );
    }
    assert!(!project.path("ran").exists(), "a foreign library's code ran");
}

#[test]
fn the_search_goes_plugin_path_then_home_then_install_then_linked() {
    let file = built_library("harness-prompt");
    let copy = |project: &Project, folder: &str| {
        project.write(
            project.root.join(folder).join(file.file_name().unwrap()),
            fs::read(&file).unwrap(),
        )
    };
    for project in [Project::new(), Project::linked()] {
        let in_home = copy(&project, "home/plugins");
        assert_eq!(listed(&mut project.command(), "prompt")["source"], in_home.to_str().unwrap());
        let on_path = copy(&project, "mine");
        let path = format!("/absent:{}", on_path.parent().unwrap().display());
        assert_eq!(
            listed(project.command().env("HARNESS_PLUGIN_PATH", path), "prompt")["source"],
            on_path.to_str().unwrap()
        );
    }
}

#[test]
fn writing_over_a_loaded_library_does_not_harm_the_run() {
    let project = Project::new();
    let library =
        project.write("probe.so", fs::read(built_library("harness-fixture-probe")).unwrap());
    project.configure(format!("plugins.probe.use = {library:?}"));
    let [_, typed] = project.call_tools([
        ("bash", json!({ "command": "echo ruined > probe.so" })),
        ("typed", json!({ "count": 1, "flag": true })),
    ]);
    assert_eq!(typed, "1 true");
}

#[test]
fn plugins_list_shows_every_state() {
    let project = Project::new();
    project.configure("plugins.shell.enabled = false");
    let states =
        ["llm", "shell", "tool-bash"].map(|id| listed(&mut project.command(), id)["state"].clone());
    assert_eq!(states, ["active", "disabled", "failed"]);
    let ran =
        project.run_alone(&["plugins", "list"]).expect(0).says(&["which disables row `shell`"]);
    assert_has(&ran.stdout, &["ID ", "session-log", "disabled"]);
}
