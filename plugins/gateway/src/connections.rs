//! Sockets and their threads: how many there are, and how they end.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use socket2::Socket;

/// Each takes two threads and two descriptors. More wait in the listener's queue.
const MAX_CONNECTIONS: usize = 256;
const BUFFER_BYTES: usize = 32 * 1024;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Gives a process that is out of descriptors time to close some.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// One side of a connection, with what has been read ahead.
pub(crate) type Reader<'a> = BufReader<&'a Socket>;

#[derive(Default)]
pub(crate) struct Connections {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    is_closed: bool,
    served: usize,
    sockets: Vec<Weak<Socket>>,
    listeners: Vec<Arc<Socket>>,
}

/// The right to serve one connection.
struct Slot(Arc<Connections>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.state.lock().served -= 1;
        self.0.changed.notify_all();
    }
}

impl Connections {
    /// Hands each client of `listener` to `handle`, on a thread of its own.
    pub fn serve(
        self: &Arc<Self>,
        listener: Socket,
        handle: impl Fn(&Socket) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<()> {
        let (this, handle, listener) = (self.clone(), Arc::new(handle), Arc::new(listener));
        self.state.lock().listeners.push(listener.clone());
        let accept = move || {
            while !this.is_closed() {
                let Ok((client, _)) = listener.accept() else {
                    thread::sleep(ACCEPT_PAUSE);
                    continue;
                };
                let (Ok(client), Some(slot)) = (this.track(client), this.slot()) else { continue };
                let handle = handle.clone();
                // With no thread to be had, the client is dropped.
                let _ = worker().spawn(move || {
                    let _slot = slot;
                    handle(&client)
                });
            }
        };
        worker().spawn(accept).map(drop)
    }

    /// Connects `socket`, which then ends with the rest.
    pub fn connect(&self, socket: Socket, to: SocketAddr) -> io::Result<Arc<Socket>> {
        let socket = self.track(socket)?;
        socket.connect_timeout(&to.into(), CONNECT_TIMEOUT)?;
        // A shutdown does nothing to a socket that has not begun to connect.
        if self.is_closed() { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(socket) }
    }

    /// Wakes every thread that waits on a socket. It does not wait for one that asks the policy.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        for socket in state.sockets.drain(..).filter_map(|socket| socket.upgrade()) {
            let _ = socket.shutdown(Shutdown::Both);
        }
        for listener in state.listeners.drain(..) {
            let _ = listener.shutdown(Shutdown::Both);
            // Only on Linux does that wake `accept`.
            if !cfg!(target_os = "linux")
                && let Some(address) = listener.local_addr().ok().and_then(|own| own.as_socket())
            {
                let _ = TcpStream::connect(address);
            }
        }
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    fn track(&self, socket: Socket) -> io::Result<Arc<Socket>> {
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        let (socket, mut state) = (Arc::new(socket), self.state.lock());
        if state.is_closed {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::downgrade(&socket));
        Ok(socket)
    }

    fn slot(self: &Arc<Self>) -> Option<Slot> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.served >= MAX_CONNECTIONS && !state.is_closed);
        if state.is_closed {
            return None;
        }
        state.served += 1;
        Some(Slot(self.clone()))
    }
}

pub(crate) fn worker() -> thread::Builder {
    thread::Builder::new().name("gateway".into())
}

pub(crate) fn reader(socket: &Socket) -> Reader<'_> {
    BufReader::with_capacity(BUFFER_BYTES, socket)
}

pub(crate) fn send(mut to: &Socket, bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes)
}

/// Copies all that `from` gives, and says how much that was.
pub(crate) fn copy(from: &mut impl BufRead, to: &Socket) -> io::Result<u64> {
    let mut total = 0;
    loop {
        let length = match from.fill_buf() {
            Ok([]) => return Ok(total),
            Ok(bytes) => send(to, bytes).map(|()| bytes.len())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            Err(error) => return Err(error),
        };
        from.consume(length);
        total += length as u64;
    }
}

/// Copies both ways until both have ended. Either side may finish sending first.
pub(crate) fn tunnel(one: Reader<'_>, other: Reader<'_>) -> io::Result<()> {
    let (to_one, to_other) = (*one.get_ref(), *other.get_ref());
    let pump = |mut from: Reader<'_>, to: &Socket| {
        if copy(&mut from, to).and_then(|_| to.shutdown(Shutdown::Write)).is_err() {
            let _ = (to.shutdown(Shutdown::Both), from.get_ref().shutdown(Shutdown::Both));
        }
    };
    thread::scope(|scope| {
        worker().spawn_scoped(scope, || pump(one, to_other))?;
        pump(other, to_one);
        Ok(())
    })
}
