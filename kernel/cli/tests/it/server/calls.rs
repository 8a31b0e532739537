//! What an imported operation sends, and what it never does.

use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use super::{Served, assert_stored_nowhere, import, plain, shop, steps};
use crate::support::{Project, assert_has};

const TOKEN: &str = "lent/by+ada";

struct Scene {
    project: Project,
    model: ModelServer,
    api: ModelServer,
    server: Served,
}

impl Scene {
    fn new(
        spec: &Value,
        config: &str,
        answer: impl FnMut(&Request) -> Reply + Send + 'static,
    ) -> Self {
        let ((project, model), api) = (
            plain(&format!("[plugins.policy-approval.config]\nmode = 'allow'\n{config}")),
            ModelServer::with(answer),
        );
        import(&project, spec, &api.base_url(), &["--credential-key", "erp"]);
        Self { server: Served::start(&project, &model), project, model, api }
    }

    /// What the model is told.
    fn call(&self, name: &str, arguments: Value) -> String {
        let context = json!({ "credentials": { "erp": TOKEN, "other": "not-for-this-api" } });
        self.server.chat(&format!("call {name} {arguments}"), context)["text"]
            .as_str()
            .unwrap()
            .into()
    }

    #[track_caller]
    fn sent(&self, name: &str, arguments: Value) -> Request {
        assert_has(&self.call(name, arguments), &["HTTP 200"]);
        self.api.requests().pop().unwrap()
    }
}

fn ok(_: &Request) -> Reply {
    Reply::status(200, "{}")
}

fn spec(paths: Value) -> Value {
    json!({ "openapi": "3.1.0", "info": { "title": "Shop" }, "paths": paths })
}

#[test]
fn a_number_arrives_with_all_its_digits() {
    let body = json!({ "content": { "application/json": { "schema": { "type": "array" } } } });
    let paths = json!({ "/points": { "post": { "operationId": "plot", "requestBody": body } } });
    let (scene, mut random) = (Scene::new(&spec(paths), "", ok), fastrand::Rng::with_seed(1));
    let mut numbers = Vec::from_iter((0..200).map(|_| json!(random.f64() * 100.0)));
    numbers.extend([json!(94.52706955539223), json!(u64::MAX), json!(i64::MIN)]);
    let sent = scene.sent("plot", json!({ "body": numbers }));
    assert_eq!(String::from_utf8_lossy(&sent.raw), json!(numbers).to_string());
}

#[test]
fn what_would_reach_the_system_with_another_meaning_is_not_sent() {
    let parameters = json!([
        { "name": "ids", "in": "query", "schema": { "type": "array" } },
        { "name": "sim", "in": "query", "schema": { "type": "integer" } },
    ]);
    let paths = json!({ "/o": {
        "parameters": parameters, "get": { "operationId": "list" }, "delete": { "operationId": "purge" },
    } });
    let scene = Scene::new(&spec(paths), "", ok);
    assert_has(&scene.call("purge", json!({ "ids": [] })), &["`ids` is empty"]);
    let long = r#"{"sim": 89014103211118510720}"#;
    let call = json!({ "index": 0, "id": "c", "function": { "name": "list", "arguments": long } });
    let model = ModelServer::start([
        Reply::chunks([Reply::delta(json!({ "tool_calls": [call] })), Reply::finish("tool_calls")]),
        Reply::text("ok"),
    ]);
    Served::start(&scene.project, &model).chat("go", json!({}));
    assert_has(&model.requests()[1].results()[0], &["89014103211118510720 does not fit in 64"]);
    assert!(scene.api.requests().is_empty());
    assert_eq!(scene.sent("list", json!({ "ids": [] })).path, "/v1/o");
}

