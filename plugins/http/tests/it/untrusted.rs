//! URLs that the user did not choose.

use std::io::{Read, Write};
use std::net::TcpListener;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, Response, Untrusted};
use harness_testkit::{Bench, ModelServer, Reply};

use crate::{bench, get, text};

async fn fetch(bench: &Bench, url: &str, allowed: &[&str]) -> Result<Response> {
    let limits =
        Untrusted::new().allow_private(allowed.iter().map(|it| it.to_string()).collect::<Vec<_>>());
    bench.cx().service::<Http>().send(Request::new("GET", url).untrusted(limits)).await
}

fn port(server: &ModelServer) -> u16 {
    server.origin().rsplit(':').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn loopback_is_denied_in_every_spelling_even_with_a_connection_open() {
    let (server, bench) = (ModelServer::with(|_| Reply::status(200, "hi")), bench(json!({})).await);
    text(get(&bench, &server.origin()).await.unwrap()).await.unwrap();
    for host in [
        "127.0.0.1",
        "127.1",
        "0x7f000001",
        "2130706433",
        "0177.0.0.1",
        "[::ffff:7f00:1]",
        "localhost",
        "LOCALHOST.",
    ] {
        let url = format!("http://{host}:{}/", port(&server));
        let error = fetch(&bench, &url, &["127.0.0.2", "127.0.0.1:1"]).await.unwrap_err();
        assert!(error.is(code::DENIED) && error.message.ends_with("a loopback address"), "{error}");
    }
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn an_allowed_address_gets_its_own_connection_and_no_redirect_is_followed() {
    let server = ModelServer::with(|request| match &*request.path {
        "/moved" => Reply::status(307, "").header("location", "/"),
        _ => Reply::status(200, "hi"),
    });
    let bench = bench(json!({})).await;
    text(get(&bench, &server.origin()).await.unwrap()).await.unwrap();
    let url = format!("http://localhost:{}/moved", port(&server));
    assert_eq!(fetch(&bench, &url, &["127.0.0.0/8"]).await.unwrap().status, 307);
    assert_eq!(server.requests().iter().map(|it| it.connection).collect::<Vec<_>>(), [0, 1]);
}

#[tokio::test]
async fn a_name_is_reached_only_at_the_addresses_that_passed() {
    let refused = ModelServer::with(|_| Reply::status(200, "over IPv4"));
    // Not every machine has IPv6.
    let Ok(listener) = TcpListener::bind(("::1", port(&refused))) else { return };
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nover IPv6").unwrap();
    });
    let (url, bench) = (format!("http://localhost:{}/", port(&refused)), bench(json!({})).await);
    assert_eq!(text(fetch(&bench, &url, &["::1"]).await.unwrap()).await.unwrap(), "over IPv6");
}
