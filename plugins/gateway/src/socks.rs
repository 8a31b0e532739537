//! SOCKS5's CONNECT (RFC 1928), as a server and as a client.

use std::io::{self, Read};
use std::net::IpAddr;

use harness_address::Host;
use socket2::Socket;

use crate::connections::{Reader, reader, send, tunnel};
use crate::head::invalid;
use crate::route::{Failure, Router, Target};

pub(crate) const VERSION: u8 = 5;
const CONNECT: u8 = 1;

const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const HOST_UNREACHABLE: u8 = 4;
const CONNECTION_REFUSED: u8 = 5;
const NOT_SUPPORTED: u8 = 7;

pub(crate) fn serve(router: &Router, mut from_client: Reader<'_>) -> io::Result<()> {
    let client = *from_client.get_ref();
    let reply = |code| send(client, &[VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]);
    let [_version] = bytes(&mut from_client)?;
    if !counted(&mut from_client)?.contains(&NO_LOGIN) {
        return send(client, &[VERSION, NO_METHOD]);
    }
    send(client, &[VERSION, NO_LOGIN])?;
    let (CONNECT, Some(host), port) = message(&mut from_client)? else {
        return reply(NOT_SUPPORTED);
    };
    client.set_read_timeout(None)?;
    match router.connect(&Target { host, port, is_tunnel: true }) {
        Ok(link) => reply(SUCCEEDED).and_then(|()| tunnel(from_client, reader(&link.socket))),
        Err(Failure::Refused(_)) => reply(NOT_ALLOWED),
        Err(Failure::Unreachable(_)) => reply(HOST_UNREACHABLE),
        Err(Failure::Vacant) => reply(CONNECTION_REFUSED),
    }
}

/// Has `proxy` connect to `target`.
pub(crate) fn request(
    mut proxy: &Socket,
    login: Option<(&str, &str)>,
    target: &Target,
) -> io::Result<()> {
    let with_length = |text: &str| -> io::Result<Vec<u8>> {
        Ok([&[u8::try_from(text.len()).map_err(invalid)?], text.as_bytes()].concat())
    };
    send(proxy, &[VERSION, 2, NO_LOGIN, if login.is_some() { PASSWORD } else { NO_LOGIN }])?;
    let is_accepted = match (bytes(&mut proxy)?, login) {
        ([VERSION, PASSWORD], Some((user, password))) => {
            send(proxy, &[vec![1], with_length(user)?, with_length(password)?].concat())?;
            matches!(bytes(&mut proxy)?, [_, SUCCEEDED])
        }
        (chosen, _) => chosen == [VERSION, NO_LOGIN],
    };
    if !is_accepted {
        return Err(invalid("it did not accept the login"));
    }
    let (kind, address) = match &target.host {
        Host::Name(name) => (NAME, with_length(name)?),
        Host::Ip(IpAddr::V4(ip)) => (IPV4, ip.octets().into()),
        Host::Ip(IpAddr::V6(ip)) => (IPV6, ip.octets().into()),
    };
    send(
        proxy,
        &[&[VERSION, CONNECT, 0, kind], &address[..], &target.port.to_be_bytes()].concat(),
    )?;
    match message(&mut proxy)? {
        (SUCCEEDED, ..) => Ok(()),
        (code, ..) => Err(invalid(format!("it answered with SOCKS error {code}"))),
    }
}

/// A request or a reply: its command or status, host and port.
fn message(from: &mut impl Read) -> io::Result<(u8, Option<Host>, u16)> {
    let [_version, code, _reserved, kind] = bytes(from)?;
    let host = match kind {
        IPV4 => Some(IpAddr::from(bytes::<4>(from)?).into()),
        IPV6 => Some(IpAddr::from(bytes::<16>(from)?).into()),
        NAME => Host::parse(&String::from_utf8_lossy(&counted(from)?)),
        _ => return Err(invalid("the kind of address is unknown")),
    };
    Ok((code, host, u16::from_be_bytes(bytes(from)?)))
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn counted(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let [length] = bytes(from)?;
    let mut bytes = vec![0; length.into()];
    from.read_exact(&mut bytes).map(|()| bytes)
}
