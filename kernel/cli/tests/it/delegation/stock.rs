//! The workflows that ship.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::cast::{bash, cast, of, text};
use crate::support::{Project, assert_has};

#[test]
fn review_looks_from_each_angle_and_merges_the_findings() {
    let project = Project::linked();
    project.write("sum.py", "a + b\n");
    project.commit_all();
    let review = |server: &ModelServer| {
        project.run_freely(server, &["workflow", "run", "review"]).expect(0).stdout
    };
    assert_eq!(review(&cast([])), "There are no changes to review.\n");

    project.write("sum.py", "a - b\n");
    let found = json!({ "findings": [{ "place": "sum.py:1", "severity": "high", "fault": "It subtracts." }] });
    let none = || text(r#"{"findings": []}"#);
    assert_eq!(
        review(&cast([("Review", vec![none(), none(), none()])])),
        "No faults were found.\n"
    );
    let server = cast([
        ("Review", vec![none(), text(&found.to_string()), none()]),
        ("Several", vec![text("One fault.")]),
    ]);
    assert_eq!(review(&server), "One fault.\n");
    let prompts =
        Vec::from_iter(of(&server, "Review").iter().map(|it| it.contents("user").remove(0)));
    assert!(prompts.iter().all(|prompt| prompt.contains("-a + b\n+a - b")));
    assert_has(&prompts.concat(), &["correctness", "security", "tests:"]);
    assert_has(&of(&server, "Several")[0].contents("user")[0], &["It subtracts."]);
}

#[test]
fn fix_tests_goes_on_until_they_pass() {
    let project = Project::linked();
    project.write("answer", "1");
    let fix = |server: &ModelServer| {
        let command =
            r#"command=[ $(cat answer) = 3 ] || { echo "got $(cat answer)" >&2; exit 1; }"#;
        project.run_freely(server, &["workflow", "run", "fix-tests", "--input", command])
    };
    let server = cast([("`[", Vec::from_iter((0..5).map(|_| text("It passes."))))]);
    fix(&server).expect(1).says(&["retry 4 of 4", "its check failed", "got 1"]);
    let server = cast([(
        "`[",
        vec![bash("echo 2 > answer"), text("Done?"), bash("echo 3 > answer"), text("It was 1.")],
    )]);
    assert_eq!(fix(&server).expect(0).stdout, "It was 1.\n");
    assert_has(
        &server.requests()[3].contents("user").concat(),
        &["got 1", "its check failed", "got 2"],
    );
    assert_eq!(fix(&cast([])).expect(0).stdout, "The tests pass already.\n");
}

#[test]
fn summarise_gives_each_file_an_agent() {
    let project = Project::linked();
    for name in ["docs/a b.md", "docs/deep/é.md", "docs/other.txt"] {
        project.write(name, format!("text of {name}"));
    }
    for is_repository in [false, true] {
        is_repository.then(|| project.commit_all());
        let server = ModelServer::with(|request| {
            let prompt = request.contents("user").remove(0);
            match (prompt.strip_prefix("Read the file "), request.results().pop()) {
                (Some(rest), None) => {
                    Reply::call("read_file", json!({ "path": rest.split(',').next() }))
                }
                (_, read) => text(&read.unwrap_or(prompt)),
            }
        });
        let run =
            |pattern| project.run_freely(&server, &["workflow", "run", "summarise", "-i", pattern]);
        let overview = run("pattern=docs/**/*.md").expect(0).stdout;
        assert_has(
            &overview,
            &["## docs/a b.md\n", "text of docs/a b.md", "text of docs/deep/é.md"],
        );
        assert_eq!(server.requests().len(), 5);
        run("pattern=*.rs").expect(1).says(&["no file matches *.rs"]);
    }
}
