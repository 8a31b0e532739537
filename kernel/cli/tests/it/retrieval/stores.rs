//! What any store must bear through the binary: writers at once, and a kill. And the embedded ones' suites.

use harness_sdk::prelude::*;
use harness_seams::documents::File;
use harness_seams::graph::{Exploration, Graph, Import};
use harness_seams::knowledge::{Knowledge, Search, Upload};
use harness_seams::passages::Selection;
use harness_seams::scope::{COLLECTIONS, SPACES};
use harness_testkit::{Bench, conformance};
use rustix::process::Signal;

use super::{each, printed, run, words};
use crate::support::{CommandExt, Project, Running, assert_has, built_library, wait_until};

async fn bench(plugins: &[&str]) -> Bench {
    let add = |rig: harness_testkit::Rig, name: &&str| {
        rig.library(&built_library(&format!("harness-{name}")), json!({}))
    };
    plugins.iter().fold(Bench::rig(), add).start().await.unwrap()
}

#[tokio::test]
async fn the_embedded_stores_keep_their_contracts() {
    let bench = bench(&[
        "memory-sqlite",
        "passages-sqlite",
        "vectors-sqlite",
        "graph-sqlite",
        "records-sqlite",
    ])
    .await;
    conformance::records::check(bench.cx()).await.assert_passed();
    conformance::memory_store::check(bench.cx()).await.assert_passed();
    conformance::passages::check(bench.cx()).await.assert_passed();
    conformance::vectors::check(bench.cx()).await.assert_passed();
    conformance::graph_store::check(bench.cx()).await.assert_passed();
}

#[tokio::test]
async fn a_grant_narrows_the_collections_and_spaces_and_nothing_widens_it() {
    let bench =
        bench(&["knowledge", "documents", "passages-sqlite", "graph", "graph-sqlite"]).await;
    let upload = |name: &str| Upload::new(name, [File::new("a.txt", b"walnut".to_vec())]);
    let import = |name: &str| Import::new(name, b"id\nwalnut".to_vec());
    for name in ["open", "closed"] {
        bench.cx().service::<Knowledge>().add(upload(name)).await.unwrap();
        bench.cx().service::<Graph>().import(import(name)).await.unwrap();
    }
    let cx = bench
        .cx()
        .narrow(&Scope::default().grant(COLLECTIONS, ["open"]).grant(SPACES, ["open"]))
        .unwrap();
    let (knowledge, graph) = (cx.service::<Knowledge>(), cx.service::<Graph>());
    let hits = knowledge.search(Search::new("walnut")).await.unwrap().hits;
    let parts = graph.search(Exploration::new("walnut")).await.unwrap();
    assert_eq!(
        Vec::from_iter(
            hits.iter().map(|it| &it.collection).chain(parts.iter().map(|it| &it.space))
        ),
        ["open"; 2]
    );
    for outcome in [
        knowledge.search(Search::new("walnut").collections(["closed".into()])).await.map(drop),
        knowledge.documents(Selection::new("closed")).await.map(drop),
        knowledge.remove(Selection::new("closed")).await.map(drop),
        knowledge.add(upload("closed")).await.map(drop),
        graph.search(Exploration::new("walnut").spaces(["closed".into()])).await.map(drop),
        graph.import(import("closed")).await.map(drop),
    ] {
        assert!(outcome.unwrap_err().is(code::NOT_FOUND));
    }
    assert!(cx.narrow(&Scope::default().grant(SPACES, ["closed"])).is_err());
}

fn start(project: &Project, line: &str) -> Running {
    project.command().args(words(line)).start()
}

fn write_documents(project: &Project, folder: &str, count: usize) {
    for n in 0..count {
        project
            .write(format!("{folder}/{n:04}.md"), format!("# {folder}{n}\n\nAbout {folder}{n}.\n"));
    }
}

fn write_links(project: &Project, name: &str, count: usize) {
    project.write(
        format!("{name}.csv"),
        format!(
            "from,to\n{}",
            String::from_iter((0..count).map(|n| format!("{name}{n},hub{}\n", n % 10)))
        ),
    );
}

fn count(project: &Project, line: &str, field: &str) -> u64 {
    printed(project, line)[0][field].as_u64().unwrap_or(0)
}

