use std::io::Write;

use harness_gateway::{Outside, Upstream};

use crate::support::*;

const OK: &str = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi";
const CLOSED: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi";
const SECOND: &str = "GET http://other.invalid/ HTTP/1.1\r\n\r\n";
const HOSTS: &[&str] = &["a.test", "127.0.0.1"];

fn behind(proxy: String, no_proxy: &'static str) -> Rig {
    let upstream = Upstream::from_variables(|name| match name {
        "all_proxy" => Some(proxy.clone()),
        "NO_PROXY" => Some(no_proxy.into()),
        _ => None,
    });
    Rig::new(Outside { upstream, ..outside() }, |host| host != "other.invalid")
}

#[test]
fn a_connection_carries_one_plain_request() {
    let (rig, (port, got)) = (Rig::allowing(HOSTS), recorder(OK));
    for (framing, body, passed) in [
        ("X: y", "", ""),
        ("Content-Length: 3", "abc", "abc"),
        ("Transfer-Encoding: chunked", "3;x\r\nabc\r\n0\r\nT: 1\r\n\r\n", "3\r\nabc\r\n0\r\n\r\n"),
    ] {
        let answer = rig.send(format!(
            "POST http://a.test:{port}?q HTTP/1.1\r\nHost: other.invalid\r\n\
             Proxy-Connection: keep-alive\r\n{framing}\r\n\r\n{body}{SECOND}"
        ));
        assert_eq!(answer, CLOSED);
        let head = format!("POST /?q HTTP/1.1\r\nHost: a.test:{port}\r\n{framing}\r\n");
        assert_eq!(got.recv().unwrap(), format!("{head}Connection: close\r\n\r\n{passed}"));
    }
}

#[test]
fn interim_answers_and_upgrades_pass() {
    let interim = "HTTP/1.1 100 Continue\r\n\r\n";
    let port = serve(move |mut stream| {
        assert!(read_head(&mut stream).contains("Connection: Upgrade"));
        write!(stream, "{interim}HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n").unwrap();
        echo(stream);
    });
    let rig = Rig::allowing(HOSTS);
    let mut stream = dial(rig.gateway.address());
    write!(stream, "GET http://a.test:{port}/ HTTP/1.1\r\nUpgrade: websocket\r\n\r\n").unwrap();
    assert_eq!(read_head(&mut stream), interim);
    assert!(read_head(&mut stream).ends_with("Connection: Upgrade\r\n\r\n"));
    stream.write_all(b"ping\r\n\r\n").unwrap();
    assert_eq!(read_head(&mut stream), "ping\r\n\r\n");
}

#[test]
fn unclear_requests_are_declined_unasked() {
    let rig = Rig::allowing(&[]);
    let post = "POST http://a.test/ HTTP/1.1\r\n";
    for request in [
        "\r\n".into(),
        "GET / HTTP/1.1\r\nHost: a.test".into(),
        "GET https://a.test/ HTTP/1.1".into(),
        "CONNECT a.test HTTP/1.1".into(),
        "CONNECT a*.test:1 HTTP/1.1".into(),
        format!("{post}Content-Length: 1\r\nTransfer-Encoding: chunked"),
        format!("{post}Content-Length: 1\r\nContent-Length: 2"),
        format!("{post}Content-Length: +1"),
        format!("{post}X: {}", "x".repeat(70_000)),
    ] {
        let answer = rig.send(format!("{request}\r\n\r\n"));
        assert!(answer.starts_with("HTTP/1.1 400 "), "{request:.80}: {answer}");
    }
    assert_eq!(rig.asked(), [""; 0]);
}

#[test]
fn socks_clients_meet_the_same_policy() {
    let (rig, port) = (Rig::allowing(HOSTS), serve(echo).to_be_bytes());
    let ask =
        |name: &[u8]| rig.send([b"\x05\x01\0\x05\x01\0\x03\x06", name, &port, b"ping"].concat());
    assert_eq!(ask(b"a.test"), "\x05\0\x05\0\0\x01\0\0\0\0\0\0ping");
    assert_eq!(ask(b"b.test"), "\x05\0\x05\x02\0\x01\0\0\0\0\0\0");
}

#[test]
fn the_users_http_proxy_gets_allowed_requests_only() {
    let login = "Proxy-Authorization: Basic dTpw\r\n";
    let (port, got) = recorder(OK);
    let rig = behind(format!("http://u:p@127.0.0.1:{port}"), "a.test");
    assert_eq!(rig.send(format!("GET http://far.invalid/ HTTP/1.1\r\n\r\n{SECOND}")), CLOSED);
    let head = "GET http://far.invalid/ HTTP/1.1\r\nHost: far.invalid\r\n";
    assert_eq!(got.recv().unwrap(), format!("{head}{login}Connection: close\r\n\r\n"));

    assert_eq!(rig.connect("far.invalid", 443), format!("{ESTABLISHED}hi"));
    let head = "CONNECT far.invalid:443 HTTP/1.1\r\nHost: far.invalid:443\r\n";
    assert_eq!(got.recv().unwrap(), format!("{head}{login}\r\nping"));

    assert!(rig.send(SECOND).starts_with("HTTP/1.1 403 "));
    assert!(rig.connect("a.test", serve(echo)).ends_with("ping"));
    assert!(got.try_recv().is_err());
}

#[test]
fn the_users_socks_proxy_is_used() {
    let far = Rig::allowing(HOSTS);
    let rig = behind(format!("socks5h://{}", far.gateway.address()), "");
    assert_eq!(rig.connect("a.test", serve(echo)), format!("{ESTABLISHED}ping"));
    assert_eq!(far.asked(), HOSTS);
    assert!(rig.connect("b.test", 1).contains("through the user's proxy: it answered with SOCKS"));
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_gone_round() {
    let answer = behind("https://u:secret@127.0.0.1:1".into(), "").connect("a.test", serve(echo));
    assert!(answer.starts_with("HTTP/1.1 502 ") && !answer.contains("secret"), "{answer}");
}
