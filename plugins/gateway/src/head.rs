//! The heads of HTTP/1 messages.

use std::io::{self, BufRead, Read};

const MAX_HEAD_BYTES: u64 = 64 * 1024;
const MAX_HEADERS: usize = 256;
/// They speak of one connection, and are not passed on.
const HOP_BY_HOP: [&str; 4] =
    ["connection", "keep-alive", "proxy-connection", "proxy-authorization"];

pub(crate) struct Headers(Vec<(String, Vec<u8>)>);

pub(crate) struct Request {
    pub method: String,
    pub target: String,
    /// The minor version of HTTP/1.
    pub version: u8,
    pub headers: Headers,
}

pub(crate) struct Response {
    pub status: u16,
    /// With its line break.
    pub first_line: String,
    pub headers: Headers,
}

impl Request {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let (bytes, mut headers) = (read(from)?, [httparse::EMPTY_HEADER; MAX_HEADERS]);
        let mut head = httparse::Request::new(&mut headers);
        complete(head.parse(&bytes))?;
        Ok(Self {
            method: head.method.unwrap_or_default().into(),
            target: head.path.unwrap_or_default().into(),
            version: head.version.unwrap_or_default(),
            headers: Headers::new(head.headers),
        })
    }
}

impl Response {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let (bytes, mut headers) = (read(from)?, [httparse::EMPTY_HEADER; MAX_HEADERS]);
        let mut head = httparse::Response::new(&mut headers);
        let mut lenient = httparse::ParserConfig::default();
        complete(
            lenient.ignore_invalid_headers_in_responses(true).parse_response(&mut head, &bytes),
        )?;
        let (version, status) = (head.version.unwrap_or_default(), head.code.unwrap_or_default());
        let first_line =
            format!("HTTP/1.{version} {status} {}\r\n", head.reason.unwrap_or_default());
        Ok(Self { status, first_line, headers: Headers::new(head.headers) })
    }
}

impl Headers {
    fn new(parsed: &[httparse::Header<'_>]) -> Self {
        Self(parsed.iter().map(|header| (header.name.into(), header.value.into())).collect())
    }

    pub fn all(&self, name: &str) -> Vec<&[u8]> {
        let named = self.0.iter().filter(|(each, _)| each.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.trim_ascii()).collect()
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(each, _)| !each.eq_ignore_ascii_case(name));
    }

    /// A head for the next hop: `start`, these headers, and a `Connection` header.
    pub fn passed_on(mut self, start: String, connection: Option<&str>) -> Vec<u8> {
        HOP_BY_HOP.iter().for_each(|name| self.remove(name));
        self.0.extend(connection.map(|value| ("Connection".into(), value.into())));
        let mut head = start.into_bytes();
        for (name, value) in &self.0 {
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        head
    }
}

pub(crate) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Up to the first empty line, and not a byte more.
pub(crate) fn read(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut from, mut head) = (from.take(MAX_HEAD_BYTES), Vec::new());
    loop {
        let start = head.len();
        from.read_until(b'\n', &mut head)?;
        match &head[start..] {
            b"\r\n" | b"\n" => return Ok(head),
            b"" if from.limit() == 0 => return Err(invalid("its head is over 64 KiB")),
            b"" => return Err(io::ErrorKind::UnexpectedEof.into()),
            _ => {}
        }
    }
}

fn complete(parsed: httparse::Result<usize>) -> io::Result<()> {
    if parsed.map_err(invalid)?.is_complete() { Ok(()) } else { Err(invalid("it has no head")) }
}
