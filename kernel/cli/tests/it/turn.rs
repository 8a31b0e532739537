//! The loop: steps, limits, arguments and cancelling.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::Project;

#[test]
fn a_call_and_an_answer() {
    for project in [Project::new(), Project::linked()] {
        let server =
            ModelServer::start([Reply::call("echo", json!({"text": "hi"})), Reply::text("done")]);
        assert_eq!(project.run(&server, &["go"]).expect(0).stdout, "done\n");
        assert_eq!(server.requests()[1].results(), ["hi"]);
    }
}
