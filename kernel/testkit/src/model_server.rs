//! A scripted model on loopback, which speaks each [`Wire`] and is as strict as its providers.

mod history;
mod reply;
mod request;
pub(crate) mod rules;
pub(crate) mod strict;
pub(crate) mod wire;

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

pub use reply::Reply;
pub use request::Request;
pub use wire::Wire;

/// How long a wait lasts before the test fails. Generous, since the machine may be busy.
const DEADLINE: Duration = Duration::from_secs(60);

type Script = Box<dyn FnMut(&Request) -> Reply + Send>;

/// Answers requests from a script until it is dropped.
///
/// A request that a strict provider would refuse gets a 400 and does not reach the script: one
/// with an unanswered or unpaired tool call, a repeated call id, arguments that are not a string
/// of JSON, or an empty `tools` array. The path chooses the protocol, whose own rules hold too.
pub struct ModelServer {
    address: SocketAddr,
    shared: Arc<Shared>,
    listening: Option<JoinHandle<()>>,
}

struct Shared {
    script: Mutex<Script>,
    seen: Mutex<Seen>,
    changed: Condvar,
}

#[derive(Default)]
struct Seen {
    requests: Vec<Request>,
    /// By connection; `None` once it has ended.
    sockets: Vec<Option<TcpStream>>,
    stopped: bool,
}

impl ModelServer {
    /// Gives these replies in order. A request past the last gets a 500.
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies = Vec::from_iter(replies).into_iter();
        Self::with(move |_| {
            replies.next().unwrap_or_else(|| Reply::error(500, "the script has no reply left"))
        })
    }

    /// Asks `script` for each reply, one request at a time.
    pub fn with(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free loopback port");
        let address = listener.local_addr().expect("the listener's address");
        let shared = Arc::new(Shared {
            script: Mutex::new(Box::new(script)),
            seen: Mutex::default(),
            changed: Condvar::new(),
        });
        let accepting = shared.clone();
        let listening = thread::spawn(move || accepting.accept(&listener));
        Self { address, shared, listening: Some(listening) }
    }

    /// `http://127.0.0.1:PORT`. Every path is served.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `http://127.0.0.1:PORT/v1`.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    /// The requests so far, refused ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.seen.lock().requests.clone()
    }

    /// Blocks until `count` requests have arrived. Panics if they don't come.
    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        let arrived = self.wait_until(|seen| seen.requests.len() >= count);
        assert!(arrived, "waited for {count} requests, but {} came", self.requests().len());
    }

    /// Blocks until every connection has ended. Panics if one stays open.
    #[track_caller]
    pub fn wait_for_hang_up(&self) {
        let ended = self.wait_until(|seen| seen.sockets.iter().all(Option::is_none));
        assert!(ended, "the client kept a connection open");
    }

    fn wait_until(&self, met: impl Fn(&Seen) -> bool) -> bool {
        let mut seen = self.shared.seen.lock();
        self.shared.changed.wait_while_for(&mut seen, |seen| !met(seen), DEADLINE);
        met(&seen)
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        let mut seen = self.shared.seen.lock();
        seen.stopped = true;
        for socket in seen.sockets.iter().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        drop(seen);
        // Only a connection wakes a blocked `accept`.
        if let (Ok(_waker), Some(thread)) =
            (TcpStream::connect(self.address), self.listening.take())
        {
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn accept(self: &Arc<Self>, listener: &TcpListener) {
        for socket in listener.incoming().flatten() {
            let mut seen = self.seen.lock();
            if seen.stopped {
                return;
            }
            let (shared, connection) = (self.clone(), seen.sockets.len());
            seen.sockets.push(socket.try_clone().ok());
            thread::spawn(move || {
                // A client may hang up whenever it likes.
                let _ = shared.serve(&socket, connection);
                shared.seen.lock().sockets[connection] = None;
                shared.changed.notify_all();
            });
        }
    }

    fn serve(&self, socket: &TcpStream, connection: usize) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        while let Some(request) = Request::read(&mut reader, connection)? {
            self.seen.lock().requests.push(request.clone());
            self.changed.notify_all();
            if !self.answer(&request).send(&request, socket)? {
                break;
            }
        }
        Ok(())
    }

    fn answer(&self, request: &Request) -> Reply {
        if let Err(fault) = strict::check(request) {
            return Reply::error(400, &fault);
        }
        catch_unwind(AssertUnwindSafe(|| (self.script.lock())(request)))
            .unwrap_or_else(|_| Reply::error(500, "the script panicked"))
    }
}
