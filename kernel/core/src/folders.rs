//! Where the user's files are.

use etcetera::BaseStrategy;
use harness_sdk::protocol::Folders;
use harness_sdk::{Error, Result};

/// `$HARNESS_HOME`, or else the platform's config, data and cache folders.
pub fn user_folders() -> Result<Folders> {
    if let Some(home) = std::env::var_os("HARNESS_HOME").filter(|home| !home.is_empty()) {
        let home = std::path::absolute(home)?;
        return Ok(Folders::new(&home, &home, home.join("cache")));
    }
    let base = etcetera::choose_base_strategy().map_err(|_| {
        Error::config("cannot find your home folder").remedy("set HOME or HARNESS_HOME")
    })?;
    let [config, data, cache] =
        [base.config_dir(), base.data_dir(), base.cache_dir()].map(|base| base.join("harness"));
    Ok(Folders::new(config, data, cache))
}
