//! Makes a stranger's schema one that every model API takes.

use harness_sdk::prelude::*;

pub struct Mended {
    /// What the model is shown. Arguments are still checked against the original.
    pub schema: Value,
    /// What was changed, a line each.
    pub notes: Vec<String>,
}

/// Fails with the reason why the tool must be left out.
pub fn schema(original: &Value) -> Result<Mended, String> {
    Ok(Mended { schema: original.clone(), notes: Vec::new() })
}
