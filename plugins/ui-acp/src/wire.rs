//! Lines of JSON on blocking files, as the protocol's crate wants them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};

use futures::channel::mpsc;
use futures::{Sink, sink};
use harness_sdk::prelude::*;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

/// From the router to a folder's process: finish what you were asked, and leave.
pub const END: &str = "_harness/end";

/// Room for a prompt's attachments, in base64.
const MAX_LINE_BYTES: u64 = 64 << 20;

/// It ends with the file. A line that can't be a message gives way to words that are no JSON, and
/// so comes back to its sender as a parse error.
pub fn lines(file: File) -> io::Result<mpsc::UnboundedReceiver<io::Result<String>>> {
    let (sender, lines) = mpsc::unbounded();
    let mut reader = BufReader::new(file);
    std::thread::Builder::new().name("acp-input".into()).spawn(move || {
        while let Ok(Some(line)) = next_line(&mut reader) {
            if !line.trim().is_empty() && sender.unbounded_send(Ok(line)).is_err() {
                break;
            }
        }
    })?;
    Ok(lines)
}

fn next_line(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut line = Vec::new();
    let length = reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    if length as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
        return Ok(Some(format!("a line of more than {} MiB", MAX_LINE_BYTES >> 20)));
    }
    let text = || String::from_utf8(line).unwrap_or_else(|_| "a line that is not UTF-8".into());
    Ok((length > 0).then(text))
}

/// It never fails, so that what is under way can wind up. `lost` is called if the reader has gone.
/// The caller keeps `file` open, since the crate holds on to a writer after its peer has left.
pub fn writer(
    cx: &Context,
    file: &Arc<File>,
    lost: impl Fn() + Send + Sync + 'static,
) -> impl Sink<String, Error = io::Error> + Send + 'static {
    let (cx, shared) = (cx.clone(), Arc::new((Arc::downgrade(file), lost)));
    sink::unfold((), move |(), line: String| {
        let shared = shared.clone();
        let written = cx.blocking(move || {
            let (file, lost) = (shared.0.upgrade().ok_or_else(Error::cancelled)?, &shared.1);
            Ok((&*file).write_all((line + "\n").as_bytes()).inspect_err(|_| lost())?)
        });
        async move { written.await.or(Ok(())) }
    })
}

/// The crate warns of each error that it sends, which the editor has then been told of already.
pub fn quietly<T>(connection: impl Future<Output = T>) -> impl Future<Output = T> {
    connection.with_subscriber(NoSubscriber::new())
}
