//! The suite for providers of `fs`.

mod boundary;
mod files;
mod search;

use harness_sdk::prelude::*;

use super::{Report, scene};

/// Tests the provider that `cx` reaches, in a scratch folder that it makes in the workspace of `cx`.
///
/// For another machine, add a `shell` row that acts there and speaks `sh`: the suite sets its
/// files up through that. Then pass `bench.kernel().context()`. A context without a workspace gets
/// the one that `Fs.site` names.
pub async fn check(cx: &Context) -> Report {
    scene::play(cx, "fs", &[files::CASES, boundary::CASES, search::CASES]).await
}
