//! What a stop does to work that is under way.

use std::io::{Read, Write};

use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::json;

use super::{Served, plain};
use crate::support::wait_until;

#[test]
fn a_stop_lets_running_turns_end_and_cancels_those_that_outlast_it() {
    let (project, _) = plain("drain_s = 600");
    let (release, released) = std::sync::mpsc::channel::<()>();
    let model = ModelServer::with(move |_| {
        released.recv().map_or(Reply::hang(), |()| Reply::text("in time"))
    });
    let mut server = Served::start(&project, &model);
    let mut stream = server.stream(json!({ "text": "go" }));
    model.wait_for(1);
    server.running.signal(Signal::TERM);
    wait_until("it no longer listens", || std::net::TcpStream::connect(&server.address).is_err());
    release.send(()).unwrap();
    assert_eq!(stream.next_of("done")["text"], "in time");
    server.running.wait().expect(0);

    drop(release);
    project.configure("[plugins.server.config]\ndrain_s = 0");
    let mut server = Served::start(&project, &model);
    let mut stream = server.stream(json!({ "text": "go" }));
    model.wait_for(2);
    server.running.signal(Signal::TERM);
    assert_eq!(stream.next_of("done")["status"], "cancelled");
    server.running.wait().expect(0);
}

#[test]
fn an_upload_that_a_stop_cuts_off_holds_up_nothing_and_stores_nothing() {
    let (project, model) = plain("drain_s = 0");
    let mut server = Served::start(&project, &model);
    let mut socket = std::net::TcpStream::connect(&server.address).unwrap();
    let head = format!(
        "POST /api/knowledge/upload HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\n\
         content-type: multipart/form-data; boundary=cut\r\ncontent-length: 9999\r\n\
         expect: 100-continue\r\n\r\n",
        super::ADMIN
    );
    socket.write_all(head.as_bytes()).unwrap();
    let mut asked = [0; 12];
    socket.read_exact(&mut asked).unwrap();
    assert_eq!(&asked, b"HTTP/1.1 100");
    let part = |name| {
        format!(
            "--cut\r\ncontent-disposition: form-data; name=file; filename={name}\r\n\r\nText\r\n"
        )
    };
    socket.write_all((part("whole.md") + &part("half.md")).as_bytes()).unwrap();
    server.running.signal(Signal::TERM);
    server.running.wait().expect(0);
    assert_eq!(Served::start(&project, &model).get("/api/knowledge")["items"], json!([]));
}
