//! Writes the reference. Plugins describe themselves, through the launcher. The contracts are read
//! from their source, so that describing them costs a running plugin nothing.

mod config;
mod contracts;
mod markdown;
mod plugins;
mod shapes;
mod source;

use std::collections::BTreeMap;
use std::path::Path;

use crate::plugins::Plugin;
use crate::source::Source;

/// An error is a message: the cause, and a remedy if there is one.
pub type Result<T, E = String> = std::result::Result<T, E>;

/// Where the pages go, from the top of the checkout.
pub const FOLDER: &str = "docs/reference";

/// All that is generated.
pub struct Reference {
    /// Each page's file name, and its text.
    pub pages: [(&'static str, String); 3],
    /// Each plugin's config keys, such as `fallbacks[].model`.
    pub keys: BTreeMap<String, Vec<String>>,
}

impl Reference {
    /// Describes `checkout`. `launcher` must be able to find each of its plugins.
    pub fn new(checkout: &Path, launcher: &Path) -> Result<Self> {
        let source = Source::read(checkout)?;
        let plugins = Plugin::inspect(&source.plugins, launcher)?;
        let pages = [
            ("plugins.md", plugins::page(&plugins, &source)?),
            ("contracts.md", contracts::page(&source, &plugins)?),
            ("events.md", contracts::events_page(&source)?),
        ];
        let keys = plugins.iter().map(|plugin| {
            (plugin.name.clone(), plugin.keys().into_iter().map(|key| key.path).collect())
        });
        Ok(Self { pages, keys: keys.collect() })
    }
}
