//! A language server for a toy language, which this test program becomes when it is told to.
//!
//! `def NAME` defines a name, and `use NAME` is an error unless some file does. Like a real server,
//! it reads a file that is not open only at its start and when it is told of a change. The words
//! `slow`, `crash`, `ailing` and `flood` in a file make it misbehave.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Project, wait_until};

const ENTRY: &str = "lsp::navigation_is_right_whatever_the_encoding_and_the_path";
/// While this is in the workspace, the server does not start, nor get past the word `slow`.
pub const BRAKE: &str = "brake";

/// `more` goes on in the plugin's config. Edits wait long, so that a busy machine makes none late.
pub fn project(mode: &str, more: &str) -> Project {
    let project = Project::new();
    let program = env::current_exe().unwrap();
    // The last argument matches no test, and marks the process.
    let command = format!("{} --exact {ENTRY} {}", program.display(), project.root.display());
    project.configure(format!(
        "[plugins.lsp.config]\nwait_ms = 60000\n\
         servers.toy.command = {command:?}\nservers.toy.extensions.toy = 'toy'\n\
         servers.toy.env = {{ TOY_MODE = {mode:?}, TOY_SCRATCH = '$SCRATCH' }}\n\
         servers.toy.settings.toy.says = 'undefined'\n{more}"
    ));
    project
}

/// How many of this project's servers there are.
pub fn running(project: &Project) -> usize {
    let mark = format!("\0{ENTRY}\0{}\0", project.root.display());
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let commands = processes.filter_map(|it| fs::read_to_string(it.path().join("cmdline")).ok());
    commands.filter(|command| command.ends_with(&mark)).count()
}

pub fn serve_if_asked() {
    let Ok(mode) = env::var("TOY_MODE") else { return };
    if mode == "litter" {
        let _ = fs::write("litter", "");
        if let Ok(scratch) = env::var("TOY_SCRATCH") {
            fs::create_dir_all(&scratch).unwrap();
            fs::write(scratch + "/kept", "scratch works").unwrap();
        }
    }
    let mut toy = Toy { pushes: mode == "push", ..Toy::default() };
    while let Some(message) = receive() {
        toy.handle(&message);
    }
    // A server that outstays its input must be ended too.
    loop {
        std::thread::park();
    }
}

#[derive(Default)]
struct Toy {
    pushes: bool,
    says: String,
    /// By path.
    files: BTreeMap<String, String>,
    open: BTreeMap<String, Value>,
}

/// A name after `def` or `use`.
struct Word<'a> {
    path: &'a str,
    is_definition: bool,
    name: &'a str,
    line: usize,
    column: usize,
}

impl Word<'_> {
    fn location(&self) -> Value {
        let at = json!({"line": self.line, "character": self.column});
        json!({"uri": uri(self.path), "range": {"start": at, "end": at}})
    }
}

impl Toy {
    fn handle(&mut self, message: &Value) {
        let (params, document) = (&message["params"], &message["params"]["textDocument"]);
        let path = path_of(&document["uri"]);
        match message["method"].as_str().unwrap_or_default() {
            "initialize" => {
                wait_for_the_brake();
                self.scan(Path::new(&path_of(&params["rootUri"])));
                // The client must answer these while its own request is open.
                assert!(ask("toy/unheard-of", json!({}))["error"].is_object());
                let settings =
                    ask("workspace/configuration", json!({"items": [{"section": "toy.says"}]}));
                self.says = settings["result"][0].as_str().unwrap().into();
                let watch = json!([{"id": "1", "method": "workspace/didChangeWatchedFiles"}]);
                ask("client/registerCapability", json!({"registrations": watch}));
                let capabilities = json!({"diagnosticProvider": (!self.pushes).then(|| json!({}))});
                send(json!({"id": message["id"], "result": {"capabilities": capabilities}}));
            }
            "textDocument/didOpen" | "textDocument/didChange" => {
                let text =
                    document["text"].as_str().or(params["contentChanges"][0]["text"].as_str());
                misbehave(text.unwrap());
                self.files.insert(path.clone(), text.unwrap().into());
                self.open.insert(path, document["version"].clone());
                self.publish();
            }
            "textDocument/didClose" => drop(self.open.remove(&path)),
            "workspace/didChangeWatchedFiles" => {
                for change in params["changes"].as_array().unwrap() {
                    self.load(path_of(&change["uri"]));
                }
                self.publish();
            }
            "exit" => std::process::exit(0),
            method if !message["id"].is_null() => {
                send(json!({"id": message["id"], "result": self.answer(method, &path, params)}));
            }
            _ => {}
        }
    }

