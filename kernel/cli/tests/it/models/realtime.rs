//! `harness realtime`, against a WebSocket server that holds events to the documented shapes.

use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_sound::Sound;
use harness_testkit::{ModelServer, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};
use tungstenite::handshake::server::{Request, Response};
use tungstenite::{Message, WebSocket};

use super::{KEY, served};
use crate::support::{CommandExt, Project, assert_has};

const FLAGS: [&str; 5] = ["realtime", "--in", "in.wav", "--out", "out.wav"];

/// One connection.
struct Peer {
    socket: WebSocket<TcpStream>,
    session: Value,
    /// Committed recordings are among them, with their length.
    items: Vec<Value>,
}

impl Peer {
    fn accept(listener: &TcpListener) -> Self {
        let check = |request: &Request, response: Response| {
            assert_eq!(request.uri(), "/v1/realtime?model=realtime-1");
            assert_eq!(request.headers()["authorization"], format!("Bearer {KEY}"));
            Ok(response)
        };
        let socket = tungstenite::accept_hdr(listener.accept().unwrap().0, check).unwrap();
        let mut peer = Self { socket, session: Value::Null, items: Vec::new() };
        peer.send(json!({ "type": "session.created" }));
        peer.socket.send(Message::Ping("there?".into())).unwrap();
        peer
    }

    fn send(&mut self, event: Value) {
        self.socket.send(Message::text(event.to_string())).unwrap();
    }

    /// Takes events up to a `response.create`.
    fn listen(&mut self) {
        let mut buffered = 0;
        loop {
            let Message::Text(text) = self.socket.read().unwrap() else { continue };
            let event: Value = serde_json::from_str(&text).unwrap();
            match event["type"].as_str().unwrap() {
                "session.update" => {
                    self.session = event["session"].clone();
                    let format = json!({ "type": "audio/pcm", "rate": 24000 });
                    assert_eq!(self.session["type"], "realtime");
                    assert_eq!(
                        self.session["audio"]["input"],
                        json!({ "format": format, "turn_detection": null })
                    );
                }
                "input_audio_buffer.append" => {
                    assert!(text.len() <= 15 << 20);
                    buffered +=
                        BASE64_STANDARD.decode(event["audio"].as_str().unwrap()).unwrap().len();
                }
                "input_audio_buffer.commit" => {
                    self.items.push(json!({ "heard": std::mem::take(&mut buffered) }))
                }
                "conversation.item.create" => {
                    let item = &event["item"];
                    let is_its_call = |it: &Value| {
                        it["type"] == "function_call" && it["call_id"] == item["call_id"]
                    };
                    assert!(
                        item["type"] != "function_call_output"
                            || self.items.iter().any(is_its_call)
                    );
                    self.items.push(item.clone());
                }
                "response.create" => return assert!(buffered == 0 && self.session.is_object()),
                other => panic!("{other} is no event"),
            }
        }
    }

    fn finish(&mut self, item: Value) {
        self.items.push(item.clone());
        let usage = json!({ "input_tokens": 50, "output_tokens": 7 });
        self.send(json!({ "type": "response.done", "response": { "status": "completed", "output": [item], "usage": usage } }));
    }

    fn call(&mut self, id: &str, name: &str, arguments: Value) {
        self.listen();
        let arguments = arguments.to_string();
        self.send(json!({ "type": "response.function_call_arguments.done", "call_id": id, "name": name, "arguments": arguments }));
        self.finish(
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments }),
        );
    }

    fn sound(&mut self, pcm: &[u8]) {
        self.send(
            json!({ "type": "response.output_audio.delta", "delta": BASE64_STANDARD.encode(pcm) }),
        );
    }

    fn speak(&mut self, words: &str) {
        self.listen();
        self.sound(&[1, 2, 3]);
        self.send(json!({ "type": "response.output_audio_transcript.delta", "delta": words }));
        self.sound(&[4]);
        self.finish(json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_audio", "transcript": words }] }));
    }
}

