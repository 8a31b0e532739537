//! Embedding and reranking.

use std::fs::File;

use harness_testkit::Reply;
use serde_json::{Value, json};

use super::{KEY, json, served, vendor};
use crate::support::{CommandExt, Project};

fn vectors(embedded: &Value) -> Vec<Vec<f64>> {
    serde_json::from_value(embedded["vectors"].clone()).unwrap()
}

#[test]
fn hashed_vectors_need_no_config_and_know_near_from_far() {
    let texts = [
        "Refunding an order",
        "ＲＥＦＵＮＤＳ for orders",
        "如何申请退款",
        "退款申请已提交",
        "Zebras graze",
        "今天天气很好",
        "",
        "plum",
    ];
    let embedded = json(&Project::linked(), &[&["models", "embed"][..], &texts].concat());
    let all = vectors(&embedded);
    let cosine = |one: usize, other: usize| {
        all[one].iter().zip(&all[other]).map(|(a, b)| a * b).sum::<f64>()
    };
    assert_eq!((&embedded["model"], all[0].len()), (&json!("hashed/ngrams-256"), 256));
    assert!((cosine(0, 0) - 1.0).abs() < 1e-5 && cosine(6, 6) == 0.0);
    assert!(cosine(0, 1) > 0.2 + cosine(0, 4).abs() && cosine(2, 3) > 0.2 + cosine(2, 5).abs());
    // Stored vectors depend on these.
    let used = Vec::from_iter(
        (0..256).filter(|at| all[7][*at] != 0.0).map(|at| at as i32 * all[7][at].signum() as i32),
    );
    assert_eq!(used, [-19, -85, 98, -165, 238]);
}

#[test]
fn hosted_embeddings_go_in_batches_and_come_back_in_order() {
    let (project, server) = (Project::linked(), vendor::start());
    project.configure(served(
        "embedding",
        &server.base_url(),
        "batch_size = 2048\nbody.dimensions = 2",
    ));
    let lines = (0..3000).map(|at| "x".repeat(if at >= 2950 { 30_000 } else { at % 7 }));
    let lines = Vec::from_iter(lines);
    let input = File::open(project.write("lines", lines.join("\r\n"))).unwrap();
    let ran = project.command().args(["models", "embed"]).stdin(input).ran().expect(0);
    let all = vectors(&serde_json::from_str(&ran.stdout).unwrap());
    assert_eq!(all.len(), 3000);
    for (vector, line) in all.iter().zip(&lines) {
        assert_eq!((vector[0] / vector[1]).round() as usize, line.len().max(1));
    }
    let requests = server.requests();
    assert_eq!((requests.len(), &requests[0].body["dimensions"]), (4, &json!(2)));
}

#[test]
fn documents_are_ranked_across_batches() {
    let (project, server) = (Project::linked(), vendor::start());
    project.configure(served("rerank", &server.base_url(), "batch_size = 2"));
    let ranked =
        project.run_alone(&["models", "rerank", "plum", "pear", "plum", "", "plum plum", "fig"]);
    assert_eq!(
        ranked.expect(0).stdout,
        "0.2000  plum plum\n0.1000  plum\n0.0000  pear\n0.0000  \n0.0000  fig\n"
    );
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_passing_failure_is_tried_again_and_a_lasting_one_is_explained() {
    let mut replies = vec![
        Reply::error(429, "slow down").header("retry-after-ms", "1"),
        Reply::error(401, &format!("{KEY} is wrong")),
        Reply::error(400, "This model's maximum context length is 8192 tokens"),
        Reply::status(200, "<title>Sign in</title>"),
        Reply::status(200, r#"{"data": [{"index": 0, "embedding": [1]}]}"#),
        Reply::status(200, r#"{"data": [{"embedding": [1]}, {"embedding": [1, 2]}]}"#),
    ]
    .into_iter();
    let (project, server) = (Project::linked(), vendor::with(move |_| replies.next()));
    project.configure(served("embedding", &server.base_url(), ""));
    for said in [
        "`llm.embedding.api_key`",
        "send shorter texts",
        "Sign in",
        "1 results for 2 texts",
        "all of one size",
    ] {
        let ran = project.run_alone(&["models", "embed", "a", "b"]).expect(1).says(&[said]);
        assert!(!ran.stderr.contains(KEY) && ran.stdout.is_empty());
    }
}
