//! Collections, search and escalation.

use std::fs;

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::{counter, each, embed_with, embedder, printed, run};
use crate::support::{Project, assert_has};

const TOOL: &str = "knowledge_base_search";

fn handbook() -> Project {
    let project = Project::new();
    project.write(
        "docs/shop.md",
        "# Shop\n\n## Returns\n\nA refund takes seven days.\n\n## Hours\n\nWe open at nine.\n",
    );
    project.write("docs/more/pets.txt", "No kitten may enter the office.\n");
    project
}

fn counts(project: &Project, line: &str) -> [u64; 4] {
    let report = printed(project, line);
    ["stored", "passages", "unchanged", "removed"].map(|key| report[key].as_u64().unwrap())
}

fn search(query: &str) -> (&str, Value) {
    (TOOL, json!({ "query": query }))
}

#[test]
fn hits_cite_their_place_and_adding_again_redoes_only_what_changed() {
    let (project, server) = (handbook(), embedder());
    let mut embedded = counter(&server);
    embed_with(&project, &server, "one");
    assert_eq!((counts(&project, "knowledge add kb docs"), embedded()), ([2, 3, 0, 0], 3));
    assert_eq!(
        (counts(&project, "-C docs/more knowledge add kb .."), embedded()),
        ([0, 0, 2, 0], 0)
    );
    project.write(
        "docs/shop.md",
        "# Shop\n\n## Hours\n\nWe open at ten.\n\n## Returns\n\nA refund takes seven days.\n",
    );
    fs::remove_file(project.path("docs/more/pets.txt")).unwrap();
    assert_eq!((counts(&project, "knowledge add kb docs"), embedded()), ([1, 2, 0, 1], 2));
    project.write(
        "docs/shop.md",
        "# Shop\n\n## Hours\n\nWe open\nat eleven.\n\n## Returns\n\nA refund takes seven days.\n",
    );
    assert_eq!((counts(&project, "knowledge add kb docs"), embedded()), ([1, 1, 0, 0], 1));

    let expected = json!([{
        "collection": "kb", "source": project.path("docs/shop.md"), "heading": "Shop > Returns", "page": null, "line": 8,
        "score": 1.0, "text": "Returns\n\nA refund takes seven days.",
    }]);
    assert_eq!(printed(&project, "knowledge search kb how long do refunds take?"), expected);
    assert_eq!(
        each(&printed(&project, "knowledge search kb money"), "heading"),
        ["Shop > Returns"]
    );
    assert_eq!(
        printed(&project, "knowledge search kb money nine kitten --method keyword"),
        json!([])
    );
    assert_eq!(
        printed(&project, "knowledge list"),
        json!([{ "name": "kb", "documents": 1, "passages": 2, "model": "openai-compatible/one" }])
    );
}

#[test]
fn documents_and_collections_are_removed() {
    let project = handbook();
    run(&project, "knowledge add kb docs").expect(0);
    run(&project, "knowledge remove kb docs/more docs/sho")
        .expect(1)
        .says(&["nothing was removed", "docs/sho"]);
    assert_has(
        &run(&project, "knowledge search kb kitten").expect(0).stdout,
        &["pets.txt:1", "    No kitten"],
    );
    run(&project, "knowledge remove kb docs/more").expect(0);
    assert_eq!(printed(&project, "knowledge search kb kitten"), json!([]));
    assert_eq!(each(&printed(&project, "knowledge list kb"), "passages"), ["2"]);
    run(&project, "knowledge search bk refund").expect(1).says(&["no collection `bk`", "kb"]);
    run(&project, "knowledge add ../kb docs").expect(2).says(&["can't be named"]);
    run(&project, "knowledge remove kb").expect(0);
    assert_eq!(printed(&project, "knowledge list"), json!([]));
}

#[test]
fn keywords_serve_while_embedding_fails_and_vectors_follow_the_model() {
    let (project, server) = (handbook(), embedder());
    embed_with(&project, &server, "down");
    run(&project, "knowledge add kb docs").expect(1).says(&["no vectors", "is down"]);
    assert_has(
        &run(&project, "knowledge search kb kitten").expect(0).says(&["only keywords"]).stdout,
        &["No kitten"],
    );
    embed_with(&project, &server, "one");
    assert_has(&run(&project, "knowledge search kb feline").expect(0).stdout, &["No kitten"]);

    project.write(
        "docs/long.md",
        String::from_iter((0..500).map(|n| format!("# Part {n}\n\nText.\n\n"))),
    );
    run(&project, "knowledge add kb docs").expect(0);
    embed_with(&project, &server, "two");
    run(&project, "knowledge search kb feline")
        .expect(0)
        .says(&["knowledge reindex 'kb'", "Nothing was found"]);
    for made in ["503 vectors", "0 vectors"] {
        assert_has(&run(&project, "knowledge reindex").expect(0).stdout, &[&format!(": {made}")]);
    }
    assert_has(&run(&project, "knowledge search kb feline").expect(0).stdout, &["No kitten"]);
}

#[test]
fn a_reranker_has_the_last_word_unless_it_fails() {
    let project = handbook();
    let server = ModelServer::with(|request| {
        let scored = |(index, text): (usize, &Value)| json!({ "index": index, "relevance_score": if text.to_string().contains("nine") { 0.75 } else { 0.25 } });
        let results = Vec::from_iter(
            request.body["documents"].as_array().unwrap().iter().enumerate().map(scored),
        );
        if request.body["query"] == "refund" {
            Reply::error(400, "no")
        } else {
            Reply::status(200, &json!({ "results": results }).to_string())
        }
    });
    project.configure(format!(
        "plugins.llm.config.rerank = {{ base_url = {:?}, model = 'r' }}",
        server.base_url()
    ));
    run(&project, "knowledge add kb docs").expect(0);
    let best = |flags: &str| {
        printed(&project, &format!("knowledge search kb refund days open --limit 1{flags}"))
    };
    assert_eq!(
        (each(&best(""), "heading"), each(&best(""), "score")),
        (vec!["Shop > Hours".into()], vec!["0.75".into()])
    );
    assert_eq!(each(&best(" --method hybrid"), "heading"), ["Shop > Returns"]);
    assert_has(
        &run(&project, "knowledge search kb refund").expect(0).says(&["not reranked"]).stdout,
        &["seven days"],
    );
}

