//! Against Gitea, Chromium and schemathesis.

use std::path::Path;
use std::process::{Command, Stdio};

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::client::Client;
use super::{ADMIN, Served, assert_stored_nowhere, import, obey, plain, shop, steps};
use crate::peers;
use crate::support::{CommandExt, Project, assert_has, checkout, wait_until};

const GITEA: &str = "127.0.0.1:3000";
const APP_INI: &str = "[server]\nHTTP_ADDR = 127.0.0.1\nDISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n\
    [security]\nINSTALL_LOCK = true\n[log]\nLEVEL = Error\n";

#[test]
#[ignore = "installs Gitea"]
fn two_users_work_gitea_each_as_themselves() {
    let program = peers::gitea();
    peers::apart(|| {
        let (project, model) = (Project::new().uninspected(), ModelServer::with(obey));
        let folder = project.root.join("gitea");
        let config = project.write(folder.join("app.ini"), APP_INI);
        let gitea = |words: &str| {
            let mut command = peers::unprivileged(&program);
            command
                .env("HOME", &folder)
                .arg("--work-path")
                .arg(&folder)
                .arg("--config")
                .arg(&config);
            command.args(words.split(' ')).stdout(Stdio::piped());
            command
        };
        gitea("migrate").ran().expect(0);
        let tokens = ["ada", "bo"].map(|user| {
            gitea(&format!("admin user create --username {user} --random-password --email {user}@example.com --must-change-password=false")).ran().expect(0);
            let made = gitea(&format!("admin user generate-access-token --username {user} --scopes all --raw")).ran().expect(0);
            (user, made.stdout.split_whitespace().last().unwrap().to_owned())
        });
        let _gitea = gitea("web").stdout(Stdio::null()).start();
        wait_until("Gitea listens", || std::net::TcpStream::connect(GITEA).is_ok());

        let (spec, target) = (format!("http://{GITEA}/swagger.v1.json"), format!("http://{GITEA}"));
        let ran = project
            .run_alone(&[
                "apis",
                "import",
                &spec,
                "--target",
                &target,
                "--credential-key",
                "gitea",
                "--yes",
            ])
            .expect(0);
        println!("{}{}", ran.stderr, ran.stdout);
        let server = Served::run(
            project
                .harness(&model)
                .env("HARNESS_SERVER_API_KEY", ADMIN)
                .env("HARNESS_LOG", "info")
                .stderr(std::fs::File::create(project.home.join("server.log")).unwrap()),
        );
        let tools = server.get("/api/tools")["items"].take();
        let usable = tools
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["row"] == "apis" && it["state"] != "registered")
            .count();
        assert!(usable > 450 && !ran.stderr.contains("left out"), "{usable}");

        let act = |(user, token): &(&str, String), name: &str, arguments: Value| {
            let context = json!({ "userId": user, "credentials": { "gitea": token } });
            let mut turn = server.chat(
                &format!("call tool_invoke {}", json!({ "name": name, "arguments": arguments })),
                context,
            );
            let has_asked = turn["status"] == "awaiting_approval";
            if has_asked {
                let path = format!(
                    "/api/approvals/{}?userId={user}",
                    turn["approvals"][0]["id"].as_str().unwrap()
                );
                turn = server.post(&path, json!({ "decision": "once" }));
            }
            format!("asked: {has_asked}\n{}", turn["text"].as_str().unwrap())
        };
        let [ada, bo] = &tokens;
        assert_has(&act(ada, "userGetCurrent", json!({})), &["asked: false", r#""login":"ada""#]);
        assert_has(&act(bo, "userGetCurrent", json!({})), &[r#""login":"bo""#]);
        let private = json!({ "body": { "name": "plans", "private": true, "auto_init": true } });
        assert_has(
            &act(ada, "createCurrentUserRepo", private),
            &["asked: true", "HTTP 201", "ada/plans"],
        );
        let plans = |more: Value| {
            Value::from_iter(
                [("owner".into(), json!("ada")), ("repo".into(), json!("plans"))]
                    .into_iter()
                    .chain(more.as_object().unwrap().clone()),
            )
        };
        assert_has(
            &act(
                ada,
                "repoCreateFile",
                plans(json!({ "filepath": "docs/a b.txt", "body": { "content": "d2FsbnV0" } })),
            ),
            &["HTTP 201"],
        );
        assert_has(
            &act(ada, "repoGetRawFile", plans(json!({ "filepath": "docs/a b.txt" }))),
            &["walnut"],
        );
        assert_has(
            &act(ada, "issueCreateIssue", plans(json!({ "body": { "title": "First" } }))),
            &["HTTP 201"],
        );
        let upload =
            plans(json!({ "index": 1, "attachment": { "filename": "a.txt", "text": "hello" } }));
        assert_has(&act(ada, "issueCreateIssueAttachment", upload), &["HTTP 201", r#""size":5"#]);
        for name in ["repoGet", "repoDelete"] {
            assert_has(&act(bo, name, plans(json!({}))), &["HTTP 404"]);
        }
        assert_eq!(Client::new(GITEA, &ada.1).get("/api/v1/repos/ada/plans")["private"], true);
        let found = server.chat(r#"call tool_search {"query": "create an issue"}"#, json!({}));
        assert_has(found["text"].as_str().unwrap(), &["issueCreateIssue"]);

        assert!(steps(&model)[0].raw.len() < 10_000);
        drop(server);
        for (_, token) in &tokens {
            assert!(
                model.requests().iter().all(|it| !String::from_utf8_lossy(&it.raw).contains(token))
            );
            assert_stored_nowhere(&project, token);
        }
    });
}

#[test]
#[ignore = "installs schemathesis"]
fn schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_document() {
    let python = peers::testers();
    peers::apart(|| {
        let (project, model) = plain("");
        let server = Served::start(&project, &model);
        // With ids that exist, its requests get past the 404.
        let session =
            server.chat("hi", json!({ "userId": "u", "tenantId": "t" }))["sessionId"].take();
        server
            .upload(
                "/api/knowledge/upload?tenantId=t",
                &[("collection", b"docs"), ("a.md", b"A walnut.")],
            )
            .json(200);
        server
            .upload("/api/graph/org/import?tenantId=t", &[("a.csv", b"from,type,to\na,is,b")])
            .json(200);
        let draft =
            server.post("/api/project-discovery/scan", json!({ "spec": shop() }))["draftId"].take();
        let known = format!(
            "[[operations]]\ninclude-method = 'GET'\nparameters = {{ sessionId = {session}, collection = 'docs', space = 'org', 'query.userId' = 'u', 'query.tenantId' = 't' }}\n\
             [[operations]]\ninclude-operation-id = 'confirmDraft'\nparameters = {{ 'body.draftId' = {draft} }}"
        );
        project.write(project.root.join("schemathesis.toml"), known);
        let url = format!("http://{}/api/openapi.json", server.address);
        let mut command = Command::new(&python);
        command.current_dir(&project.root).args([
            "-m",
            "schemathesis.cli",
            "run",
            &url,
            "--header",
            &format!("Authorization: Bearer {ADMIN}"),
        ]);
        command.args([
            "--checks",
            "not_a_server_error,response_schema_conformance,content_type_conformance",
            "--seed",
            "1",
            "--max-examples",
            "20",
        ]);
        let ran = command
            .args(["--phases", "coverage,fuzzing", "--no-color", "--suppress-health-check", "all"])
            .ran();
        println!("{}", ran.expect(0).stdout);
    });
}

fn console(python: &Path, address: &str, target: &str) {
    let mut command = Command::new(python);
    command.arg("-B").arg(checkout().join("kernel/cli/tests/it/python/console.py"));
    command.args([&format!("http://{address}/"), ADMIN, target]).ran().expect(0);
}

/// With `SCREENSHOTS` set to a folder, each page is saved there, in light and dark and on a phone.
#[test]
#[ignore = "installs Playwright, and needs Debian's chromium"]
fn chromium_works_every_page_of_the_console() {
    let python = peers::testers();
    peers::apart(|| {
        let (project, _) = plain(
            "[plugins.tool-fs]\nenabled = true\n[plugins.policy-approval.config]\nask = ['edit_file']\n[plugins.llm-meter.config.prices]\nscripted = { input = 3, output = 15 }",
        );
        project.write(
            "policy.md",
            "# Returns\n\nCustomers have 14 days.\nShipping is not refunded.\n",
        );
        import(
            &project,
            &json!({ "swagger": "2.0", "info": { "title": "Stock" }, "paths": { "/items": { "get": {} } } }),
            "http://stock.example",
            &[],
        );
        let api = ModelServer::with(|request| {
            Reply::status(200, &json!({ "id": 7, "customer": "<img src=x onerror=alert(1)>", "by": request.header("authorization").is_some() }).to_string())
        });
        let edit = json!({ "path": "policy.md", "old_text": "14 days", "new_text": "30 days" });
        let answer = "Order **7** is cancelled, and the refund is on its way.\n\n| Item | Refund |\n|---|---|\n| Desk lamp | 39.00 |\n| Bulbs | 8.50 |\n\n\
            1. It takes `3` days, ***not*** ~~five~~.\n2. See [the policy](https://example.com/returns).\n\n<script>alert(1)</script> [x](javascript:alert(1)) ![](https://example.com/leak)";
        let mut script = [
            Reply::call("getOrder", json!({ "id": "7" })),
            Reply::call("cancelOrder", json!({ "id": 9_007_199_254_740_993_u64 })),
            Reply::text(answer),
            Reply::call("read_file", json!({ "path": "policy.md" })),
            Reply::call(
                "ask_user",
                json!({ "question": "How long should it be?", "choices": ["30 days", "60 days"] }),
            ),
            Reply::call("edit_file", edit),
            Reply::text("The policy now gives 30 days."),
            Reply::text_then_hang("Let me think about"),
        ]
        .into_iter();
        let model = ModelServer::with(move |_| script.next().unwrap().usage(1200, 80));
        let server = Served::start(&project, &model);
        console(&python, &server.address, &api.origin());
        let sent = Vec::from_iter(api.requests().into_iter().map(|it| {
            format!("{} {} {}", it.method, it.path, it.header("authorization").unwrap())
        }));
        assert_eq!(
            sent,
            [
                "GET /orders/7 Bearer token-of-ada",
                "DELETE /orders/9007199254740993 Bearer token-of-ada"
            ]
        );
        assert_has(&String::from_utf8_lossy(&project.read("policy.md")), &["30 days"]);
    });
}
