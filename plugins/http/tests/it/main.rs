//! The client against loopback servers. Proxies are set by the environment, so the launcher's
//! tests cover those.

#![allow(clippy::unwrap_used)]

mod exchanges;
mod faults;
#[cfg(target_os = "linux")]
mod tls;
mod untrusted;

use harness_sdk::prelude::*;
use harness_seams::http::{Http, Request, Response};
use harness_testkit::Bench;

async fn bench(config: Value) -> Bench {
    Bench::rig().plugin(&harness_http::PLUGIN, config).start().await.unwrap()
}

async fn get(bench: &Bench, url: &str) -> Result<Response> {
    bench.cx().service::<Http>().send(Request::new("GET", url)).await
}

async fn text(response: Response) -> Result<String> {
    let blobs: Vec<Blob> = response.body.try_collect().await?;
    Ok(String::from_utf8(blobs.iter().flat_map(|blob| blob.to_vec()).collect())?)
}
