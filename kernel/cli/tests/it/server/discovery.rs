//! Drafting an API from source.

use harness_testkit::{ModelServer, Reply};
use serde_json::json;

use super::{Served, each, import, plain, shop};
use crate::support::{CommandExt, assert_has, checkout};

fn projects() -> std::path::PathBuf {
    checkout().join("kernel/cli/tests/fixtures/projects")
}

#[test]
fn a_spring_project_is_read_with_four_tools_and_its_draft_is_reviewed_and_used() {
    let (project, _) = plain("[plugins.tool-fs]\nenabled = true");
    import(&project, &shop(), "http://127.0.0.1:9", &[]);
    let shipment = json!({ "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Shipment" } } } });
    let first = json!({ "info": { "title": "Orders" }, "x-more": true, "paths": { "/api/orders/{id}": { "get": { "operationId": "findOrder" } } } });
    let second = json!({ "paths": { "/api/orders/{id}/ship": { "post": { "operationId": "shipOrder", "requestBody": shipment } } } });
    let mended = json!({ "paths": {}, "components": { "schemas": { "Shipment": { "properties": { "carrier": { "type": "string" } } } } } });
    let model = ModelServer::start([
        Reply::calls([
            ("grep", json!({ "pattern": "Mapping" })),
            ("class_hierarchy", json!({ "name": "OrderController" })),
            ("class_hierarchy", json!({ "name": "shop.Shipment" })),
            ("read_file", json!({ "path": "../axum/src/main.rs" })),
            ("write_file", json!({ "path": "a", "content": "" })),
        ]),
        Reply::text(&format!("```json\n{first}\n```")),
        Reply::text(&second.to_string()),
        Reply::text(&mended.to_string()),
        Reply::call("findOrder", json!({ "id": "5" })),
        Reply::text("found"),
    ]);
    let server = Served::run(
        project
            .harness(&model)
            .env("HARNESS_SERVER_API_KEY", super::ADMIN)
            .arg("--add-dir")
            .arg(projects()),
    );
    server
        .send("POST /api/project-discovery/scan", json!({ "folder": project.home }))
        .fails(403, "--add-dir");
    let draft =
        server.post("/api/project-discovery/scan", json!({ "folder": projects().join("spring") }));
    assert_eq!(
        (each(&draft["api"]["operations"], "name"), &draft["skipped"]),
        (vec!["findOrder", "shipOrder"], &json!([]))
    );

    let requests = model.requests();
    let mut offered = requests[0].tool_names();
    offered.sort();
    assert_eq!(offered, ["class_hierarchy", "glob", "grep", "read_file"]);
    let [found, controller, fields, outside, write] = requests[1].results().try_into().unwrap();
    assert_has(&found, &["OrderController.java", "/{id}/ship"]);
    assert_has(
        &controller,
        &["@RequestMapping(\"/api/orders\")", "parent CrudController", "@GetMapping"],
    );
    assert_has(
        &fields,
        &["carrier", "trackingCode", "grandparent Audited", "note", "`Entity` is further up"],
    );
    assert!(
        !fields.contains("revision")
            && !controller.contains("parent Entity")
            && !outside.contains("Router"),
        "{outside}"
    );
    assert_has(&write, &["Nothing ran"]);
    assert_has(
        &requests[3].contents("user").pop().unwrap(),
        &["POST /api/orders/{id}/ship", "which the spec lacks"],
    );

    let api = ModelServer::start([Reply::status(200, "{}")]);
    let review = json!({ "draftId": draft["draftId"], "operations": ["findOrder"], "target": api.origin(), "credentialKey": "erp" });
    server.post("/api/project-discovery/confirm", review);
    assert_eq!(
        server.chat("find 5", json!({ "credentials": { "erp": "a-token" } }))["text"],
        "found"
    );
    let sent = api.requests().remove(0);
    assert_eq!(
        (sent.path.as_str(), sent.header("authorization")),
        ("/api/orders/5", Some("Bearer a-token"))
    );
}

#[test]
fn an_axum_project_is_drafted_from_the_command_line() {
    let (project, _) = plain("");
    let document = json!({ "info": { "title": "Notes" }, "paths": { "/notes": { "post": { "operationId": "createNote" } }, "/notes/{id}": { "get": {} } } });
    let model = ModelServer::start([
        Reply::calls([
            ("glob", json!({ "pattern": "**/*.rs" })),
            ("read_file", json!({ "path": "src/main.rs" })),
            ("class_hierarchy", json!({ "name": "NewNote" })),
        ]),
        Reply::text("It has two routes."),
        Reply::text(&document.to_string()),
    ]);
    let mut command = project.harness(&model);
    command.args(["--profile", "server", "-C"]).arg(projects().join("axum"));
    let ran =
        command.args(["apis", "scan", "--target", "http://notes.example", "--yes"]).ran().expect(0);
    assert_has(&ran.stdout, &["notes: 2 operations", "1 with approval"]);
    let [files, source, fields] = model.requests()[1].results().try_into().unwrap();
    assert_has(
        &(files + &source + &fields),
        &["src/types.rs", ".nest(\"/notes\"", "rename_all", "parent Sharing", "pub public: bool"],
    );
    assert!(!fields.contains("Unrelated"));
    assert_has(&project.run_alone(&["apis", "list"]).stdout, &["createNote", "get_notes_by_id"]);
}
