//! Passes on one plain HTTP request. Nothing that follows it is passed on: that may be meant for
//! another host, and an upstream proxy would take it there unasked.

use std::io::{self, BufRead, Read};
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use harness_address::Host;
use socket2::Socket;

use crate::connections::{Reader, copy, reader, send, worker};
use crate::head::{self, Request, Response, invalid};
use crate::route::{Link, Target};

/// How long a client has to hang up. Closing on bytes that it still sends would reset the
/// connection, and lose it the answer.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
const MAX_CHUNK_LINE_BYTES: u64 = 1024;

pub(crate) struct Plain {
    request: Request,
    /// The host that was judged, and the port if the client wrote one.
    authority: String,
    path: String,
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    Sized(u64),
    Chunked,
}

impl Plain {
    pub fn new(request: Request) -> io::Result<(Target, Self)> {
        let url = request.target.split_once("://");
        let (_, rest) = url
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"))
            .ok_or_else(|| invalid("it takes an http:// URL, or CONNECT for anything else"))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (host, port) = Host::with_port(authority.rsplit('@').next().unwrap_or_default())
            .ok_or_else(|| invalid("its host is not valid"))?;
        let plain = Self {
            authority: port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}")),
            path: if path.starts_with('/') { path.into() } else { format!("/{path}") },
            body: Body::of(&request)?,
            request,
        };
        Ok((Target { host, port: port.unwrap_or(80), is_tunnel: false }, plain))
    }

    pub fn forward(self, mut from_client: Reader<'_>, link: &Link) -> io::Result<()> {
        let (client, server, body) = (*from_client.get_ref(), &*link.socket, self.body);
        // A proxy that passed a 101 on without switching would take what follows as requests.
        let may_switch =
            link.proxy_headers.is_none() && !self.request.headers.all("upgrade").is_empty();
        send(server, &self.head(link, may_switch))?;
        let has_switched = &AtomicBool::new(false);
        let (uploading, upload_ended) = mpsc::channel::<()>();
        let mut upload = move || {
            body.pass_on(&mut from_client, server)?;
            from_client.fill_buf()?;
            if has_switched.load(Ordering::SeqCst) {
                copy(&mut from_client, server)
            } else {
                io::copy(&mut from_client, &mut io::sink())
            }
        };
        thread::scope(|scope| {
            worker().spawn_scoped(scope, move || {
                let _ = (upload(), server.shutdown(Shutdown::Write));
                drop(uploading);
            })?;
            let answered = answer(reader(server), client, may_switch.then_some(has_switched));
            let _ = client.shutdown(Shutdown::Write);
            let _ = upload_ended.recv_timeout(LINGER);
            let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
            answered
        })
    }

    fn head(self, link: &Link, may_switch: bool) -> Vec<u8> {
        let Self { request: Request { method, version, mut headers, .. }, authority, path, .. } =
            self;
        let origin = link.proxy_headers.as_ref().map(|_| format!("http://{authority}"));
        let (origin, extra) = (origin.unwrap_or_default(), link.proxy_headers.as_deref());
        // A server with many sites picks one by this header, so it must name the one allowed.
        // On loopback, a test may well set its own.
        let keeps_host = Host::with_port(&authority).is_some_and(|(host, _)| host.is_loopback())
            && !headers.all("host").is_empty();
        let mut start = format!("{method} {origin}{path} HTTP/1.{version}\r\n");
        if !keeps_host {
            headers.remove("host");
            start += &format!("Host: {authority}\r\n");
        }
        start += extra.unwrap_or_default();
        headers.passed_on(start, Some(if may_switch { "Upgrade" } else { "close" }))
    }
}

fn answer(
    mut from_server: Reader<'_>,
    client: &Socket,
    has_switched: Option<&AtomicBool>,
) -> io::Result<()> {
    loop {
        let Response { status, first_line, headers } = Response::read(&mut from_server)?;
        let connection = match (status, has_switched) {
            (101, Some(has_switched)) => {
                has_switched.store(true, Ordering::SeqCst);
                Some("Upgrade")
            }
            (100..200, _) => None,
            _ => Some("close"),
        };
        send(client, &headers.passed_on(first_line, connection))?;
        if connection.is_some() {
            return copy(&mut from_server, client).map(drop);
        }
    }
}

impl Body {
    /// Refuses whatever the next hop might measure differently.
    fn of(request: &Request) -> io::Result<Self> {
        let headers = &request.headers;
        match (&headers.all("content-length")[..], &headers.all("transfer-encoding")[..]) {
            ([], []) => Some(Self::Sized(0)),
            ([length], []) if length.iter().all(u8::is_ascii_digit) => {
                String::from_utf8_lossy(length).parse().ok().map(Self::Sized)
            }
            ([], [coding]) if request.version == 1 && coding.eq_ignore_ascii_case(b"chunked") => {
                Some(Self::Chunked)
            }
            _ => None,
        }
        .ok_or_else(|| invalid("the length of its body is unclear"))
    }

    fn pass_on(self, from: &mut Reader<'_>, to: &Socket) -> io::Result<()> {
        if let Self::Sized(length) = self {
            let is_whole = copy(&mut from.take(length), to)? == length;
            return if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
        }
        loop {
            let mut line = Vec::new();
            from.take(MAX_CHUNK_LINE_BYTES).read_until(b'\n', &mut line)?;
            let Ok(httparse::Status::Complete((_, length))) = httparse::parse_chunk_size(&line)
            else {
                return Err(invalid("a chunk has no size"));
            };
            if length == 0 {
                let _trailers = head::read(from)?;
                return send(to, b"0\r\n\r\n");
            }
            send(to, format!("{length:x}\r\n").as_bytes())?;
            Self::Sized(length).pass_on(from, to)?;
            from.read_exact(&mut [0; 2])?;
            send(to, b"\r\n")?;
        }
    }
}