    fn answer(&self, method: &str, path: &str, params: &Value) -> Value {
        let words = self.words();
        let at = |word: &&Word| {
            word.path == path && word.location()["range"]["start"] == params["position"]
        };
        let name = words.iter().find(at).map_or("", |word| word.name);
        let places = |is_wanted: &dyn Fn(&Word) -> bool| {
            Value::from_iter(words.iter().filter(|it| is_wanted(it)).map(Word::location))
        };
        let symbols = |is_wanted: &dyn Fn(&Word) -> bool| {
            let found = words.iter().filter(|it| it.is_definition && is_wanted(it));
            Value::from_iter(found.map(|it| json!({"name": it.name, "location": it.location()})))
        };
        match method {
            "textDocument/definition" => places(&|it| it.name == name && it.is_definition),
            "textDocument/references" => places(&|it| it.name == name),
            "textDocument/hover" => json!({"contents": {"value": format!("about {name}")}}),
            "textDocument/documentSymbol" => symbols(&|it| it.path == path),
            "workspace/symbol" => {
                symbols(&|it| it.name.contains(params["query"].as_str().unwrap()))
            }
            "textDocument/diagnostic" => json!({"kind": "full", "items": self.errors(path)}),
            _ => Value::Null,
        }
    }

    fn scan(&mut self, folder: &Path) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match path.is_dir() {
                true => self.scan(&path),
                false => self.load(path.to_str().unwrap().into()),
            }
        }
    }

    fn load(&mut self, path: String) {
        if !self.open.contains_key(&path) {
            let text = fs::read_to_string(&path).unwrap_or_default();
            self.files.insert(path, text.replace('\u{feff}', ""));
        }
    }

    fn words(&self) -> Vec<Word<'_>> {
        let mut words = Vec::new();
        for (path, text) in &self.files {
            for (line, row) in text.lines().enumerate() {
                for (at, verb) in row.match_indices("def ").chain(row.match_indices("use ")) {
                    let (before, after) = row.split_at(at + 4);
                    let (name, column) =
                        (after.split(' ').next().unwrap(), before.encode_utf16().count());
                    words.push(Word { path, is_definition: verb == "def ", name, line, column });
                }
            }
        }
        words
    }

    fn errors(&self, path: &str) -> Value {
        let words = self.words();
        let is_defined = |name| words.iter().any(|it| it.is_definition && it.name == name);
        let undefined = words.iter().filter(|it| it.path == path && !is_defined(it.name));
        Value::from_iter(undefined.map(|it| {
            let message = format!("{} {}", self.says, it.name);
            json!({"range": it.location()["range"], "code": "unresolved-name", "message": message})
        }))
    }

    fn publish(&self) {
        for (path, version) in self.open.iter().filter(|_| self.pushes) {
            let params =
                json!({"uri": uri(path), "version": version, "diagnostics": self.errors(path)});
            send(json!({"method": "textDocument/publishDiagnostics", "params": params}));
        }
    }
}

fn misbehave(text: &str) {
    if text.contains("slow") {
        wait_for_the_brake();
    } else if text.contains("crash") {
        std::io::stderr().write_all(b"error: it fell over\n").unwrap();
        std::process::exit(3);
    } else if text.contains("ailing") {
        let params = json!({"health": "warning", "quiescent": true, "message": "no library"});
        send(json!({"method": "experimental/serverStatus", "params": params}));
    } else if text.contains("flood") {
        write("Content-Length: 99999999999\r\n\r\n");
    }
}

fn wait_for_the_brake() {
    wait_until("the brake is gone", || !Path::new(BRAKE).exists());
}

/// With lower-case escapes, unlike the client's.
fn uri(path: &str) -> String {
    let escape = |byte: u8| match byte {
        b'/' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02x}"),
    };
    format!("file://{}", String::from_iter(path.bytes().map(escape)))
}

fn path_of(uri: &Value) -> String {
    let escaped = uri.as_str().unwrap_or("file://").strip_prefix("file://").unwrap();
    assert!(escaped.is_ascii() && !escaped.contains([' ', '#']));
    let mut pieces = escaped.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap());
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

fn ask(method: &str, params: Value) -> Value {
    send(json!({"id": method, "method": method, "params": params}));
    receive().filter(|reply| reply["id"] == method).unwrap()
}

fn send(message: Value) {
    let body = message.to_string();
    write(&format!("Content-Length: {}\r\n\r\n{body}", body.len()));
}

/// The test runner has printed its banner there already, as wrappers of real servers do.
fn write(text: &str) {
    let mut stdout = std::io::stdout();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).unwrap();
}

fn receive() -> Option<Value> {
    let (mut stdin, mut head) = (std::io::stdin().lock(), String::new());
    while !head.ends_with("\r\n\r\n") {
        stdin.read_line(&mut head).ok().filter(|count| *count > 0)?;
    }
    let mut body = vec![0; head.trim().strip_prefix("Content-Length: ")?.parse().ok()?];
    stdin.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}
