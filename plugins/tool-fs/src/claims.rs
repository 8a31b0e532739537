//! What each call would touch.

use std::path::Path;

use harness_sdk::prelude::*;
use harness_seams::artifacts::{Artifacts, Read};
use harness_seams::claim::Claim;
use harness_seams::fs::split_glob;

use crate::tools::Call;

/// The arguments that the tools share.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Args {
    path: String,
    pattern: String,
}

/// For `read_file`. The session's own artifacts are no files of the workspace, and need no claim.
pub async fn read(call: Call, args: Args) -> Result<Vec<Claim>> {
    let claim = Claim::read(&call, &args.path).await;
    if !claim.as_ref().is_ok_and(|claim| !claim.beyond) {
        match call.service::<Artifacts>().read(Read::new(&args.path, 0_u64)).await {
            Ok(_) => return Ok(Vec::new()),
            Err(error) if error.details["gone"] == true => return Err(error),
            Err(_) => {}
        }
    }
    Ok(vec![claim?])
}

/// For the tools that list, describe or search a path.
pub async fn look(call: Call, args: Args) -> Result<Vec<Claim>> {
    Ok(vec![Claim::read(&call, &args.path).await?])
}

/// For `glob`, whose pattern may begin with folders.
pub async fn glob(call: Call, args: Args) -> Result<Vec<Claim>> {
    let start = Path::new(&args.path).join(split_glob(&args.pattern).0);
    Ok(vec![Claim::read(&call, &start.to_string_lossy()).await?])
}

/// For the tools that write a file.
pub async fn write(call: Call, args: Args) -> Result<Vec<Claim>> {
    Ok(vec![Claim::write(&call, &args.path).await?])
}

/// For `delete_file`.
pub async fn remove(call: Call, args: Args) -> Result<Vec<Claim>> {
    Ok(vec![Claim::remove(&call, &args.path).await?])
}
