//! A tool that estimates how long a file takes to read.

use std::num::NonZeroUsize;

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::Fs;
use harness_seams::tools::{Call, Tool, Tools};

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// Words read in a minute. Default: 200.
    pace: Option<NonZeroUsize>,
}

/// Estimate how long a text file takes to read.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The file, relative to the workspace.
    path: String,
}

async fn reading_time(call: Call<Config>, args: Args) -> Result<String> {
    let text = call.service::<Fs>().read_text(&args.path).await?;
    let words = text.split_whitespace().count();
    if words == 0 {
        return Err(Error::failed(format!("`{}` has no words", args.path)).remedy("try another"));
    }
    let pace = call.config().pace.map_or(200, usize::from);
    Ok(format!("{words} words: about {} min", words.div_ceil(pace)))
}

async fn claims(call: Call<Config>, args: Args) -> Result<Vec<Claim>> {
    Ok(vec![Claim::read(&call, &args.path).await?])
}

plugin! {
    name: "tool-reading-time",
    config: Config,
    needs: [Fs, Tools],
    adds: [Tool::new("reading_time", reading_time).read_only().claims(claims)],
}
