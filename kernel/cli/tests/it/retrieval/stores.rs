//! What any store must bear through the binary: writers at once, and a kill. And the embedded ones' suites.

use std::time::Duration;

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
    let bench =
        bench(&["memory-sqlite", "passages-sqlite", "vectors-sqlite", "graph-sqlite"]).await;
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

/// Kills `line` once `list` shows that it has stored something, and gives what is there afterwards.
fn kill_midway(project: &Project, line: &str, list: &str, field: &str) -> u64 {
    let (before, mut writer, mut seen) = (count(project, list, field), start(project, line), 0);
    wait_until("a batch is stored", || {
        // It runs only between looks, so that it can't finish first. A look needs no lock.
        writer.signal(Signal::CONT);
        std::thread::sleep(Duration::from_millis(100));
        writer.signal(Signal::STOP);
        seen = count(project, list, field);
        seen > before
    });
    writer.signal(Signal::KILL);
    assert_eq!(writer.wait().status, None);
    let after = count(project, list, field);
    assert!(after >= seen, "{seen} were stored, and {after} are left");
    after
}

pub fn assert_a_kill_loses_nothing(project: &Project) {
    write_documents(project, "old", 1);
    write_documents(project, "new", 2000);
    run(project, "knowledge add killed old").expect(0);
    let kept = kill_midway(project, "knowledge add killed new", "knowledge list", "documents");
    assert_eq!(
        each(&printed(project, "knowledge search killed old0 --limit 1"), "heading"),
        ["old0"]
    );
    let report = printed(project, "knowledge add killed new");
    assert_eq!((&report["unchanged"], &report["stored"]), (&json!(kept - 1), &json!(2001 - kept)));
    assert_has(&run(project, "knowledge reindex killed").expect(0).stdout, &[": 0 vectors"]);

    write_links(project, "old", 1);
    write_links(project, "new", 8000);
    run(project, "graph import killed old.csv").expect(0);
    assert_eq!(
        kill_midway(project, "graph import killed new.csv", "graph list", "relations") % 1000,
        1
    );
    assert_eq!(
        printed(project, "graph search killed old0 --depth 1")[0]["relations"][0]["to"],
        "hub0"
    );
    run(project, "graph import killed new.csv").expect(0);
    assert_eq!(count(project, "graph list", "relations"), 8001);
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