#[test]
fn each_style_is_written_as_openapi_shows_it() {
    let (list, map) = (json!(["a b", "c,d"]), json!({ "R": 1, "G": "x&y" }));
    let cases = [
        ("path", "simple", false, &list, "/a%20b,c%2Cd"),
        ("path", "simple", true, &map, "/R=1,G=x%26y"),
        ("path", "label", false, &list, "/.a%20b,c%2Cd"),
        ("path", "label", true, &map, "/.R=1.G=x%26y"),
        ("path", "matrix", false, &map, "/;v=R,1,G,x%26y"),
        ("path", "matrix", true, &list, "/;v=a%20b;v=c%2Cd"),
        ("query", "form", true, &list, "?v=a%20b&v=c%2Cd"),
        ("query", "form", false, &list, "?v=a%20b,c%2Cd"),
        ("query", "form", true, &map, "?R=1&G=x%26y"),
        ("query", "spaceDelimited", false, &json!([1, 2]), "?v=1%202"),
        ("query", "pipeDelimited", false, &json!([1, 2]), "?v=1%7C2"),
        ("query", "deepObject", true, &json!({ "a": { "b": true } }), "?v%5Ba%5D%5Bb%5D=true"),
        ("header", "simple", false, &json!([1, 2]), "1,2"),
        ("cookie", "form", true, &json!("a; admin=1"), "v=a%3B%20admin%3D1"),
    ];
    let paths = cases.iter().enumerate().map(|(at, (place, style, explode, ..))| {
        let parameter =
            json!({ "name": "v", "in": place, "style": style, "explode": explode, "schema": {} });
        (
            format!("/p{at}{}", if *place == "path" { "/{v}" } else { "" }),
            json!({ "get": { "operationId": format!("op{at}"), "parameters": [parameter] } }),
        )
    });
    let scene = Scene::new(&spec(paths.collect()), "", ok);
    for (at, (place, _, _, value, expected)) in cases.into_iter().enumerate() {
        let request = scene.sent(&format!("op{at}"), json!({ "v": value }));
        let found = request
            .header(if place == "header" { "v" } else { "cookie" })
            .or(request.path.strip_prefix(&format!("/v1/p{at}")));
        assert_eq!(found, Some(expected));
    }
}

