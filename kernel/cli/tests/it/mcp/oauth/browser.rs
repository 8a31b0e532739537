//! Stands in for a browser, and for a person who agrees to everything.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStdout, Command};
use std::time::Duration;

use url::{Position, Url};

use crate::support::{CommandExt, Ran, Running};

/// A run of `mcp login`, once it has printed its URL or ended.
pub struct SigningIn {
    pub run: Running,
    pub url: Option<Url>,
    output: BufReader<ChildStdout>,
}

impl SigningIn {
    pub fn start(command: &mut Command) -> Self {
        let mut run = command.start();
        let mut output = BufReader::new(run.child().stdout.take().unwrap());
        let url = (&mut output).lines().find_map(|line| Url::parse(line.unwrap().trim()).ok());
        Self { run, url, output }
    }

    /// Opens the URL, and gives the one that the browser is sent back to.
    pub fn consent(&self) -> Url {
        let response = get(self.url.as_ref().expect("a URL to open"));
        let headers = response.lines().filter_map(|line| line.split_once(": "));
        let mut locations = headers.filter(|(name, _)| name.eq_ignore_ascii_case("location"));
        locations.next().expect(&response).1.parse().unwrap()
    }

    /// Takes the browser all the way, if there is a URL.
    pub fn agree(self) -> Ran {
        if self.url.is_some() {
            get(&self.consent());
        }
        self.wait()
    }

    /// `stdout` is what followed the URL.
    pub fn wait(mut self) -> Ran {
        let mut stdout = String::new();
        self.output.read_to_string(&mut stdout).unwrap();
        Ran { stdout, ..self.run.wait() }
    }
}

/// The response's head, and the page if it is the harness's.
pub fn get(url: &Url) -> String {
    assert!(matches!(url.host_str(), Some("localhost" | "127.0.0.1")), "{url} is not on loopback");
    let mut socket = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let (target, host) = (&url[Position::BeforePath..], url.authority());
    let request = format!("GET {target} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let (mut reader, mut response) = (BufReader::new(socket), String::new());
    while !response.ends_with("\r\n\r\n") && reader.read_line(&mut response).unwrap() > 0 {}
    if response.contains("connection: close") {
        reader.read_to_string(&mut response).unwrap();
    }
    response
}
