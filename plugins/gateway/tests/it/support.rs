//! A gateway on plain sockets, with a resolver and a policy that note what they are asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use harness_gateway::{Family, Gateway, Outside, Upstream};
use socket2::{Domain, Socket, Type};

pub const ESTABLISHED: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

pub struct Rig {
    pub gateway: Gateway,
    /// While set, this machine's loopback servers stand for the sandbox's; else for the host's.
    pub servers_are_inside: Arc<AtomicBool>,
    asked: Arc<Mutex<Vec<String>>>,
}

/// Only `*.test` is known, and is 127.0.0.1. Any other look-up fails the request.
pub fn outside() -> Outside {
    let resolve = |name: &str| {
        assert!(name.ends_with(".test"), "{name} was looked up");
        Ok(vec![IpAddr::from([127, 0, 0, 1])])
    };
    Outside { upstream: Upstream::default(), resolve, shares_loopback: false }
}

impl Rig {
    pub fn allowing(hosts: &'static [&'static str]) -> Self {
        Self::new(outside(), |host| hosts.contains(&host))
    }

    pub fn new(outside: Outside, allows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let (asked, inside) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(true)));
        let (log, works) = (asked.clone(), inside.clone());
        let socket = move |family| {
            if !works.load(Ordering::SeqCst) {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            let domain = if family == Family::V4 { Domain::IPV4 } else { Domain::IPV6 };
            Socket::new(domain, Type::STREAM, None)
        };
        let ask = move |host: &str, _| {
            log.lock().unwrap().push(host.to_owned());
            if allows(host) { Ok(()) } else { Err("the user said no".into()) }
        };
        let gateway = Gateway::start_with(socket, ask, outside).unwrap();
        inside.store(false, Ordering::SeqCst);
        Self { gateway, servers_are_inside: inside, asked }
    }

    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    /// All that the gateway answers.
    pub fn send(&self, request: impl AsRef<[u8]>) -> String {
        exchange(self.gateway.address(), request.as_ref())
    }

    /// Sends `ping` through a tunnel.
    pub fn connect(&self, host: &str, port: u16) -> String {
        self.send(format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\nping"))
    }
}

pub fn dial(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

pub fn exchange(address: SocketAddr, request: &[u8]) -> String {
    let (mut stream, mut answer) = (dial(address), Vec::new());
    stream.write_all(request).unwrap();
    let _ = (stream.shutdown(Shutdown::Write), stream.read_to_end(&mut answer));
    String::from_utf8_lossy(&answer).into()
}

pub fn read_head(from: &mut impl Read) -> String {
    let (mut from, mut head) = (BufReader::with_capacity(1, from), String::new());
    while !head.ends_with("\r\n\r\n") && from.read_line(&mut head).unwrap() > 0 {}
    head
}

pub fn serve_on(listener: TcpListener, handle: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let (port, handle) = (listener.local_addr().unwrap().port(), Arc::new(handle));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            thread::spawn(move || handle(stream));
        }
    });
    port
}

pub fn serve(handle: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    serve_on(TcpListener::bind("127.0.0.1:0").unwrap(), handle)
}

pub fn echo(stream: TcpStream) {
    let _ = io::copy(&mut &stream, &mut &stream);
}

/// A server that gives `answer` to a head, and reports all that it was sent.
pub fn recorder(answer: &'static str) -> (u16, mpsc::Receiver<String>) {
    let (report, reports) = mpsc::channel();
    let port = serve(move |mut stream| {
        let mut got = read_head(&mut stream);
        stream.write_all(answer.as_bytes()).unwrap();
        stream.read_to_string(&mut got).unwrap();
        let _ = report.send(got);
    });
    (port, reports)
}