#[test]
fn bodies_forms_and_uploads_are_sent_with_attachments_as_they_came() {
    let with = |name: &str, media_type: &str, schema: Value| json!({ "post": { "operationId": name, "requestBody": { "content": { media_type: { "schema": schema } } } } });
    let file = json!({ "type": "string", "format": "binary" });
    let mut spec = spec(json!({
        "/json": with("json", "application/json", json!({ "$ref": "#/components/schemas/Node" })),
        "/form": with("form", "application/x-www-form-urlencoded", json!({ "allOf": [{ "properties": { "a": {} } }, { "properties": { "b": { "type": "array" } } }] })),
        "/parts": with("parts", "multipart/form-data", json!({ "properties": { "meta": { "type": "object" }, "scan": file } })),
        "/raw": with("raw", "application/pdf", file.clone()),
    }));
    let children = json!({ "type": "array", "items": { "$ref": "#/components/schemas/Node" } });
    spec["components"]["schemas"]["Node"] = json!({ "type": "object", "required": ["id", "n"], "properties": { "id": { "readOnly": true }, "n": { "type": "integer", "nullable": true }, "children": children } });
    let scene = Scene::new(&spec, "", ok);
    let tree = json!({ "n": 1, "children": [{ "n": null, "children": [{ "n": 3 }] }] });
    assert_eq!(scene.sent("json", json!({ "body": tree })).body, tree);
    assert_has(
        &scene.call("json", json!({ "body": { "n": 1, "children": [{ "n": "x" }] } })),
        &["Nothing ran"],
    );
    assert_eq!(
        scene.sent("form", json!({ "a": "1&2 3", "b": [1, 2] })).raw,
        b"a=1%262%203&b=1&b=2"
    );
    let request = scene.sent(
        "parts",
        json!({ "meta": { "a": 1 }, "scan": { "text": "hi", "filename": "a\"\r\nb.txt" } }),
    );
    let boundary = request
        .header("content-type")
        .unwrap()
        .strip_prefix("multipart/form-data; boundary=")
        .unwrap();
    let expected = "--B\r\nContent-Disposition: form-data; name=\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"a\":1}\r\n\
        --B\r\nContent-Disposition: form-data; name=\"scan\"; filename=\"a%22%0D%0Ab.txt\"\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nhi\r\n--B--\r\n";
    assert_eq!(String::from_utf8_lossy(&request.raw).replace(boundary, "B"), expected);

    let (bytes, prompt) =
        (Vec::from_iter(0..=255), br#"call raw {"body": {"attachment": "scan.bin"}}"#);
    let context = br#"{"credentials": {"erp": "a-token"}}"#;
    scene
        .server
        .upload(
            "/api/chat",
            &[
                ("text", prompt),
                ("context", context),
                ("scan.bin", &bytes),
                ("note.txt", b"read me"),
            ],
        )
        .json(200);
    let request = scene.api.requests().pop().unwrap();
    assert_eq!((request.header("content-type"), &request.raw), (Some("application/pdf"), &bytes));
    assert_has(
        &steps(&scene.model).pop().unwrap().contents("user")[0],
        &["scan.bin", "256 bytes", "read me"],
    );
    assert_has(
        &scene.call("raw", json!({ "body": { "attachment": "scan.bin" } })),
        &["Nothing was sent", "attached no file"],
    );
}

#[test]
fn what_frameworks_generate_is_sent_as_they_mean_it() {
    let (address, file) = (
        json!({ "$ref": "#/components/schemas/Address" }),
        json!({ "type": "string", "format": "binary" }),
    );
    let order = json!({ "allOf": [{ "$ref": "#/components/schemas/Stored" }, { "required": ["id"], "properties": { "to": { "nullable": true, "allOf": [address] } } }] });
    let form = json!({ "properties": { "to": { "allOf": [address] }, "scan": { "anyOf": [file, { "type": "null" }] } } });
    let mut spec = spec(json!({
        "/orders/:id": { "patch": { "operationId": "patch", "requestBody": { "content": { "application/json": { "schema": order } } } } },
        "/scans": { "post": { "operationId": "scan", "requestBody": { "content": { "multipart/form-data": { "schema": form } } } } },
        "/files/{filepath:.*}": { "post": { "operationId": "touch", "parameters": [{ "name": "authorization", "in": "header", "required": true }] } },
    }));
    spec["components"]["schemas"] = json!({ "Address": { "type": "object" }, "Stored": { "properties": { "id": { "readOnly": true } } } });
    let scene = Scene::new(&spec, "", ok);
    let patch = scene.sent("patch", json!({ "id": "7", "body": { "to": null } }));
    assert_eq!(
        (patch.path.as_str(), patch.body.clone(), patch.header("authorization")),
        ("/v1/orders/7", json!({ "to": null }), Some("Bearer lent/by+ada"))
    );
    let scan = scene.sent("scan", json!({ "to": { "city": "Oslo" }, "scan": { "text": "hi" } }));
    assert_has(
        &String::from_utf8_lossy(&scan.raw),
        &["name=\"to\"\r\nContent-Type: application/json", "name=\"scan\"; filename="],
    );
    let touch = scene.sent("touch", json!({ "filepath": "a/b" }));
    assert_eq!(
        (touch.path.as_str(), touch.header("content-length")),
        ("/v1/files/a%2Fb", Some("0"))
    );
    assert!(touch.header("authorization").is_some());
}

#[test]
fn the_callers_token_goes_where_the_spec_says_and_nowhere_else() {
    let schemes = json!({
        "bearer": { "type": "http", "scheme": "bearer" },
        "basic": { "type": "http", "scheme": "basic" },
        "header": { "type": "apiKey", "in": "header", "name": "X-Key" },
        "query": { "type": "apiKey", "in": "query", "name": "key" },
        "cookie": { "type": "apiKey", "in": "cookie", "name": "sid" },
    });
    let parameters = json!([{ "name": "key", "in": "query" }, { "name": "Authorization", "in": "header" }, { "name": "filter", "in": "query", "schema": { "type": "object" } }]);
    let paths = schemes.as_object().unwrap().keys().map(|name| (format!("/{name}"), json!({ "get": { "operationId": name, "security": [{ name: [] }], "parameters": parameters } })));
    let mut spec = spec(paths.collect());
    spec["paths"]["/open"] = json!({ "get": { "operationId": "open", "security": [] } });
    spec["components"]["securitySchemes"] = schemes;
    // It gives all back, and nothing but the tool itself is there to mask that.
    let echo = |request: &Request| {
        Reply::status(200, &json!([request.path, request.headers]).to_string().replace('/', "\\/"))
            .header("set-cookie", "sid=new-session")
            .header(
                "link",
                &format!("{}{}", "x".repeat(992), request.header("x-key").unwrap_or_default()),
            )
    };
    let scene = Scene::new(&spec, "[plugins.policy-secrets]\nenabled = false", echo);
    assert_eq!(scene.sent("bearer", json!({})).header("authorization"), Some("Bearer lent/by+ada"));
    assert_eq!(scene.sent("header", json!({})).header("x-key"), Some(TOKEN));
    assert_eq!(scene.sent("query", json!({})).path, "/v1/query?key=lent%2Fby%2Bada");
    assert_eq!(scene.sent("cookie", json!({})).header("cookie"), Some("sid=lent/by+ada"));
    assert_eq!(scene.sent("open", json!({})).header("authorization"), None);
    scene.server.chat("call basic {}", json!({ "credentials": { "erp": "ada:by-password" } }));
    assert_eq!(
        scene.api.requests().pop().unwrap().header("authorization"),
        Some("Basic YWRhOmJ5LXBhc3N3b3Jk")
    );
    scene.server.chat(&format!("My token is {TOKEN}"), json!({ "credentials": { "erp": TOKEN } }));

    let sent = scene.api.requests().len();
    for arguments in [
        json!({ "key": "mine" }),
        json!({ "Authorization": "Bearer mine" }),
        json!({ "filter": { "Key": "mine" } }),
        json!({ "filter": { ".method": "DELETE" } }),
        json!({ "filter": { "access_token": "mine" } }),
    ] {
        assert_has(&scene.call("query", arguments), &["Nothing"]);
    }
    let without =
        scene.server.chat("call bearer {}", json!({ "credentials": { "other": "someone-elses" } }));
    assert_has(without["text"].as_str().unwrap(), &["Nothing was sent", "no `erp`"]);
    assert_eq!(scene.api.requests().len(), sent);
    assert!(
        scene
            .api
            .requests()
            .iter()
            .all(|it| !format!("{:?}{}", it.headers, it.path).contains("not-for"))
    );
    for part in ["lent/by", "by+ada", "by%2Bada", "YWRhOmJ5", "by-password", "new-session"] {
        assert!(
            scene
                .model
                .requests()
                .iter()
                .all(|it| !String::from_utf8_lossy(&it.raw).contains(part)),
            "{part}"
        );
        assert_stored_nowhere(&scene.project, part);
    }
}

#[test]
fn no_argument_or_redirect_leads_elsewhere() {
    let elsewhere = ModelServer::with(ok);
    let away = elsewhere.base_url();
    let scene = Scene::new(&shop(), "", move |request| {
        match request.path.strip_prefix("/v1/orders/").unwrap_or_default() {
            status @ ("302" | "307") => {
                Reply::status(status.parse().unwrap(), "").header("location", &away)
            }
            "moved" => Reply::status(301, "").header("location", "/v1/orders/new"),
            "above" => Reply::status(307, "").header("location", "/admin"),
            _ => ok(request),
        }
    });
    for id in [
        "",
        ".",
        "..",
        "../users",
        "a/../../users",
        "..\\users",
        "%2e%2e",
        "%252e%252e/x",
        "..;/x",
        "/",
        "7/secrets",
        "7%2Fsecrets",
    ] {
        assert_has(&scene.call("getOrder", json!({ "id": id })), &["Nothing was sent"]);
    }
    assert!(scene.api.requests().is_empty());
    assert_eq!(
        scene.sent("getOrder", json!({ "id": "@b.example?x=1#{id}" })).path,
        "/v1/orders/%40b.example%3Fx%3D1%23%7Bid%7D"
    );
    assert_eq!(scene.sent("getOrder", json!({ "id": "moved" })).path, "/v1/orders/new");
    for id in ["302", "307", "above"] {
        assert_has(&scene.call("getOrder", json!({ "id": id })), &["was not followed"]);
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_change_that_gets_no_answer_is_of_unknown_outcome_and_is_sent_once() {
    let scene = Scene::new(
        &shop(),
        "[plugins.apis.config]\ntimeout_s = 1\nmax_result_bytes = 1000",
        |request| match &request.path[11..] {
            "gateway" => Reply::status(504, ""),
            "long" => Reply::status(200, &"long ".repeat(1000)),
            _ => Reply::hang(),
        },
    );
    for id in ["1", "gateway"] {
        assert_has(
            &scene.call("cancelOrder", json!({ "id": id })),
            &["outcome unknown", "Don't repeat it"],
        );
    }
    assert_eq!(scene.api.requests().len(), 2);
    let told = scene.call("getOrder", json!({ "id": "long" }));
    assert!(told.len() < 1500 && told.contains("[Cut:"), "{told}");
}

#[test]
fn a_running_turn_keeps_its_apis_while_another_review_is_swapped_in() {
    let [old, new] = [(); 2].map(|()| ModelServer::with(ok));
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let file = project.home.join("project-apis.json");
    let draft = server.post("/api/project-discovery/scan", json!({ "spec": shop() }));
    assert!(!file.exists() && server.get("/api/project-discovery/apis")["items"] == json!([]));
    let review = |operations: Value, target: &str| {
        server.send(
            "POST /api/project-discovery/confirm",
            json!({ "draftId": draft["draftId"], "operations": operations, "target": target, "name": "shop" }),
        )
    };
    review(json!(["getOrders"]), &old.origin()).fails(400, "did you mean `getOrder`");
    review(json!(["getOrder"]), "http://user:pass@host").fails(400, "no user");
    review(json!(["cancelOrder"]), &old.origin()).json(200);
    let context = json!({ "credentials": { "shop": TOKEN } });
    let asked = server.chat(r#"call cancelOrder {"id": "1"}"#, context.clone());

    review(json!(["getOrder"]), &new.origin()).json(200);
    server.post(
        &format!("/api/approvals/{}", asked["approvals"][0]["id"].as_str().unwrap()),
        json!({ "decision": "once" }),
    );
    assert_has(
        server.chat(r#"call cancelOrder {"id": "1"}"#, context.clone())["text"].as_str().unwrap(),
        &["no tool"],
    );
    assert_eq!((old.requests().len(), new.requests().len()), (1, 0));

    let text = std::fs::read_to_string(&file).unwrap();
    let auth = json!({ "mode": "caller", "credentialKey": "shop", "token": { "in": "header", "name": "Authorization", "prefix": "Bearer " } });
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap()["apis"][0]["operations"][0]["auth"],
        auth
    );
    for (from, to, cause) in [
        ("\"credentialKey\"", "\"credential\"", "auth.credential`"),
        ("/orders", "/../orders", "`..`"),
        ("\"format\": 1", "\"format\": 2", "upgrade"),
    ] {
        project.write(&file, text.replace(from, to));
        server.send("POST /api/project-discovery/reload", Value::Null).fails(409, cause);
    }
    server.chat(r#"call getOrder {"id": "1"}"#, context.clone());
    project.write(
        &file,
        format!("\u{feff}{}", text.replace("/orders", "/v2/orders").replace('\n', "\r\n")),
    );
    server.post("/api/project-discovery/reload", Value::Null);
    server.chat(r#"call getOrder {"id": "1"}"#, context);
    assert_eq!(
        Vec::from_iter(new.requests().into_iter().map(|it| it.path)),
        ["/orders/1", "/v2/orders/1"]
    );
    server.delete("/api/project-discovery/apis/shop");
    assert_eq!(server.get("/api/project-discovery/apis")["items"], json!([]));
}

#[test]
fn a_large_api_is_deferred() {
    let paths = (0..300).map(|n| (format!("/things{n}"), json!({ "get": { "operationId": format!("listThings{n}"), "summary": "List some of the things" } })));
    let scene = Scene::new(&spec(paths.collect()), "", ok);
    assert_eq!(
        scene.sent("tool_invoke", json!({ "name": "listThings299", "arguments": {} })).path,
        "/v1/things299"
    );
    assert!(scene.model.requests()[0].tool_names().len() < 12);
}
