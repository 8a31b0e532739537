//! `harness doctor`.

use serde_json::Value;

use crate::support::{Project, assert_has};

const MODEL: &str =
    "plugins.llm.config = { provider = 'openai', model = 'm', api_key = 'sk-never-shown' }";

#[test]
fn it_says_what_is_in_force() {
    let project = Project::new();
    project.configure(MODEL);
    project.write(".harness/config.toml", "");
    let ran = project.run_alone(&["doctor"]).expect(0);
    assert_has(&ran.stdout, &["profile `coding`", "warning  trust", "m from openai", ".git/hooks"]);
    assert!(!ran.stdout.contains("never-shown"));
    let ran = project.run_alone(&["doctor", "--json", "-C", ".."]).expect(0);
    let findings: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let is_wide = |finding: &Value| finding["topic"] == "paths" && finding["health"] == "warning";
    assert!(findings.iter().any(is_wide), "{findings:?}");
}

#[test]
fn it_works_when_a_boot_would_fail() {
    let project = Project::new();
    project.configure("\nmodel = 'unclosed");
    assert_has(&project.run_alone(&["doctor"]).expect(1).stdout, &["error", "config.toml:2"]);
    project.configure(format!("{MODEL}\nplugins.shell.enabled = false"));
    let ran = project.run_alone(&["doctor"]).expect(1);
    assert_has(&ran.stdout, &["nothing provides `shell`", ".git/hooks"]);
}
