//! The agent's questions to the person.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::plan::{converse, results};
use crate::support::{Project, assert_has};

#[test]
fn the_questions_of_a_step_come_one_at_a_time_and_in_order() {
    let project = Project::new();
    let questions = [
        json!({"question": "Which colour?", "choices": ["red", "green"]}),
        json!({"question": " "}),
        json!({"question": "Which sizes?", "choices": ["S", "M", "XL"], "multiple": true}),
        json!({"question": "Which shape?", "choices": ["round", "square"]}),
        json!({"question": "Anything else?"}),
    ];
    let calls = Reply::calls(questions.map(|question| ("ask_user", question)));
    let server = ModelServer::start([calls, Reply::text("noted")]);
    let mut terminal = converse(&project, &server, &[]);
    terminal.press("go\n");
    for (shown, answer) in
        [("green", "2\n"), ("XL", "1 3\n"), ("square", "oval\n"), ("Answer: ", "\n")]
    {
        terminal.wait_for(shown);
        terminal.press(answer);
    }
    terminal.wait_for("noted");
    terminal.press("/quit\n");
    terminal.finish(0);
    let told = server.requests()[1].results();
    let expected = [": green", "Nothing was asked", ": S\nXL", ": oval", "dismissed"];
    told.iter().zip(expected).for_each(|(told, expected)| assert_has(told, &[expected]));
}

#[test]
fn with_nobody_there_the_tool_is_not_offered() {
    let [told] = results(&Project::new(), &[], [("ask_user", json!({"question": "Well?"}))]);
    assert_has(&told, &["not offered"]);
}
