//! `plugins inspect`, and flags on both sides of a subcommand.

use serde_json::{Value, json};

use crate::support::{Project, assert_has, built_library};

fn inspect(project: &Project, arguments: &[&str]) -> Value {
    let ran = project.run_alone(&[&["plugins", "inspect", "--json"], arguments].concat());
    serde_json::from_str(&ran.expect(0).stdout).unwrap()
}

fn has(list: &Value, item: &Value) -> bool {
    list.as_array().unwrap().contains(item)
}

#[test]
fn shows_the_manifest_the_keys_and_what_is_registered() {
    let ran = Project::new().run_alone(&["plugins", "inspect", "policy-approval"]).expect(0);
    assert_has(
        &ran.stdout,
        &[
            "policy-approval 0.1.0",
            "provides  rules v1",
            r#"mode: "ask" | "allow" | "deny"; default "ask""#,
            "What happens to a call that needs approval.",
            "deny: list of string; default []; adds to the layers below",
            "tools/pre-execute  waterfall  priority -1000",
            "rules list",
        ],
    );
}

#[test]
fn finds_a_plugin_by_its_row_its_name_or_its_path() {
    let project = Project::new();
    let by_row = inspect(&project, &["fs"]);
    assert_eq!(by_row["name"], "fs-local");
    assert_eq!(by_row["source"], json!(project.library("fs-local")));
    assert_eq!(by_row["registered"]["services"], json!(["fs"]));
    assert_eq!(inspect(&project, &["fs-local"]), by_row);

    // Neither in this profile, nor enabled.
    for more in [["--profile", "chat"], ["--set", "tool-basics.enabled=false"]] {
        let mut found = inspect(&project, &[&["tool-basics"], &more[..]].concat());
        assert_eq!(found["registered"]["contributions"].take()[0]["list"], "tools/catalog");
    }
    let tools = inspect(&project, &["tool-fs"])["registered"]["contributions"].take();
    assert!(has(&tools, &json!({"list": "tools/catalog", "name": "read_file"})), "{tools}");

    std::fs::copy(built_library("harness-llm-retry"), project.path("retry.so")).unwrap();
    let by_path = inspect(&project, &["./retry.so", "-C", ".."]);
    assert_eq!(by_path["name"], "llm-retry");
    assert_eq!(by_path["registered"]["hooks"][0]["mode"], "waterfall");
}

#[test]
fn a_plugin_that_cannot_start_still_shows_its_manifest() {
    let project = Project::new();
    let found = inspect(&project, &["tool-bash", "--profile", "chat"]);
    assert_eq!((&found["name"], &found["registered"]), (&json!("tool-bash"), &Value::Null));
    assert_has(found["error"]["message"].as_str().unwrap(), &["nothing provides `shell`"]);

    let arguments = ["plugins", "inspect", "agent-loop", "--max-steps", "ten"];
    let ran = project.run_alone(&arguments).expect(0);
    assert_has(&ran.stdout, &["max_steps: integer", "did not start", "must be a whole number"]);

    let ran = project.run_alone(&["plugins", "inspect", "tool-bsah"]).expect(2);
    ran.says(&["there is no plugin named `tool-bsah`", "did you mean `tool-bash`?"]);
}

#[test]
fn repeated_flags_count_on_both_sides_of_a_subcommand() {
    let project = Project::new();
    project.write("a.toml", "plugins.llm.config = { model = 'from-a', effort = 'low' }");
    project.write("b.toml", "plugins.llm.config = { effort = 'high' }");
    let line = "-c a.toml --set agent-loop.max_steps=7 --add-dir one config \
                --set agent-loop.timeout_s=8 show -c b.toml --set agent-loop.max_parallel=9 --add-dir two";
    let ran = project.run_alone(&Vec::from_iter(line.split(' '))).expect(0);
    let parts = ["from-a", "\"high\"", "max_steps = 7", "timeout_s = 8", "max_parallel = 9"];
    assert_has(&ran.stdout, &parts);
    assert_has(&ran.stdout, &["/one\", \"", "/two\"]"]);
}

#[test]
fn a_source_folder_is_pointed_to_add_and_an_isolated_row_is_marked() {
    let project = Project::new();
    project.write("weather/Cargo.toml", "");
    let ran = project.run_alone(&["plugins", "inspect", "./weather"]);
    ran.expect(2).says(&["is a folder", "plugins add ./weather"]);
    let listed = project.run_alone(&["--set", "gc.isolate=true", "plugins", "list", "--json"]);
    assert_eq!(listed.expect(0).stdout.matches("\"isolated\": true").count(), 1);
}
