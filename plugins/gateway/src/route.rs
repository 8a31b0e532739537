//! Decides where a request leads, and connects there.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use harness_address::{Host, is_public};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use crate::connections::Connections;
use crate::verdicts::Verdicts;
use crate::{Family, Outside};

pub(crate) const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// Of a name that has many. Each may cost a timeout, and a private one a question.
const MAX_ADDRESSES: usize = 4;

pub(crate) struct Router {
    pub inside: Box<dyn Fn(Family) -> io::Result<Socket> + Send + Sync>,
    pub outside: Outside,
    /// The gateway's own, inside.
    pub address: SocketAddr,
    pub verdicts: Verdicts,
    pub connections: Arc<Connections>,
    /// Ports of the sandbox, and where the user reaches them.
    pub opened: Mutex<HashMap<u16, SocketAddr>>,
}

/// What a client wants to reach.
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
    /// It wants a stream of bytes, and not the answer to one plain HTTP request.
    pub is_tunnel: bool,
}

pub(crate) struct Link {
    pub socket: Arc<Socket>,
    /// Set if the peer is an HTTP proxy and not the target: the header lines that it needs.
    pub proxy_headers: Option<String>,
}

pub(crate) enum Failure {
    /// By the policy.
    Refused(String),
    Unreachable(String),
    /// Nothing listens on that port of either loopback.
    Vacant,
}

impl Router {
    pub fn connect(&self, target: &Target) -> Result<Link, Failure> {
        let Target { host, port, .. } = target;
        let direct = |socket| Link { socket, proxy_headers: None };
        if host.is_loopback() {
            return self.connect_loopback(host, *port).map(direct);
        }
        self.check(host, *port, None)?;
        let Some(proxy) = self.outside.upstream.proxy_for(target) else {
            return self.connect_directly(host, *port).map(direct);
        };
        let through = || {
            let proxy = proxy?;
            proxy.open(self.connect_outside(&self.addresses(&proxy.host)?, proxy.port)?, target)
        };
        through().map_err(|cause| unreachable(host, *port, " through the user's proxy", &cause))
    }

    pub fn connect_inside(&self, ips: &[IpAddr], port: u16) -> io::Result<Arc<Socket>> {
        first_success(ips, |ip| {
            let socket = (self.inside)(if ip.is_ipv4() { Family::V4 } else { Family::V6 })?;
            self.connections.connect(socket, (ip, port).into())
        })
    }

    fn connect_outside(&self, ips: &[IpAddr], port: u16) -> io::Result<Arc<Socket>> {
        first_success(ips, |ip| self.connections.connect(socket_for(ip)?, (ip, port).into()))
    }

    fn connect_loopback(&self, host: &Host, port: u16) -> Result<Arc<Socket>, Failure> {
        // All the usual spellings are one host, so that one rule covers them.
        let (asked, ips) = match host {
            Host::Ip(ip) if *ip == LOOPBACKS[1] => (LOOPBACKS[0], &[*ip][..]),
            Host::Ip(ip) if !ip.is_unspecified() => (*ip, &[*ip][..]),
            _ => (LOOPBACKS[0], &LOOPBACKS[..]),
        };
        if port == self.address.port() {
            return Err(Failure::Vacant);
        }
        if !self.outside.shares_loopback
            && let Ok(socket) = self.connect_inside(ips, port)
        {
            return Ok(socket);
        }
        // A script that waits for its server to start must not raise a question.
        let leads_back = self.opened.lock().values().any(|opened| opened.port() == port);
        if leads_back || ips.iter().all(|ip| is_vacant(*ip, port)) {
            return Err(Failure::Vacant);
        }
        self.check(&asked.into(), port, None)?;
        self.connect_outside(ips, port).map_err(|_| Failure::Vacant)
    }

    fn connect_directly(&self, host: &Host, port: u16) -> Result<Arc<Socket>, Failure> {
        let failed = |cause: io::Error| unreachable(host, port, "", &cause);
        let mut ips = self.addresses(host).map_err(failed)?;
        if ips.iter().any(|ip| is_public(*ip)) {
            ips.retain(|ip| is_public(*ip));
        }
        let mut cause = io::ErrorKind::AddrNotAvailable.into();
        for ip in ips.into_iter().take(MAX_ADDRESSES) {
            if !is_public(ip) {
                self.check(&ip.into(), port, Some(host))?;
            }
            match self.connect_outside(&[ip], port) {
                Ok(socket) => return Ok(socket),
                Err(error) => cause = error,
            }
        }
        Err(failed(cause))
    }

    fn check(&self, host: &Host, port: u16, name: Option<&Host>) -> Result<(), Failure> {
        let open = || if self.connections.is_closed() { Err(Failure::Vacant) } else { Ok(()) };
        open()?;
        self.verdicts.check(host, port, name).map_err(Failure::Refused)?;
        open()
    }

    /// The two families take turns, IPv4 first, as a broken IPv6 route is the common fault.
    fn addresses(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let found = match host {
            Host::Ip(ip) => vec![*ip],
            Host::Name(name) => (self.outside.resolve)(name)
                .map_err(|_| io::Error::other("the name was not found"))?,
        };
        let reached = |ip: &IpAddr| match ip.to_canonical() {
            ip if ip.is_unspecified() => LOOPBACKS[usize::from(ip.is_ipv6())],
            ip => ip,
        };
        let (v4, v6): (Vec<_>, Vec<_>) = found.iter().map(reached).partition(IpAddr::is_ipv4);
        let turns = (0..found.len()).flat_map(|turn| [v4.get(turn), v6.get(turn)]);
        Ok(turns.flatten().copied().collect())
    }
}

fn first_success(
    ips: &[IpAddr],
    connect: impl Fn(IpAddr) -> io::Result<Arc<Socket>>,
) -> io::Result<Arc<Socket>> {
    let none = Err(io::ErrorKind::AddrNotAvailable.into());
    ips.iter().take(MAX_ADDRESSES).fold(none, |so_far, ip| so_far.or_else(|_| connect(*ip)))
}

fn socket_for(ip: IpAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address((ip, 0).into()), Type::STREAM, None)
}

/// Whether surely nothing listens there on the host. Binding tells without touching a server.
fn is_vacant(ip: IpAddr, port: u16) -> bool {
    let Ok(socket) = socket_for(ip) else { return true };
    // On Linux, only a listener then stands in the way, and this stands in nobody's.
    let _ = socket.set_reuse_address(cfg!(target_os = "linux"));
    let bound = socket.bind(&SocketAddr::new(ip, port).into());
    bound.err().is_none_or(|error| error.kind() == io::ErrorKind::AddrNotAvailable)
}

fn unreachable(host: &Host, port: u16, way: &str, cause: &io::Error) -> Failure {
    Failure::Unreachable(format!("Cannot reach {host}:{port}{way}: {cause}."))
}