#[test]
fn the_tool_is_offered_only_with_a_collection_and_only_reaches_the_tenants_own() {
    let project = handbook();
    run(&project, "knowledge add kb docs/shop.md --tenant acme").expect(0);
    run(&project, "knowledge add private docs/more --tenant other").expect(0);
    let server = ModelServer::start([
        Reply::text("ok"),
        Reply::calls([
            search("refund kitten"),
            (TOOL, json!({ "query": "kitten", "collections": ["private"] })),
            (TOOL, json!({ "query": "kitten", "tenant": "other" })),
        ]),
        Reply::text("ok"),
    ]);
    project.run(&server, &["go"]).expect(0);
    project.run(&server, &["--tenant", "acme", "go"]).expect(0);
    let requests = server.requests();
    assert!(
        !requests[0].tool_names().contains(&TOOL.into()) && !requests[0].system().contains(TOOL)
    );
    assert_has(&requests[1].system(), &["these collections: kb."]);
    let results = requests[2].results();
    assert_has(&results[0], &["shop.md:1, under \"Shop > Returns\"", "seven days"]);
    assert_has(&results[1], &["no collection `private`"]);
    assert!(!results.concat().contains("office"), "{results:?}");
    for line in ["search private kitten", "list private", "remove private", "reindex private"] {
        run(&project, &format!("knowledge {line} --tenant acme"))
            .expect(1)
            .says(&["no collection"]);
    }
}

#[test]
fn only_the_search_after_a_near_miss_escalates_and_only_once_a_turn() {
    const NEAR: &str = "office animal rules";
    let project = handbook().uninspected();
    run(&project, "knowledge add kb docs").expect(0);
    // Each step's searches, and whether each is escalated.
    let turns: [&[&[(&str, bool)]]; 4] = [
        &[&[("submarine warfare", false)], &[("refund days", false)], &[(NEAR, false)]],
        &[&[(NEAR, false)], &[("getting cash back", true)], &[(NEAR, false)], &[(NEAR, false)]],
        &[&[(NEAR, false), (NEAR, false)]],
        &[&[(NEAR, false)], &[(NEAR, true), (NEAR, false)]],
    ];
    let step =
        |searches: &&[(&'static str, bool)]| Reply::calls(searches.iter().map(|it| search(it.0)));
    let mut replies = Vec::from_iter(
        turns.iter().flat_map(|steps| steps.iter().map(step).chain([Reply::text("ok")])),
    )
    .into_iter();
    let server = ModelServer::with(move |request| match request.tool_names().is_empty() {
        true => Reply::text(
            r#"{"rewrite": "refund", "queries": ["submarine", 5], "step_back": "kitten", "passage": "We open at nine."}"#,
        ),
        false => replies.next().unwrap(),
    });
    project.run_lines(&mut project.harness(&server), "one\ntwo\nthree\nfour\n").expect(0);

    let (events, requests) = (project.events(), server.requests());
    let results = events.iter().filter(|event| event["type"] == "tool/result");
    let mut escalated = results.map(|event| event["data"]["details"]["escalated"] == true);
    for searches in turns.concat() {
        assert_eq!(
            escalated.by_ref().take(searches.len()).filter(|it| *it).count(),
            searches.iter().filter(|it| it.1).count()
        );
    }
    let results = requests.last().unwrap().results();
    assert_has(&results[3], &["search once more"]);
    assert_has(
        &results[4],
        &[
            "seven days",
            "No kitten",
            "open at nine",
            "Also searched for: refund | submarine | kitten",
        ],
    );
    assert!(!results[5].contains("once more"), "{}", results[5]);
    let asked = Vec::from_iter(
        requests
            .iter()
            .filter(|it| it.tool_names().is_empty())
            .map(|it| it.contents("user").concat()),
    );
    let logged = events.iter().filter(|event| event["type"] == "rewording/request");
    assert_eq!(
        (each(&logged.map(|event| event["data"].clone()).collect(), "prompt"), asked.len()),
        (asked, 2)
    );
    run(
        &project,
        &format!("sessions replay {}", each(&printed(&project, "sessions list"), "id")[0]),
    )
    .expect(0);
}

#[test]
fn what_is_ignored_or_emptied_is_withdrawn_and_a_folders_name_counts() {
    let project = Project::new();
    for name in ["2023/leave.md", "2024/leave.md", "draft.md", "old.md"] {
        project.write(format!("docs/{name}"), "Leave is long.");
    }
    run(&project, "knowledge add kb docs").expect(0);
    project.write("docs/.gitignore", "draft.md");
    project.write("docs/old.md", "\n");
    run(&project, "knowledge add kb docs").expect(0);
    let sources = each(&printed(&project, "knowledge search kb 2024 leave"), "source");
    assert_eq!(
        sources,
        ["docs/2024/leave.md", "docs/2023/leave.md"]
            .map(|it| project.path(it).display().to_string())
    );
    fs::rename(project.path("docs"), project.path("moved")).unwrap();
    run(&project, "knowledge add kb moved")
        .expect(0)
        .says(&["leave.md and 1 more no longer exist"]);
}