/// The recording has one second, at another rate than the API's.
fn start<T: Send + 'static>(
    serve: impl FnOnce(TcpListener) -> T + Send + 'static,
) -> (Project, JoinHandle<T>) {
    let (project, listener) = (Project::linked(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    project.configure(served("realtime", &url, "body.audio.output.voice = 'cedar'"));
    project.write("in.wav", Sound::from_pcm(&[9; 16_000], 8000).to_wav().unwrap());
    (project, thread::spawn(move || serve(listener)))
}

fn spoken(project: &Project) -> (u32, Vec<u8>) {
    let sound = Sound::from_wav(&project.read("out.wav")).unwrap();
    (sound.rate, sound.to_pcm())
}

#[test]
fn a_spoken_turn_runs_its_tools_through_the_pipeline_on_one_socket() {
    let (project, server) = start(|listener| {
        let mut peer = Peer::accept(&listener);
        peer.call("one", "read_file", json!({ "path": "notes.txt" }));
        peer.call("two", "read_file", json!({ "path": "private.txt" }));
        peer.speak("It is plum.");
        peer
    });
    project.write("notes.txt", "plum");
    project.write("private.txt", "quince");
    let ran = project
        .command()
        .args(FLAGS)
        .args(["--set", "policy-approval.deny=['read_file(private.txt)']"])
        .ran();
    assert_eq!(ran.expect(0).stdout, "It is plum.\n");
    assert_eq!(spoken(&project), (24_000, vec![1, 2, 3, 4]));

    let Peer { session, items, .. } = server.join().unwrap();
    assert_eq!(session["audio"]["output"]["voice"], "cedar");
    assert_has(&session["tools"].to_string(), &[r#""type":"function","name":"read_file""#]);
    assert_eq!((items.len(), &items[0]), (6, &json!({ "heard": 48_000 })));
    assert_has(items[2]["output"].as_str().unwrap(), &["plum"]);
    assert_has(items[4]["output"].as_str().unwrap(), &["read_file(private.txt)"]);
    let results = project.events().into_iter().filter(|event| event["type"] == "tool/result");
    assert_eq!(results.count(), 2);

    // The session goes on with a model that has no ears.
    let model = ModelServer::start([Reply::text("done")]);
    project.run(&model, &["--continue", "And?"]).expect(0);
    assert_has(
        &model.requests()[0].body.to_string(),
        &["recording in.wav is left out", "It is plum."],
    );
}

#[test]
fn a_lost_session_is_told_everything_again_and_its_speech_is_void() {
    let (project, server) = start(|listener| {
        let mut first = Peer::accept(&listener);
        first.call("one", "list_dir", json!({ "path": "." }));
        first.listen();
        first.sound(&[7, 7]);
        let had = std::mem::take(&mut first.items);
        drop(first);
        let mut second = Peer::accept(&listener);
        second.speak("Here.");
        assert_eq!(second.items[..3], had);
    });
    let mut command = project.command();
    command.env("HARNESS_LLM_RETRY_MAX_TRIES", "2").env("HARNESS_LLM_RETRY_FIRST_DELAY_MS", "1");
    command.args(FLAGS).ran().expect(0).says(&["session was lost"]);
    server.join().unwrap();
    assert_eq!(spoken(&project).1, [1, 2, 3, 4]);
}

#[test]
fn an_error_or_a_cancel_leaves_the_output_as_it_was() {
    let (asked, is_asked) = std::sync::mpsc::channel();
    let (project, server) = start(move |listener| {
        let mut peer = Peer::accept(&listener);
        peer.listen();
        peer.send(json!({ "type": "error", "error": { "type": "invalid_request_error", "message": "No such voice" } }));
        let mut next = Peer::accept(&listener);
        next.listen();
        next.sound(&[7, 7]);
        asked.send(()).unwrap();
        while next.socket.read().is_ok() {}
    });
    project.write("out.wav", "mine");
    project.run_alone(&FLAGS).expect(1).says(&["No such voice"]);
    let mut run = project.command().args(FLAGS).start();
    is_asked.recv().unwrap();
    run.signal(Signal::INT);
    run.wait().expect(130);
    server.join().unwrap();
    assert_eq!(
        (project.read("out.wav"), project.workspace.read_dir().unwrap().count()),
        (b"mine".into(), 2)
    );
}

#[test]
fn bad_input_is_refused_before_anything_is_sent() {
    let (project, server) = (Project::linked(), ModelServer::start([Reply::error(401, "Who?")]));
    project.run_alone(&FLAGS).expect(2).says(&["`llm.realtime`"]);
    project.configure(served("realtime", &server.base_url(), ""));
    project.run_alone(&FLAGS[..3]).expect(2).says(&["`--out`"]);
    project.write("in.wav", "words");
    project.run_alone(&FLAGS).expect(2).says(&["no WAV file", "in.wav"]);
    project.write("in.wav", Sound::from_pcm(&[0; 16_000], 8000).to_wav().unwrap());
    project
        .run_alone(&["realtime", "--in", "in.wav", "--out", "no/out.wav"])
        .expect(2)
        .says(&["no/out.wav"]);
    project.run_alone(&["realtime", "--in", "in.wav", "--out", "."]).expect(2).says(&["directory"]);
    assert!(server.requests().is_empty());
    project.run_alone(&FLAGS).expect(1).says(&["refused the key", "`llm.realtime.api_key`"]);
}
