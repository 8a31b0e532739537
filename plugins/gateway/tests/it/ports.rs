use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::Ordering;

use crate::support::*;

#[test]
fn an_opened_port_leads_inside() {
    let (rig, port) = (Rig::allowing(&[]), serve(echo));
    rig.servers_are_inside.store(true, Ordering::SeqCst);
    let address = rig.gateway.open_port(port).unwrap();
    assert!(address.ip().is_loopback() && address.port() != port, "that port is taken");
    assert_eq!(exchange(address, b"ping"), "ping");
    assert_eq!(rig.gateway.open_port(port).unwrap(), address);
    assert!(rig.gateway.open_port(rig.gateway.address().port()).is_err());
}

#[test]
fn a_server_on_ipv6_alone_is_found() {
    // Not every machine has IPv6.
    let Ok(listener) = TcpListener::bind("[::1]:0") else { return };
    let rig = Rig::allowing(&[]);
    rig.servers_are_inside.store(true, Ordering::SeqCst);
    assert!(rig.connect("localhost", serve_on(listener, echo)).ends_with("ping"));
}

#[test]
fn dropping_it_ends_its_connections() {
    let (rig, port) = (Rig::allowing(&["127.0.0.1"]), serve(echo));
    let mut stream = dial(rig.gateway.address());
    write!(stream, "CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(read_head(&mut stream), ESTABLISHED);
    drop(rig);
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn variables_point_at_it_and_exempt_nothing() {
    let rig = Rig::allowing(&[]);
    let variables: std::collections::HashMap<_, _> = rig.gateway.variables().into_iter().collect();
    assert_eq!(variables["https_proxy"], format!("http://{}", rig.gateway.address()));
    assert_eq!(variables["NO_PROXY"], "");
}
