//! Agents as Markdown files.

use serde_json::json;

use super::cast::{bash, cast, delegate, of, results, text};
use crate::support::{Project, assert_has};

#[test]
fn a_file_gives_the_prompt_model_tools_and_limits_however_it_was_saved() {
    let file = "---\nname: tester\ndescription: Runs the tests.\nmodel: small\ntools:\n  - Bash\n  - read_*\nmax_steps: 2\n---\nRun them all.\n";
    let utf16 = Vec::from_iter(
        format!("\u{feff}{}", file.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes),
    );
    for (place, bytes) in
        [("home/agents/a.md", file.as_bytes()), ("workspace/.claude/agents/a.md", &utf16)]
    {
        let project = Project::linked();
        project.write(project.root.join(place), bytes);
        let top = vec![
            delegate("Sub", json!({ "agent": "tester" })),
            delegate("x", json!({ "agent": "nobody" })),
            text("ok"),
        ];
        let server = cast([("Top", top), ("Sub", vec![bash("echo 1"), bash("echo 2")])]);
        project.run_freely(&server, &["Top"]).expect(0);
        assert_has(&of(&server, "Top")[0].system(), &["- tester: Runs the tests."]);
        let asked = &of(&server, "Sub")[0];
        assert!(asked.system().ends_with("Run them all."));
        assert_eq!(
            (&asked.body["model"], asked.tool_names()),
            (&json!("small"), vec!["read_file".into(), "bash".into()])
        );
        assert_eq!(of(&server, "Top")[1].body["model"], "scripted");
        assert_has(
            &results(&server, "Top").concat(),
            &["step limit of 2", "no agent `nobody`", "tester, general, explore, review"],
        );
    }
}

#[test]
fn a_limit_that_is_not_understood_refuses_the_file_with_its_line() {
    let project = Project::linked();
    project.agent("a", "max_steps: ten");
    project.agent("b", "read_only: maybe");
    project.agent("c", "provider: anthropic");
    let server = cast([("Top", vec![text("ok")])]);
    let ran = project.run(&server, &["Top"]).expect(0);
    ran.says(&[
        "a.md",
        "line 3",
        "whole number",
        "b.md",
        "true or false",
        "c.md",
        "can't choose the provider",
    ]);
    assert!(!server.requests()[0].system().contains("For tests"));
}
