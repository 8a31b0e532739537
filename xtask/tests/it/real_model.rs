//! Tasks that need tools, given to a real model on a real llama.cpp server.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{checkout, command, succeed, xtask};

/// The first start downloads the server and the model.
const START_LIMIT: Duration = Duration::from_secs(15 * 60);

struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start(log: &Path) -> Self {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = free.local_addr().unwrap().port();
        drop(free);
        let mut serve = command(checkout().join("xtask/real-model/serve"));
        let output = File::create(log).unwrap();
        serve.arg(port.to_string()).stdout(output.try_clone().unwrap()).stderr(output);
        let mut server = Self { process: serve.spawn().unwrap(), port };
        let deadline = Instant::now() + START_LIMIT;
        while !server.is_healthy().unwrap_or(false) {
            let may_yet = server.process.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(may_yet, "the server did not start:\n{}", fs::read_to_string(log).unwrap());
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }

    fn is_healthy(&self) -> std::io::Result<bool> {
        let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?;
        connection.set_read_timeout(Some(Duration::from_secs(10)))?;
        connection.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        let mut status = [0; 12];
        connection.read_exact(&mut status)?;
        Ok(status.ends_with(b" 200"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `serve` becomes the server, so this is its process.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "installs and starts llama.cpp: run `cargo xtask test --real`"]
fn a_real_model_uses_tools_on_every_wire() {
    let (home, workspace) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let server = Server::start(&home.path().join("server.log"));
    let ask = |provider: &str, task: &str| {
        let mut run = xtask(checkout());
        run.env("HARNESS_HOME", home.path()).env("HARNESS_LLM_API_KEY", "none");
        run.args(["run", "--json", "--workspace"]).arg(workspace.path());
        run.args(["--provider", provider, "--model", "granite-4.0-350m", "--max-steps", "6"]);
        run.args(["--base-url", &format!("http://127.0.0.1:{}/v1", server.port)]);
        let said = succeed(run.args(["--approval", "allow", task]));
        // Shown if the test fails.
        println!("{}", said.stdout);
        let events = said.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        events.collect::<Vec<Value>>()
    };
    let file = |name: &str| workspace.path().join(name);

    for (provider, word) in
        [("openai", "walrus"), ("anthropic", "walnut"), ("openai-responses", "lantern")]
    {
        fs::write(file("notes.txt"), format!("The secret word is {word}.\n")).unwrap();
        // Given a bare name, a model this small reads the workspace's folder instead.
        let events = ask(provider, "Read the file ./notes.txt and tell me the secret word.");
        assert!(events.last().unwrap()["answer"].as_str().unwrap().contains(word), "{provider}");
    }

    ask("openai", r#"Create the file ./out.txt with the content "marble"."#);
    assert!(fs::read_to_string(file("out.txt")).unwrap().contains("marble"));

    let events = ask("openai", "Run the command `echo tulip` with bash.");
    let mut results = events.iter().filter(|event| event["type"] == "tool/result");
    assert!(results.any(|result| result.to_string().contains(r#":"tulip"#)));
}
