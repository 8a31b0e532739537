use std::sync::Barrier;
use std::thread;

use harness_gateway::Outside;

use crate::support::*;

#[test]
fn a_refused_host_is_not_looked_up_and_is_asked_about_once_for_each_report() {
    let rig = Rig::allowing(&[]);
    let sentence = "A connection to no.invalid:443 was refused: the user said no.";
    for spelling in ["no.invalid", "NO.invalid."] {
        let answer = rig.connect(spelling, 443);
        assert!(answer.starts_with("HTTP/1.1 403 ") && answer.contains(sentence), "{answer}");
    }
    assert_eq!(rig.asked(), ["no.invalid"]);
    assert_eq!(rig.gateway.take_refusals(), [sentence]);
    assert_eq!(rig.gateway.take_refusals(), [""; 0]);
    rig.connect("no.invalid", 443);
    assert_eq!(rig.asked().len(), 2);
}

#[test]
fn connections_at_once_ask_once_and_the_answer_lasts() {
    let (rig, port) = (Rig::allowing(&["a.test", "127.0.0.1"]), serve(echo));
    let together = Barrier::new(16);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                together.wait();
                assert_eq!(rig.connect("a.test", port), format!("{ESTABLISHED}ping"));
            });
        }
    });
    rig.gateway.take_refusals();
    assert!(rig.connect("a.test", port).ends_with("ping"));
    assert_eq!(rig.asked(), ["a.test", "127.0.0.1"]);
}

#[test]
fn an_allowed_name_does_not_open_a_private_address() {
    let (rig, port) = (Rig::allowing(&["a.test"]), serve(echo));
    assert!(rig.connect("a.test", port).starts_with("HTTP/1.1 403 "));
    let refused = format!("127.0.0.1:{port}, the address of a.test, was refused");
    assert!(rig.gateway.take_refusals()[0].contains(&refused));
}

#[test]
fn a_policy_that_panics_refuses() {
    let rig = Rig::new(outside(), |_| panic!("broken"));
    assert!(rig.connect("a.test", serve(echo)).contains("was refused: the policy failed."));
}

#[test]
fn a_scan_stops_being_asked_about_and_is_reported_briefly() {
    let rig = Rig::allowing(&[]);
    for number in 0..300 {
        assert!(rig.connect(&format!("h{number}.invalid"), 1).starts_with("HTTP/1.1 403 "));
    }
    assert_eq!(rig.asked().len(), 256);
    assert_eq!(rig.gateway.take_refusals()[10..], ["Connections to 246 more hosts were refused."]);
}

#[test]
fn the_hosts_loopback_is_asked_about_in_one_spelling() {
    let (rig, port) = (Rig::allowing(&[]), serve(echo));
    for host in ["localhost", "127.0.0.1", "0x7f.1", "0.0.0.0", "[::ffff:7f00:1]", "a.localhost"] {
        assert!(rig.connect(host, port).starts_with("HTTP/1.1 403 "), "{host}");
    }
    assert_eq!(rig.asked(), ["127.0.0.1"]);
    assert!(Rig::allowing(&["127.0.0.1"]).connect("localhost", port).ends_with("ping"));
}

#[test]
fn only_a_loopback_of_the_sandboxs_own_needs_no_question() {
    for shares_loopback in [false, true] {
        let rig = Rig::new(Outside { shares_loopback, ..outside() }, |_| false);
        rig.servers_are_inside.store(true, std::sync::atomic::Ordering::SeqCst);
        assert_eq!(rig.connect("localhost", serve(echo)).ends_with("ping"), !shares_loopback);
        assert_eq!(rig.asked().len(), usize::from(shares_loopback));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_port_that_nobody_listens_on_gets_neither_a_question_nor_an_answer() {
    let held = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    held.set_reuse_address(true).unwrap();
    held.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let rig = Rig::allowing(&[]);
    for port in [held.local_addr().unwrap().as_socket().unwrap(), rig.gateway.address()] {
        assert_eq!(rig.connect("127.0.0.1", port.port()), "");
    }
    assert_eq!(rig.asked(), [""; 0]);
}
