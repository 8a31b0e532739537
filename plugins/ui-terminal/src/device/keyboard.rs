//! Reads keys on a thread that sleeps until there is one.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use harness_composer::Decoder;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::mail::{News, Post};

/// Once it is dropped, no more is read.
pub struct Keyboard {
    stop: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Keyboard {
    pub fn listen(post: Post) -> io::Result<Self> {
        let (stop, stopped) = UnixStream::pair()?;
        let early = rustix::io::ioctl_fionread(io::stdin())?;
        let thread = std::thread::Builder::new().name("keyboard".into()).spawn(move || {
            if read(&stopped, early as usize, &post).is_err() {
                let _ = post.unbounded_send(News::HungUp);
            }
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = self.stop.shutdown(Shutdown::Both);
        self.thread.take().map(JoinHandle::join);
    }
}

/// The first `early` bytes were typed before raw mode, when Enter still gave a line feed.
fn read(stopped: &UnixStream, mut early: usize, post: &Post) -> rustix::io::Result<()> {
    let (keys, mut decoder, mut bytes) = (io::stdin(), Decoder::default(), vec![0; 1 << 16]);
    loop {
        let patience = decoder.patience().and_then(|wait| Timespec::try_from(wait).ok());
        let mut sources = [PollFd::new(stopped, PollFlags::IN), PollFd::new(&keys, PollFlags::IN)];
        let inputs = match poll(&mut sources, patience.as_ref()) {
            Err(Errno::INTR) => continue,
            Err(error) => return Err(error),
            Ok(0) => decoder.settle(),
            Ok(_) if !sources[0].revents().is_empty() => return Ok(()),
            Ok(_) => match rustix::io::read(&keys, &mut bytes) {
                Err(Errno::INTR | Errno::AGAIN) => continue,
                Err(error) => return Err(error),
                Ok(0) => return Err(Errno::IO),
                Ok(count) => {
                    let cooked = &mut bytes[..count.min(std::mem::take(&mut early))];
                    cooked.iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b'\r');
                    decoder.feed(&bytes[..count])
                }
            },
        };
        if !inputs.is_empty() {
            let _ = post.unbounded_send(News::Typed(inputs));
        }
    }
}
