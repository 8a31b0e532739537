//! Serves one client of the proxy.

use std::io::{self, BufRead, Read};
use std::net::Shutdown;
use std::time::Duration;

use harness_address::Host;
use socket2::Socket;

use crate::connections::{Reader, reader, send, tunnel};
use crate::forward::{LINGER, Plain};
use crate::head::{Request, invalid};
use crate::route::{Failure, Router, Target};
use crate::socks;

/// How long a client may stay silent before it has said what it wants.
pub(crate) const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DISCARDED_BYTES: u64 = 16 << 20;

pub(crate) fn serve(router: &Router, client: &Socket) -> io::Result<()> {
    client.set_read_timeout(Some(GREETING_TIMEOUT))?;
    let mut from_client = reader(client);
    if from_client.fill_buf()?.first() == Some(&socks::VERSION) {
        return socks::serve(router, from_client);
    }
    let (target, plain) = match Request::read(&mut from_client).and_then(understand) {
        Ok(understood) => understood,
        Err(cause) => {
            let text = format!("The sandbox's proxy cannot read the request: {cause}.");
            return decline(from_client, "400 Bad Request", &text);
        }
    };
    client.set_read_timeout(None)?;
    match (router.connect(&target), plain) {
        (Ok(link), Some(plain)) => plain.forward(from_client, &link),
        (Ok(link), None) => {
            send(client, b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            tunnel(from_client, reader(&link.socket))
        }
        (Err(Failure::Refused(text)), _) => {
            decline(from_client, "403 Blocked by the sandbox", &text)
        }
        (Err(Failure::Unreachable(text)), _) => decline(from_client, "502 Bad Gateway", &text),
        // Any answer would pass for the server's, and end a loop that waits for it to start.
        (Err(Failure::Vacant), _) => Ok(()),
    }
}

fn understand(request: Request) -> io::Result<(Target, Option<Plain>)> {
    if request.method != "CONNECT" {
        return Plain::new(request).map(|(target, plain)| (target, Some(plain)));
    }
    match Host::with_port(&request.target) {
        Some((host, Some(port))) => Ok((Target { host, port, is_tunnel: true }, None)),
        _ => Err(invalid("CONNECT takes a host and a port")),
    }
}

fn decline(from_client: Reader<'_>, status: &str, text: &str) -> io::Result<()> {
    let (client, length) = (*from_client.get_ref(), text.len() + 1);
    let answer = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
         Content-Length: {length}\r\nConnection: close\r\n\r\n{text}\n"
    );
    send(client, answer.as_bytes())?;
    client.shutdown(Shutdown::Write)?;
    client.set_read_timeout(Some(LINGER))?;
    io::copy(&mut from_client.take(MAX_DISCARDED_BYTES), &mut io::sink()).map(drop)
}
