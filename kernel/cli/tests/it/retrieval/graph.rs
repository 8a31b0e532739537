//! Importing, searching and binding.

use harness_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use super::{each, printed, run};
use crate::support::{Project, assert_has};

const TOOL: &str = "knowledge_graph_search";

pub fn import(project: &Project) {
    project.write("links.csv", "source,relation,target,since\np1,REPORTS_TO,p2,2020\np2,REPORTS_TO,p3,\np3,works_at,Acme,\np4,knows,p1,\nlonely\n");
    project.write(
        "people.jsonl",
        r#"{"id": "p1", "name": "Ada Lovelace", "type": "person", "aliases": ["Countess"]}
        {"id": "p2", "name": "Bob Stone", "type": "person"}
        {"id": "p3", "name": "李明", "type": "person"}
        {"id": "p4", "name": "Ada", "type": "person"}"#,
    );
    let ran = run(project, "graph import org links.csv people.jsonl")
        .expect(0)
        .says(&["links.csv, line 6: it has no `target`"]);
    assert_has(
        &ran.stdout,
        &["links.csv: 0 entities, 4 relations, 1 rows skipped", "people.jsonl: 4 entities"],
    );
}

fn search(project: &Project, line: &str) -> Value {
    printed(project, &format!("graph search org {line}"))[0].clone()
}

pub fn assert_searches(project: &Project) {
    let person = |id: &str, name: &str| json!({ "id": id, "name": name, "type": "person" });
    let expected = json!({
        "space": "org", "matched": ["p1"],
        "entities": [
            { "id": "p1", "name": "Ada Lovelace", "type": "person", "properties": { "aliases": ["Countess"] } },
            person("p2", "Bob Stone"), person("p3", "李明"),
        ],
        "relations": [
            { "from": "p1", "type": "REPORTS_TO", "to": "p2", "properties": { "since": "2020" } },
            { "from": "p2", "type": "REPORTS_TO", "to": "p3" },
        ],
        "paths": [{ "entities": ["p1", "p2", "p3"], "relations": ["REPORTS_TO", "REPORTS_TO"] }],
    });
    assert_eq!(search(project, "who manages ada lovelace? --relation reports_to"), expected);
    for (line, ids) in [
        ("countess --depth 1", "p1 p2 p4"),
        ("p2 --direction in", "p2 p1 p4"),
        ("李明在哪里工作 --direction out", "p3 Acme"),
        ("Mr Stone --depth 1", "p2 p1 p3"),
        ("Stone and Acme --depth 1", "Acme p2 p3 p1"),
        ("ada --target acme", "p4 Acme p1 p2 p3"),
        ("ada --target acme --depth 3", "p4 Acme"),
        ("acme --target ada --direction out", "Acme p4"),
    ] {
        assert_eq!(each(&search(project, line)["entities"], "id").join(" "), ids, "{line}");
    }
    assert_eq!(search(project, "'})_MATCH_(n)_DETACH_DELETE_n_//\""), Value::Null);
}

#[test]
fn a_search_gives_entities_relations_and_paths() {
    let project = Project::new();
    import(&project);
    import(&project);
    assert_eq!(
        printed(&project, "graph list"),
        json!([{ "name": "org", "entities": 5, "relations": 4, "writable": true, "tenants": [] }])
    );
    assert_searches(&project);
    assert_has(
        &run(&project, "graph search org 李明 and the Countess").expect(0).stdout,
        &["李明 <-REPORTS_TO- Bob Stone <-REPORTS_TO- Ada Lovelace"],
    );
    project.write("bad.csv", "colour,size\nred,4\n");
    run(&project, "graph import new bad.csv")
        .expect(1)
        .says(&["bad.csv", "source,relation,target"]);
    run(&project, "graph search new ada").expect(1).says(&["no graph space `new`", "org"]);
}

