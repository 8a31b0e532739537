//! Requests that reach a server.

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request};
use harness_testkit::{ModelServer, Reply};

use crate::{bench, get, text};

fn post(url: String) -> Request {
    Request::new("POST", url)
        .headers(vec![("api-key".into(), "secret".into())])
        .body(Blob::new("ping"))
}

fn redirect(status: u16, to: &str) -> Reply {
    Reply::status(status, "").header("location", to)
}

#[tokio::test]
async fn any_status_is_a_response_and_the_connection_is_reused() {
    let server = ModelServer::with(|_| Reply::status(418, "pong").header("X-Mood", "good"));
    let bench = bench(json!({})).await;
    for _ in 0..20 {
        let response = bench.cx().service::<Http>().send(post(server.base_url())).await.unwrap();
        assert_eq!((response.status, response.header("x-mood")), (418, Some("good")));
        assert_eq!(text(response).await.unwrap(), "pong");
    }
    for request in server.requests() {
        assert_eq!((request.method.as_str(), request.raw.as_slice()), ("POST", &b"ping"[..]));
        assert_eq!((request.header("api-key"), request.connection), (Some("secret"), 0));
    }
}

#[tokio::test]
async fn waiting_chunks_are_joined_into_bounded_blobs() {
    let body = String::from_iter((0..50_000).map(|line| format!("line {line}\n")));
    let server = ModelServer::start([Reply::status(200, &body)]);
    let bench = bench(json!({})).await;
    let response = get(&bench, &server.origin()).await.unwrap();
    let blobs: Vec<Blob> = response.body.try_collect().await.unwrap();
    assert!(blobs.len() < 1000, "{} blobs", blobs.len());
    assert!(blobs.iter().all(|blob| blob.len() < 65 * 1024));
    assert!(blobs.iter().flat_map(|blob| blob.iter()).eq(body.as_bytes()));
}

#[tokio::test]
async fn a_chunk_is_not_held_back_and_dropping_the_body_hangs_up() {
    let server = ModelServer::start([Reply::status(200, "first").then_hang()]);
    let bench = bench(json!({})).await;
    let mut response = get(&bench, &server.origin()).await.unwrap();
    assert_eq!(*response.body.next().await.unwrap().unwrap(), *b"first");
    drop(response);
    server.wait_for_hang_up();
}

#[tokio::test]
async fn cancelling_hangs_up_before_the_head() {
    let bench = bench(json!({})).await;
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let server = ModelServer::with(move |_| {
        canceller.cancel();
        Reply::hang()
    });
    let error = cx.service::<Http>().send(post(server.origin())).await.unwrap_err();
    assert!(error.is(code::CANCELLED), "{error:?}");
    server.wait_for_hang_up();
}

#[tokio::test]
async fn cancelling_hangs_up_in_the_body() {
    let server = ModelServer::start([Reply::status(200, "first").then_hang()]);
    let bench = bench(json!({})).await;
    let (cx, canceller) = bench.cx().cancellable().unwrap();
    let mut response = cx.service::<Http>().send(post(server.origin())).await.unwrap();
    response.body.next().await.unwrap().unwrap();
    canceller.cancel();
    assert!(response.body.next().await.unwrap().unwrap_err().is(code::CANCELLED));
    server.wait_for_hang_up();
}

#[tokio::test]
async fn a_redirect_within_the_origin_repeats_the_request() {
    let server = ModelServer::start([redirect(308, "/moved"), Reply::status(200, "here")]);
    let bench = bench(json!({})).await;
    let response = bench.cx().service::<Http>().send(post(server.origin())).await.unwrap();
    assert_eq!(text(response).await.unwrap(), "here");
    let second = &server.requests()[1];
    assert_eq!((second.path.as_str(), second.raw.as_slice()), ("/moved", &b"ping"[..]));
    assert_eq!(second.header("api-key"), Some("secret"));
}

#[tokio::test]
async fn other_redirects_go_to_the_caller() {
    let other = ModelServer::start([]);
    let elsewhere = other.origin();
    let bench = bench(json!({})).await;
    for (status, to, requests) in
        [(307, elsewhere.as_str(), 1), (302, &elsewhere, 1), (302, "/get", 1), (307, "/loop", 6)]
    {
        let reply = redirect(status, to);
        let server = ModelServer::with(move |_| reply.clone());
        let response = bench.cx().service::<Http>().send(post(server.origin())).await.unwrap();
        assert_eq!((response.status, server.requests().len()), (status, requests), "{to}");
    }
    assert!(other.requests().is_empty());
}
