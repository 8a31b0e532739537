//! Finds a workflow's text: in a file, or among the stock ones.

use std::io::{ErrorKind, Read as _};

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Read};

const MAX_BYTES: u64 = 4 << 20;
pub const STOCK: [(&str, &str); 3] = [
    ("fix-tests", include_str!("../stock/fix-tests.yaml")),
    ("review", include_str!("../stock/review.yaml")),
    ("summarise", include_str!("../stock/summarise.yaml")),
];

/// A name is never a path, so a repository can't pass its own file off as a stock one.
pub fn stock(name: &str) -> Option<&'static str> {
    STOCK.iter().find(|(each, _)| *each == name).map(|(_, source)| *source)
}

/// For a path that the machine's own user gave.
pub async fn local(cx: &Context, path: &str) -> Result<String> {
    if let Some(source) = stock(path) {
        return Ok(source.into());
    }
    let path = path.to_owned();
    cx.blocking(move || {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(&path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| {
            let cause = if error.kind() == ErrorKind::NotFound {
                "there is no such file".into()
            } else {
                error.to_string()
            };
            let names = STOCK.map(|(name, _)| name).join(", ");
            Error::config(format!("cannot read the workflow: {cause}"))
                .at(&path)
                .remedy(format!("give a YAML file, or one of: {names}"))
        })?;
        decode(&path, &bytes)
    })
    .await
}

/// For a path that the model gave.
pub async fn in_workspace(cx: &Context, path: &str) -> Result<String> {
    match stock(path) {
        Some(source) => Ok(source.into()),
        None => decode(
            path,
            &cx.service::<Fs>().read(Read::new(path).limit(MAX_BYTES + 1)).await?.bytes,
        ),
    }
}

fn decode(path: &str, bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        let cause = format!("the workflow has over {} MiB", MAX_BYTES >> 20);
        return Err(Error::config(cause)
            .at(path)
            .remedy("move long texts into files, and use `for_each`"));
    }
    harness_encoding::decode(bytes).ok_or_else(|| {
        Error::config("the workflow is binary").at(path).remedy("save it as UTF-8 text")
    })
}