#[test]
fn depth_and_size_are_bounded() {
    let project = Project::new();
    let padding = "x".repeat(300);
    project.write(
        "hub.csv",
        format!(
            "from,to,note\n{}",
            String::from_iter((0..900).map(|n| format!("hub,{padding}{n},{padding}\n")))
        ),
    );
    run(&project, "graph import org hub.csv").expect(0);
    let found = search(&project, "hub --limit 7");
    assert_eq!(
        (
            each(&found["entities"], "id").len(),
            each(&found["relations"], "to").len(),
            &found["truncated"]
        ),
        (7, 6, &json!(true))
    );
    run(&project, "graph search org hub --depth 7").expect(1).says(&["at most 6"]);
    let [large, deep] = project.call_tools([
        (TOOL, json!({ "query": "hub", "limit": 200 })),
        (TOOL, json!({ "query": "hub", "depth": 99 })),
    ]);
    assert!(
        large.len() <= 24_000
            && serde_json::from_str::<Value>(&large).unwrap()[0]["truncated"] == true
    );
    assert_has(&deep, &["depth", "6"]);
}

#[test]
fn a_tenant_reaches_a_space_only_while_it_is_bound() {
    let project = Project::new();
    import(&project);
    project.write("own.csv", "source,target\nAda,Mars\n");
    run(&project, "graph import mine own.csv --tenant acme").expect(0);
    let ask = || {
        let calls =
            [(TOOL, json!({ "query": "Ada" })), (TOOL, json!({ "query": "Ada", "space": "org" }))];
        let server = ModelServer::start([Reply::calls(calls), Reply::text("ok")]);
        project.run(&server, &["--tenant", "acme", "go"]).expect(0);
        let [all, named] = server.requests()[1].results().try_into().unwrap();
        (
            each(&serde_json::from_str(&all).unwrap(), "space").join(" "),
            named.contains("no graph space `org`"),
        )
    };
    assert_eq!(ask(), ("mine".into(), true));
    run(&project, "graph bind org acme --tenant acme").expect(1).says(&["a tenant can't bind"]);
    run(&project, "graph bind org acme other").expect(0);
    assert_eq!(ask(), ("mine org".into(), false));
    run(&project, "graph import org own.csv --tenant acme").expect(1).says(&["only its owner"]);
    run(&project, "graph search mine Ada").expect(1);
    run(&project, "graph bind org acme --remove").expect(0);
    assert_eq!(ask(), ("mine".into(), true));
    assert_eq!(printed(&project, "graph list")[0]["tenants"], json!(["other"]));
    run(&project, "graph remove org").expect(0);
    assert_eq!(printed(&project, "graph list --tenant other"), json!([]));
}

#[test]
fn what_could_mislead_is_noted_and_a_hub_hides_no_other_type() {
    let project = Project::new();
    let staff = String::from_iter(
        (0..150).map(|n| format!("Boss,manages,John Foo{n},\nBoss,manages,Bar{n} Smith,\n")),
    );
    project.write("a.csv", format!("from,type,to,to_name\n{staff}Boss,reports_to,x1,\nBoss,pays,x1,\nBoss,manages,John Q. Smith,\nBoss,pays,x1,\n"));
    project.write("b.csv", "from,type,to,to_name\nC,x,x1,Board\nC++,x,C#,\n");
    run(&project, "graph import org a.csv b.csv").expect(0).says(&["a.csv: 1 rows replaced"]);
    assert!(
        each(&search(&project, "Boss --limit 5")["relations"], "type")
            .contains(&"reports_to".into())
    );
    assert_eq!(
        each(&search(&project, "Boss --target board")["relations"], "type"),
        ["pays", "reports_to"]
    );
    assert_eq!(search(&project, "C++")["matched"], json!(["C++"]));
    assert_eq!(search(&project, "John Smith")["matched"], json!(["John Q. Smith"]));
    for (line, note) in [
        ("John Smith", "No name is exactly"),
        ("John", "Over 10 entities"),
        ("Boss --target Nobody", "No entity is named"),
        ("Boss --relation manage", "reports_to"),
    ] {
        assert_has(&search(&project, line)["notes"].to_string(), &[note]);
    }
}

#[test]
fn ids_that_two_files_share_are_reported() {
    let project = Project::new();
    project.write("people.csv", "id,name\n1,Ada\n2,Bob");
    project.write("teams.csv", "id,name\n1,Sales");
    assert_eq!(run(&project, "graph import org people.csv people.csv").expect(0).stderr, "");
    run(&project, "graph import org teams.csv").expect(0).says(&["1 entities replaced", "prefix"]);
}
