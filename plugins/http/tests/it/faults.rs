//! Requests that fail, and what their errors say.

use std::io::{Read, Write};
use std::net::TcpListener;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, NETWORK, Request, shown};
use harness_testkit::{ModelServer, Reply};
use tokio::net::TcpSocket;

use crate::{bench, get, text};

#[track_caller]
fn check(error: &Error, code: &str, retryable: bool, words: &str) {
    assert_eq!((error.code.as_str(), error.retryable), (code, retryable), "{error}");
    assert!(error.message.contains(words), "{error}");
    assert!(error.place.is_some() && error.remedy.is_some(), "{error}");
    assert!(!error.to_string().contains("secret"), "{error}");
}

#[tokio::test]
async fn a_refused_connection_is_explained_without_the_urls_secrets() {
    // Bound but not listening, so that the port stays ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let url = format!("http://me:secret@{address}/v1?key=secret");
    let error = get(&bench(json!({})).await, &url).await.unwrap_err();
    check(&error, NETWORK, true, "cannot connect to the server: connection refused");
    assert_eq!(error.place, Some(format!("http://{address}/v1")));
}

#[tokio::test]
async fn bad_requests_are_refused_unsent() {
    let server = ModelServer::start([]);
    let bench = bench(json!({})).await;
    let with_header = |name: &str, value: &str| {
        Request::new("GET", server.origin()).headers(vec![(name.into(), value.into())])
    };
    for (request, words) in [
        (Request::new("GET", ""), "URL is not valid"),
        (Request::new("GET", "http://"), "empty host"),
        (Request::new("GET", "http://me:secret/1@127.0.0.1:99999/"), "invalid port"),
        (Request::new("GET", "data:text/plain?secret"), "neither http nor https"),
        (Request::new("G T", server.origin()), "not an HTTP method"),
        (with_header("authorization", "secret\nmore"), "header `authorization`"),
        (with_header("key: secret", ""), "header's name"),
    ] {
        let error = bench.cx().service::<Http>().send(request).await.unwrap_err();
        check(&error, code::INVALID, false, words);
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn silence_times_out_before_the_head_and_in_the_body() {
    let server = ModelServer::start([Reply::hang(), Reply::status(200, "so").then_hang()]);
    let bench = bench(json!({ "idle_timeout_s": 1 })).await;
    for _ in 0..2 {
        let read = async { text(get(&bench, &server.origin()).await?).await };
        let error = read.await.unwrap_err();
        check(&error, code::TIMEOUT, true, "sent nothing for 1 s");
        assert!(error.to_string().contains("http.idle_timeout_s"));
    }
}

#[tokio::test]
async fn a_handshake_that_stalls_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let error = get(&bench(json!({ "connect_timeout_s": 1 })).await, &url).await.unwrap_err();
    check(&error, NETWORK, true, "no answer in 1 s");
}

#[tokio::test]
async fn a_body_that_breaks_off_gives_what_came_and_then_an_error() {
    let server = ModelServer::start([Reply::status(200, "half").then_break()]);
    let bench = bench(json!({})).await;
    let mut body = get(&bench, &server.origin()).await.unwrap().body;
    assert_eq!(*body.next().await.unwrap().unwrap(), *b"half");
    check(&body.next().await.unwrap().unwrap_err(), NETWORK, true, "closed the connection");
    assert!(body.next().await.is_none());
}

#[tokio::test]
async fn a_server_of_another_protocol_is_named_as_such() {
    let bench = bench(json!({})).await;
    for (scheme, retryable, words) in
        [("https", false, "does not speak TLS"), ("http", true, "no HTTP answer")]
    {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept()?;
            socket.read_exact(&mut [0])?;
            socket.write_all(b"220 another protocol\r\n\r\n")?;
            std::io::copy(&mut socket, &mut std::io::sink())
        });
        check(&get(&bench, &url).await.unwrap_err(), NETWORK, retryable, words);
    }
}

#[test]
fn a_shown_url_keeps_its_path_and_loses_its_secrets() {
    for (url, expected) in [
        ("https://host/v1/@team/x", "https://host/v1/@team/x"),
        ("https://me:p@ss@host:8/v1?key=a@b#c", "https://host:8/v1"),
        ("http://[::1]:8/v1?key=a@b", "http://[::1]:8/v1"),
        ("https://me:pa/ss@host/v1", "https://…"),
        ("https://me:pa?ss@host/v1", "https://…"),
        ("me:pass@host?next=http://x", "host"),
    ] {
        assert_eq!(shown(url), expected);
    }
}
