//! Keeping commands to the loopback interface where they can't have a network namespace.
//!
//! A filter hands each `socket` call for TCP to a thread of the warden, which answers with a socket
//! that is tied to `lo`. Undoing that takes a capability. Nothing is read from the caller's memory,
//! so there is nothing for it to change after a check.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;

use super::sys;

pub fn start(filter: &[u8]) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel();
    // A thread that exists before the filter is not subject to it.
    std::thread::Builder::new().spawn(move || receiver.recv().map(serve))?;
    sender.send(sys::install_listening_filter(filter)?).map_err(io::Error::other)?;
    sys::tcp_socket(sys::AF_INET, 0).map(drop)
}

fn serve(listener: OwnedFd) {
    loop {
        let call = match sys::next_call(listener.as_fd()) {
            Ok(call) => call,
            // The caller or this thread got a signal.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => return,
        };
        let [family, kind] = [call.args[0] as i32, call.args[1] as i32];
        let answered = sys::tcp_socket(family, kind & sys::SOCK_NONBLOCK).and_then(|socket| {
            sys::tie_to_loopback(socket.as_fd())?;
            sys::answer_call(listener.as_fd(), &call, socket.as_fd(), kind & sys::SOCK_CLOEXEC)
        });
        if let Err(error) = answered {
            sys::fail_call(listener.as_fd(), &call, &error);
        }
    }
}
