//! Downloads one file, going on from what an earlier try left.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::http::NETWORK;
use harness_wire::rest::follow;
use sha2::{Digest, Sha256};

use crate::Progress;
use crate::remote::{Listed, Remote};

/// For a file whose size the server did not give.
const MAX_UNLISTED_BYTES: u64 = 64 << 30;

/// How much of it is here.
pub(crate) fn had(listed: &Listed, draft: &Path) -> u64 {
    let length = |path: PathBuf| path.metadata().ok().map(|it| it.len());
    let length = length(draft.join(&listed.saved_as)).or_else(|| length(part(listed, draft)));
    length.filter(|length| *length <= listed.size).unwrap_or(0)
}

pub(crate) async fn file(
    cx: &Context,
    remote: &Remote,
    listed: &Listed,
    draft: &Path,
    mut progress: Option<&mut Progress>,
) -> Result<()> {
    let (whole, part) = (draft.join(&listed.saved_as), part(listed, draft));
    if whole.exists() {
        return Ok(());
    }
    fs::create_dir_all(whole.parent().unwrap_or(draft)).map_err(unwritten(&whole))?;
    loop {
        let before = had(listed, draft);
        match rest(cx, remote, listed, &part, before, progress.as_deref_mut()).await {
            Ok(()) => break,
            // A connection that breaks is opened again, for as long as each one brings more.
            Err(error) if error.is(NETWORK) && had(listed, draft) > before => {}
            Err(error) if error.is(NETWORK) => {
                return Err(error.remedy("check the network, and run it again: the download goes on where it stopped").retryable());
            }
            Err(error) => return Err(error),
        }
    }
    let (expected, name) = (listed.sha256.clone(), listed.name.clone());
    cx.blocking(move || {
        let (mut file, mut hash) = (File::open(&part)?, Sha256::new());
        io::copy(&mut file, &mut Hashing(&mut hash))?;
        let hash = String::from_iter(hash.finalize().iter().map(|byte| format!("{byte:02x}")));
        if expected.is_some_and(|expected| expected != hash) {
            fs::remove_file(&part)?;
            return Err(Error::failed(format!(
                "{name} arrived with the wrong checksum, and was discarded"
            ))
            .remedy("try again; if it stays so, a proxy or the mirror is at fault"));
        }
        file.sync_all().and_then(|()| fs::rename(&part, &whole)).map_err(unwritten(&whole))
    })
    .await
}

async fn rest(
    cx: &Context,
    remote: &Remote,
    listed: &Listed,
    part: &Path,
    mut length: u64,
    mut progress: Option<&mut Progress>,
) -> Result<()> {
    if length > 0 && length == listed.size {
        return Ok(());
    }
    let mut request = remote.request("GET", &listed.name);
    request.headers.extend((length > 0).then(|| ("range".into(), format!("bytes={length}-"))));
    let mut response = follow(cx, request, |_| false).await?;
    let goes_on = response
        .header("content-range")
        .is_some_and(|it| it.starts_with(&format!("bytes {length}-")));
    match response.status {
        206 if goes_on => {}
        200 => length = 0,
        _ => return Err(remote.refusal(&response, &listed.name)),
    }
    let mut file = File::options().create(true).append(true).open(part).map_err(unwritten(part))?;
    file.set_len(length).map_err(unwritten(part))?;
    while let Some(bytes) = response.body.try_next().await? {
        length += bytes.len() as u64;
        if length > if listed.size > 0 { listed.size } else { MAX_UNLISTED_BYTES } {
            return Err(Error::failed(format!("{} is longer than the server said", listed.name))
                .remedy("try again"));
        }
        file.write_all(&bytes).map_err(unwritten(part))?;
        if let Some(progress) = &mut progress {
            progress.advance(bytes.len() as u64).await;
        }
    }
    if length < listed.size {
        return Err(Error::new(NETWORK, format!("{} broke off early", listed.name)));
    }
    Ok(())
}

fn part(listed: &Listed, draft: &Path) -> PathBuf {
    draft.join(&listed.saved_as).with_added_extension("part")
}

fn unwritten(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        Error::from(cause).at(path.display()).remedy("make room there, or set the row's `folder`")
    }
}

struct Hashing<'a>(&'a mut Sha256);

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