pub fn assert_writers_at_once_lose_nothing(project: &Project) {
    for name in ["a", "b"] {
        write_documents(project, name, 250);
        write_links(project, name, 1200);
    }
    let lines = [
        "knowledge add both a",
        "knowledge add both b",
        "graph import both a.csv",
        "graph import both b.csv",
    ];
    let notes =
        ["apples", "pears", "plums", "figs", "figs"].map(|fruit| format!("memory add {fruit}"));
    let all = Vec::from_iter(
        notes.iter().map(String::as_str).chain(lines).map(|line| start(project, line)),
    );
    all.into_iter().for_each(|writer| drop(writer.wait().expect(0)));
    assert_eq!(each(&printed(project, "memory list"), "text").len(), 4);
    assert_eq!(
        (count(project, "knowledge list", "passages"), count(project, "graph list", "relations")),
        (500, 2400)
    );
    assert_eq!(count(project, "graph list", "entities"), 2410);
    assert_has(&run(project, "knowledge reindex both").expect(0).stdout, &[": 0 vectors"]);
    run(project, "knowledge remove both").expect(0);
    run(project, "graph remove both").expect(0);
}

/// Has `line` import `size` things, and kills it once `list` shows some. If it was done by then, it goes
/// again with more. Gives that size, and the count of `field` that is left.
fn kill_midway(
    project: &Project,
    [line, list, field]: [&str; 3],
    mut size: usize,
    write: fn(&Project, &str, usize),
) -> (u64, u64) {
    loop {
        write(project, "new", size);
        let (before, mut writer, mut seen) = (count(project, list, field), start(project, line), 0);
        wait_until("a batch is stored", || {
            seen = count(project, list, field);
            seen > before
        });
        writer.signal(Signal::KILL);
        writer.wait();
        let left = count(project, list, field);
        assert!(left >= seen, "{seen} were stored, and {left} are left");
        if left < size as u64 {
            return (size as u64, left);
        }
        size *= 3;
    }
}

pub fn assert_a_kill_loses_nothing(project: &Project) {
    write_documents(project, "old", 1);
    run(project, "knowledge add killed old").expect(0);
    let (size, left) = kill_midway(
        project,
        ["knowledge add killed new", "knowledge list", "documents"],
        1000,
        write_documents,
    );
    assert_eq!(
        each(&printed(project, "knowledge search killed old0 --limit 1"), "heading"),
        ["old0"]
    );
    let report = printed(project, "knowledge add killed new");
    assert_eq!(
        (&report["unchanged"], &report["stored"]),
        (&json!(left - 1), &json!(size + 1 - left))
    );
    assert_has(&run(project, "knowledge reindex killed").expect(0).stdout, &[": 0 vectors"]);

    write_links(project, "old", 1);
    run(project, "graph import killed old.csv").expect(0);
    let (size, left) = kill_midway(
        project,
        ["graph import killed new.csv", "graph list", "relations"],
        5000,
        write_links,
    );
    assert_eq!(left % 1000, 1);
    assert_eq!(
        printed(project, "graph search killed old0 --depth 1")[0]["relations"][0]["to"],
        "hub0"
    );
    run(project, "graph import killed new.csv").expect(0);
    assert_eq!(count(project, "graph list", "relations"), size + 1);
}

#[test]
fn processes_that_write_at_once_lose_nothing() {
    assert_writers_at_once_lose_nothing(&Project::new());
}

#[test]
fn a_kill_during_an_import_loses_nothing_that_was_stored() {
    assert_a_kill_loses_nothing(&Project::new());
}

#[test]
fn a_damaged_or_newer_store_is_named_and_stops_no_turn() {
    let project = Project::new();
    run(&project, "memory add walnuts").expect(0);
    let (file, server) = (
        project.home.join("memory/default.sqlite"),
        harness_testkit::ModelServer::start([harness_testkit::Reply::text("ok")]),
    );
    let mut bytes = std::fs::read(&file).unwrap();
    // The last byte of the header's `user_version`.
    bytes[63] = 99;
    project.write(&file, &bytes);
    run(&project, "memory add pecans").expect(1).says(&["version 99", "default.sqlite", "upgrade"]);
    project.write(&file, &bytes[5..]);
    run(&project, "memory list").expect(1).says(&["not a database", "default.sqlite", "backup"]);
    project.run(&server, &["go"]).expect(0).says(&["nothing is recalled"]);
    assert_eq!(std::fs::read(&file).unwrap(), bytes[5..]);
}
