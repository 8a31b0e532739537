//! Who reaches what, and what an export and an erasure cover.

use std::collections::BTreeMap;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::client::Client;
use super::{Served, assert_stored_nowhere, each, import, is_extraction, obey, plain, shop, steps};
use crate::support::{Project, assert_has, wait_until};

/// Gives `client`'s user one of everything, each with `word` in it, and answers with their ids by a route's parameter.
fn furnish(client: &Client, service: &Client, word: &str) -> BTreeMap<&'static str, Vec<String>> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let done = client
        .upload("/api/chat", &[("text", word.as_bytes()), ("a.txt", word.as_bytes())])
        .json(200);
    let approval = client.chat(&format!(r#"call cancelOrder {{"id": "{word}"}}"#), json!({}));
    let question = client.chat(&format!(r#"call ask_user {{"question": "{word}?"}}"#), json!({}));
    let memory = client.post("/api/memory", json!({ "text": format!("The thing is {word}") }));
    let file = format!("The thing is {word}.");
    service
        .upload("/api/knowledge/upload", &[("collection", b"docs"), ("a.md", file.as_bytes())])
        .json(200);
    service
        .upload(
            "/api/graph/org/import",
            &[("a.csv", format!("from,type,to\nthing,is,{word}").as_bytes())],
        )
        .json(200);
    BTreeMap::from([
        ("sessionId", [&done, &approval, &question].map(|it| text(&it["sessionId"])).into()),
        (
            "id",
            [
                &approval["approvals"][0],
                &question["questions"][0],
                &memory,
                &client.get("/api/me")["key"],
            ]
            .map(|it| text(&it["id"]))
            .into(),
        ),
        ("collection", vec!["docs".into()]),
        ("space", vec!["org".into()]),
    ])
}

#[test]
fn no_route_gives_or_changes_what_is_another_tenants_or_users() {
    let (project, model) = plain("");
    import(&project, &shop(), "http://127.0.0.1:9", &[]);
    let server = Served::start(&project, &model);
    let ada = server.keyed(json!({ "tenantId": "acme", "userId": "ada" }));
    let mut ids = furnish(&ada, &server.keyed(json!({ "tenantId": "acme" })), "walnut");
    ids.extend([
        ("tenantId", vec!["acme".into()]),
        ("userId", vec!["ada".into()]),
        ("name", vec!["shop".into()]),
        ("reader", vec!["other".into()]),
    ]);
    let state = || {
        [
            server.get("/api/tenants/acme/export"),
            ada.get("/api/approvals"),
            ada.get("/api/questions"),
            ada.get("/api/graph/org/search?query=thing"),
        ]
    };
    let before = state();
    assert!(before.iter().all(|it| it.to_string().contains("walnut")));

    let service = server.keyed(json!({}));
    // Each with its query, and whether it shares the tenant's documents.
    let strangers = [
        (server.keyed(json!({ "tenantId": "other" })), "", false),
        (server.keyed(json!({ "tenantId": "other" })), "tenantId=acme&userId=ada", false),
        (server.keyed(json!({ "tenantId": "acme", "userId": "bo" })), "", true),
        (server.keyed(json!({ "tenantId": "acme", "userId": "bo" })), "userId=ada", true),
        (server.keyed(json!({ "tenantId": "third", "userId": "ada" })), "tenantId=acme", false),
        (service.clone(), "tenantId=other&userId=ada", false),
        (service.clone(), "tenantId=Acme&userId=ada", false),
        (service, "userId=ada", false),
    ];
    let document = server.get("/api/openapi.json");
    let mut tried = 0;
    for (template, item) in document["paths"].as_object().unwrap() {
        let filled = ids.iter().fold(vec![template.clone()], |paths, (name, values)| {
            let values =
                &values[..if template.contains(&format!("{{{name}}}")) { values.len() } else { 1 }];
            paths
                .iter()
                .flat_map(|path| {
                    values.iter().map(|value| path.replace(&format!("{{{name}}}"), value))
                })
                .collect()
        });
        for (method, operation) in item.as_object().unwrap() {
            let name = operation["operationId"].as_str().unwrap();
            let (query, body) = match name {
                "chat" => ("", json!({ "text": "hi", "sessionId": ids["sessionId"][0] })),
                "structuredOutput" => {
                    ("", json!({ "text": "hi", "schema": {}, "sessionId": ids["sessionId"][1] }))
                }
                "decideApproval" => ("", json!({ "decision": "once" })),
                "searchKnowledge" | "searchGraph" => ("query=thing&", Value::Null),
                "removeDocuments" => ("all=true&", Value::Null),
                _ => ("", Value::Null),
            };
            for (path, (client, identity, is_colleague)) in
                filled.iter().flat_map(|path| strangers.iter().map(move |it| (path, it)))
            {
                let is_unpinned =
                    identity.contains("userId=ada") && !identity.contains("=acme") && !is_colleague;
                // A key that is not pinned may name any tenant, and its path does.
                if template.contains("{tenantId}") && is_unpinned {
                    continue;
                }
                let line = format!("{} {path}?{query}{identity}", method.to_uppercase());
                let response = client.send(&line, body.clone());
                let (status, text) = (response.status, response.text());
                let is_shared =
                    *is_colleague && (path.contains("/knowledge") || path.contains("/graph"));
                // With no id of the other's, or with a user's name that is also its own, it reaches only its own.
                let is_own = !template.contains('{') && body.is_null()
                    || template.contains("{userId}") && !is_colleague
                    || name == "importGraph";
                assert!(is_shared || !text.contains("walnut"), "{line}: {text}");
                assert!(
                    is_shared || is_own && status < 500 || [403, 404].contains(&status),
                    "{line}: {status} {text}"
                );
                assert!(
                    status != 403 || operation["description"] != "Any key will do.",
                    "{line}: {text}"
                );
                tried += 1;
            }
        }
    }
    assert!(tried > 500, "{tried}");
    assert_eq!(state(), before);

    for client in [&ada, &server.keyed(json!({ "tenantId": "acme" })), &server.keyed(json!({}))] {
        client.send("POST /api/project-discovery/scan", json!({})).fails(403, "admin");
        client.send("PUT /api/tenants/acme/settings", json!({})).fails(403, "admin");
        client.send("POST /api/keys", json!({})).fails(403, "admin");
    }
    server
        .send("POST /api/keys", json!({ "admin": true, "tenantId": "acme" }))
        .fails(400, "pinned");
    server.send("POST /api/keys", json!({ "context": { "tenantId": "acme" } })).fails(400, "pin");
}

#[test]
fn only_a_whole_id_finds_a_session_and_never_one_of_the_machines_own() {
    let (project, model) = plain("");
    project.run(&model, &["mine"]).expect(0);
    let server = Served::start(&project, &model);
    let (own, theirs) = (
        project.logs()[0].file_stem().unwrap().to_str().unwrap().to_owned(),
        server.chat("hi", json!({ "userId": 7 })),
    );
    let theirs = theirs["sessionId"].as_str().unwrap();
    for id in [&own, &theirs[..30], "..%2F..%2Fconfig.toml"] {
        for query in ["", "?userId=7"] {
            server
                .raw(&format!("GET /api/sessions/{id}/events{query}"), b"")
                .fails(404, "no session");
            server
                .send(&format!("POST /api/chat{query}"), json!({ "text": "a", "sessionId": id }))
                .fails(404, "no session");
        }
    }
    assert_eq!(each(&server.get("/api/sessions")["items"], "userId"), ["7"]);
    assert_eq!(server.keyed(json!({})).get("/api/sessions")["items"], json!([]));
    assert_eq!(server.get("/api/sessions?userId=")["items"], json!([]));
    let seen = |client: &Client| {
        client.get(&format!("/api/sessions/{theirs}/events?userId=7")).to_string()
    };
    let (admins, users) = (seen(&server), seen(&server.keyed(json!({ "userId": "7" }))));
    for hidden in ["You are an assistant", project.workspace.to_str().unwrap()] {
        assert!(admins.contains(hidden) && !users.contains(hidden), "{hidden}");
    }
    assert_has(
        &project.run_alone(&["sessions", "show", theirs]).expect(0).stdout,
        &["You said: hi"],
    );
}

#[test]
fn a_tenant_has_its_own_prompt_tools_and_target_and_a_context_only_narrows() {
    let [usual, own] = [(); 2].map(|()| ModelServer::with(|_| Reply::status(200, "{}")));
    let (project, model) =
        plain("tenants.acme = { prompt = 'From the config.', tools = ['get*', 'knowledge*'] }");
    import(&project, &shop(), &usual.origin(), &[]);
    let server = Served::start(&project, &model);
    let settings =
        json!({ "prompt": "Call everyone Captain.", "apiTargets": { "shop": own.base_url() } });
    server
        .send("PUT /api/tenants/acme/settings", json!({ "apiTargets": { "shop": "ftp://a" } }))
        .fails(400, "`shop`");
    server
        .send("PUT /api/tenants/acme/settings", json!({ "apiTargets": { "shopp": "http://a" } }))
        .fails(400, "not imported");
    server.send("PUT /api/tenants/acme/settings", settings.clone()).json(200);
    assert_eq!(server.get("/api/tenants/acme/settings"), settings);
    for name in ["open", "closed"] {
        let files =
            json!([{ "name": format!("{name}.md"), "text": format!("The {name} walnut.") }]);
        server.post(
            "/api/knowledge/upload?tenantId=acme",
            json!({ "collection": name, "files": files }),
        );
        server
            .upload(
                &format!("/api/graph/{name}/import"),
                &[("tenantId", b"acme"), ("a.csv", b"id\nwalnut")],
            )
            .json(200);
    }
    let ask = |text: &str, mut context: Value| {
        (context["tenantId"], context["credentials"]) =
            (json!("acme"), json!({ "shop": "a-token" }));
        (
            server.chat(text, context)["text"].as_str().unwrap().to_owned(),
            steps(&model).pop().unwrap(),
        )
    };
    let (_, request) = ask(r#"call getOrder {"id": "1"}"#, json!({}));
    assert_eq!((own.requests()[0].path.as_str(), usual.requests().len()), ("/v1/orders/1", 0));
    assert!(request.system().ends_with("Call everyone Captain."));
    assert_eq!(
        request.tool_names(),
        ["knowledge_base_search", "knowledge_graph_search", "getOrder"]
    );
    let (text, request) =
        ask(r#"call cancelOrder {"id": "1"}"#, json!({ "tools": ["cancelOrder", "getOrder"] }));
    assert_eq!(
        (text.contains("Nothing ran"), request.tool_names()),
        (true, vec!["getOrder".into()])
    );
    for (tool, key) in
        [("knowledge_base_search", "collections"), ("knowledge_graph_search", "graphSpaces")]
    {
        let (text, _) =
            ask(&format!(r#"call {tool} {{"query": "walnut"}}"#), json!({ key: ["open"] }));
        assert!(text.contains("open") && !text.contains("closed"), "{text}");
    }
    server.chat("hi", json!({}));
    assert!(!steps(&model).pop().unwrap().system().contains("Captain"));
    let tools = server.get("/api/tools?tenantId=acme")["items"].take();
    let state = |name| {
        tools.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["state"].clone()
    };
    assert_eq!([state("getOrder"), state("cancelOrder")], ["executable", "registered"]);
}

#[test]
fn a_name_that_fits_no_tool_is_refused_in_settings_and_warned_of_in_config() {
    let (project, model) = plain("tenants.acme.tools = ['memory', 'knowlege*']");
    import(&project, &shop(), "http://shop.example", &[]);
    let mut server = Served::start(&project, &model);
    let set = |tools| server.send("PUT /api/tenants/acme/settings", json!({ "tools": tools }));
    set(json!(["memory", "getOrders"])).fails(400, "did you mean `getOrder`");
    set(json!(["shopp__*"])).fails(400, "`shopp__*`, which fits no tool");
    assert_eq!(server.get("/api/tenants/acme/settings"), json!({}));
    // The second is hidden for now, since there is no collection.
    set(json!(["shop__*", "knowledge_base_search", "getOrder"])).json(200);
    server.running.signal(rustix::process::Signal::TERM);
    server.running.wait().expect(0).says(&["tenants.acme", "`knowlege*`"]);
}

#[test]
fn an_export_has_passages_in_order_and_attachments_whole_and_needs_the_right_tenant() {
    use base64::Engine;

    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let upload = |order: &[u32]| {
        let page = String::from_iter(order.iter().map(|it| format!("<h2>S{it}</h2><p>Text")));
        let parts = [("tenantId", &b"acme"[..]), ("a.html", page.as_bytes())];
        server.upload("/api/knowledge/upload", &parts).json(200);
        let export = server.get("/api/tenants/acme/export");
        let headings = Vec::from_iter(order.iter().map(|it| format!("S{it}")));
        assert_eq!(each(&export["collections"][0]["passages"], "heading"), headings);
    };
    upload(&[1, 2, 3, 4, 5, 6]);
    upload(&[6, 7, 1, 3, 2]);

    let bytes = Vec::from_iter((0..=255).cycle().take(100_000));
    let context = br#"{"tenantId": "acme", "userId": "bo"}"#;
    server
        .upload("/api/chat", &[("text", b"hi"), ("context", context), ("a.bin", &bytes)])
        .json(200);
    let export = server.get("/api/users/bo/export?tenantId=acme");
    let file = &export["users"][0]["sessions"][0]["attachments"][0];
    assert_eq!(file["name"], "a.bin");
    assert!(file["base64"] == base64::prelude::BASE64_STANDARD.encode(bytes));
    server.send("GET /api/users/bo/export", Value::Null).fails(404, "give `tenantId`");
}

#[test]
fn an_export_has_all_and_an_erasure_leaves_nothing_not_even_what_was_being_extracted() {
    let project = Project::new().uninspected();
    let is_stuck = |request: &harness_testkit::Request| {
        is_extraction(request) && request.contents("user")[0].contains("hazel")
    };
    let model = ModelServer::with(
        move |request| if is_stuck(request) { Reply::hang() } else { obey(request) },
    );
    import(&project, &shop(), "http://127.0.0.1:9", &[]);
    let server = Served::start(&project, &model);
    let [ada, bo, cy] = [("acme", "ada"), ("acme", "bo"), ("other", "ada")]
        .map(|(tenant, user)| server.keyed(json!({ "tenantId": tenant, "userId": user })));
    let session =
        ada.chat("I am fond of pecans", json!({}))["sessionId"].as_str().unwrap().to_owned();
    ada.post("/api/memory", json!({ "text": "Keeps a cashew tree" }));
    wait_until("the fact is extracted", || ada.get("/api/memory").to_string().contains("pecans"));
    assert_eq!(
        each(&ada.get("/api/memory?query=cashew")["items"], "text")[0],
        "Keeps a cashew tree"
    );
    let export = ada.get(&format!("/api/sessions/{session}/export"));
    assert_eq!(
        (
            each(&export["users"][0]["memories"], "text"),
            each(&export["users"][0]["sessions"], "id")
        ),
        (vec!["I am fond of pecans"], vec![&*session])
    );
    let erased = ada.delete(&format!("/api/sessions/{session}"));
    assert_eq!((&erased["sessions"], &erased["memories"]), (&json!(1), &json!(1)));
    assert_stored_nowhere(&project, "pecans");

    let stuck = ada.chat("I am named hazel", json!({}));
    wait_until("its extraction is under way", || model.requests().iter().any(is_stuck));
    ada.delete(&format!("/api/sessions/{}", stuck["sessionId"].as_str().unwrap()));
    assert_stored_nowhere(&project, "hazel");

    furnish(&bo, &server.keyed(json!({ "tenantId": "acme" })), "walnut");
    furnish(&cy, &server.keyed(json!({ "tenantId": "other" })), "almond");
    server.post(
        "/api/memory?tenantId=acme&userId=idle-person",
        json!({ "text": "Has no session, and a macadamia" }),
    );
    server.upload("/api/graph/shared/import", &[("a.csv", b"id\nacorn")]).json(200);
    server.send("PUT /api/graph/shared/readers/acme", json!({})).json(200);
    assert_eq!(each(&bo.get("/api/graph")["items"], "name"), ["org", "shared"]);
    let export = server.get("/api/tenants/acme/export");
    assert_eq!(
        (each(&export["users"], "userId"), &export["collections"][0]["passages"][0]["text"]),
        (vec!["ada", "bo", "idle-person"], &json!("The thing is walnut."))
    );
    assert_eq!(bo.get("/api/users/bo/export")["users"][0]["sessions"].as_array().unwrap().len(), 3);
    assert_eq!(
        server
            .send("DELETE /api/users/ada", json!({ "context": { "tenantId": "acme" } }))
            .json(200),
        json!({ "sessions": 0, "memories": 1, "collections": 0, "spaces": 0, "keys": 1 })
    );
    assert_stored_nowhere(&project, "cashew");
    assert_eq!(
        server.delete("/api/tenants/acme"),
        json!({ "sessions": 3, "memories": 2, "collections": 1, "spaces": 1, "keys": 2 })
    );
    for word in ["walnut", "macadamia", "idle-person"] {
        assert_stored_nowhere(&project, word);
    }
    bo.raw("GET /api/me", b"").fails(401, "revoked");
    assert_eq!(server.get("/api/graph?tenantId=acme")["items"], json!([]));
    assert_eq!(
        (
            cy.get("/api/sessions")["items"].as_array().unwrap().len(),
            each(&server.get("/api/graph")["items"], "name")
        ),
        (3, vec!["shared"])
    );
}

#[test]
fn a_user_who_keeps_chatting_can_be_erased() {
    let (project, model) = plain("");
    let server = Served::start(&project, &model);
    let (admin, ada) = (Client::clone(&server), server.keyed(json!({ "userId": "ada" })));
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                while ada.send("POST /api/chat", json!({ "text": "walnut" })).status != 401 {}
            });
        }
        model.wait_for(6);
        assert_eq!(admin.delete("/api/users/ada")["keys"], 1);
    });
    // One that was let in by its key just before may begin just after.
    assert!(admin.delete("/api/users/ada")["sessions"].as_u64().unwrap() <= 4);
    assert_stored_nowhere(&project, "walnut");
}
