//! `-v`, `HARNESS_LOG` and the log file.

use std::os::unix::fs::PermissionsExt;

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::{CommandExt, Project, assert_has};

fn run(project: &Project, variable: &str, flags: &[&str]) -> String {
    let server =
        ModelServer::start([Reply::call("echo", json!({ "text": "x" })), Reply::text("done")]);
    project
        .harness(&server)
        .env("HARNESS_LOG", variable)
        .args(flags)
        .arg("go")
        .ran()
        .expect(0)
        .stderr
}

#[test]
fn they_come_from_loaded_linked_and_isolated_plugins() {
    for (project, isolated) in
        [(Project::new(), false), (Project::linked(), false), (Project::new(), true)]
    {
        project.configure(format!("[plugins.http]\nisolate = {isolated}"));
        let said = run(&project, "", &["-v", "--log-file", "log"]);
        assert_has(
            &said,
            &[
                "info harness_http::client: POST http://127.0.0.1",
                "info harness_tools::pipeline: echo: Ok",
            ],
        );
        let file = String::from_utf8(project.read("log")).unwrap();
        assert_has(
            &file,
            &["Z ", " info harness_http::client: POST", " debug ", "`llm` has started"],
        );
        assert!(!said.contains("debug") && !file.contains("test-key"));
        assert_eq!(project.path("log").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn the_variable_chooses_by_plugin_and_a_file_keeps_the_screen_quiet() {
    let project = Project::linked();
    let said = run(&project, "tools=info", &[]);
    assert!(said.contains("echo: Ok") && !said.contains("POST"), "{said}");
    assert!(!run(&project, "info", &["--log-file", "log"]).contains("info"));
    assert!(!String::from_utf8(project.read("log")).unwrap().contains("debug"));
    assert_has(&run(&project, "", &["-vv"]), &["debug"]);
    assert_has(&run(&project, "loud", &[]), &["HARNESS_LOG must be"]);
    project
        .run_alone(&["--log-file", "no/log", "go"])
        .expect(2)
        .says(&["cannot open the log file", "no/log"]);
}
