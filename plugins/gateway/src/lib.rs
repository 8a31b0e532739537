//! A sandbox's only way to the network: a proxy that listens inside it, and asks a policy before
//! it connects outside. It runs on plain threads.

mod connections;
mod forward;
mod head;
mod proxy;
mod route;
mod socks;
mod upstream;
mod variables;
mod verdicts;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use socket2::{Domain, Socket, Type};

use crate::connections::{Connections, reader, tunnel};
use crate::route::{LOOPBACKS, Router};
pub use crate::upstream::Upstream;
use crate::verdicts::Verdicts;

/// The kind of address that a socket is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

/// The network beyond the sandbox. The default is this process's own.
pub struct Outside {
    /// The user's own proxies.
    pub upstream: Upstream,
    /// Looks a name up.
    pub resolve: fn(&str) -> io::Result<Vec<IpAddr>>,
    /// The sandbox has no loopback of its own, so every request for loopback is asked about.
    pub shares_loopback: bool,
}

impl Default for Outside {
    fn default() -> Self {
        Self {
            upstream: Upstream::from_variables(|name| std::env::var(name).ok()),
            resolve: |name| Ok((name, 0).to_socket_addrs()?.map(|found| found.ip()).collect()),
            shares_loopback: false,
        }
    }
}

/// A running proxy. Dropping it closes its listeners and every connection.
pub struct Gateway {
    router: Arc<Router>,
}

impl Gateway {
    /// Starts listening on the sandbox's loopback.
    ///
    /// `socket` makes an unconnected TCP socket, such as an `OwnedFd`, in the sandbox's network
    /// namespace. `ask` says whether a host and port may be reached, or why not; an IPv6 host has
    /// its brackets. It may block. Both are called from many threads.
    pub fn start<S: Into<Socket>>(
        socket: impl Fn(Family) -> io::Result<S> + Send + Sync + 'static,
        ask: impl Fn(&str, u16) -> Result<(), String> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        Self::start_with(socket, ask, Outside::default())
    }

    /// [`Gateway::start`], with another view of the network.
    pub fn start_with<S: Into<Socket>>(
        socket: impl Fn(Family) -> io::Result<S> + Send + Sync + 'static,
        ask: impl Fn(&str, u16) -> Result<(), String> + Send + Sync + 'static,
        outside: Outside,
    ) -> io::Result<Self> {
        let (listener, address) = listen(socket(Family::V4)?.into(), 0)?;
        let router = Arc::new(Router {
            inside: Box::new(move |family| socket(family).map(Into::into)),
            outside,
            address,
            verdicts: Verdicts::new(Box::new(ask)),
            connections: Arc::new(Connections::default()),
            opened: Default::default(),
        });
        let gateway = Self { router: router.clone() };
        gateway.router.connections.serve(listener, move |client| proxy::serve(&router, client))?;
        Ok(gateway)
    }

    /// Where it listens, inside the sandbox.
    pub fn address(&self) -> SocketAddr {
        self.router.address
    }

    /// The variables that point commands at it. They replace any of the same name.
    pub fn variables(&self) -> Vec<(String, String)> {
        variables::pointing_at(self.address())
    }

    /// What was refused since the last call, a sentence each. Those hosts may then be asked about
    /// again.
    pub fn take_refusals(&self) -> Vec<String> {
        self.router.verdicts.take_refusals()
    }

    /// Forwards a port of the host's loopback, the same one if it is free, to this port of the
    /// sandbox's, and answers with its address. Opening it again gives the same one.
    pub fn open_port(&self, port: u16) -> io::Result<SocketAddr> {
        if port == 0 || port == self.address().port() {
            let cause = format!("port {port} is not one that a command listens on");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        if self.router.outside.shares_loopback {
            return Ok((Ipv4Addr::LOCALHOST, port).into());
        }
        let mut opened = self.router.opened.lock();
        if let Some(address) = opened.get(&port) {
            return Ok(*address);
        }
        let on_host = |port| listen(Socket::new(Domain::IPV4, Type::STREAM, None)?, port);
        let (listener, address) = on_host(port).or_else(|_| on_host(0))?;
        let router = self.router.clone();
        self.router.connections.serve(listener, move |user| {
            tunnel(reader(user), reader(&*router.connect_inside(&LOOPBACKS, port)?))
        })?;
        opened.insert(port, address);
        Ok(address)
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.router.connections.close();
    }
}

fn listen(socket: Socket, port: u16) -> io::Result<(Socket, SocketAddr)> {
    socket.set_nonblocking(false)?;
    // Elsewhere this would let it shadow a server that listens on every address.
    socket.set_reuse_address(cfg!(target_os = "linux"))?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
    socket.listen(1024)?;
    let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::Unsupported)?;
    Ok((socket, address))
}
