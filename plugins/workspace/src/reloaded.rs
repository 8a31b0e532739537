//! The files from which a reload takes config or code. An agent that changed one would get out.

use std::collections::BTreeSet;
use std::path::Path;

use harness_checkout::paths::Resolved;
use harness_sdk::host::Host;
use harness_sdk::prelude::*;
use harness_seams::scope::{HIDDEN, PROTECTED, ScopeExt};

use crate::worlds::if_provided;

/// Adds those that `scope` would let the agent change to its protected paths.
pub async fn protect(cx: &Context, scope: Scope) -> Result<Scope> {
    let about = if_provided::<Host, _>(cx.service::<Host>().about(()).await)?;
    let files = about.map(|about| about.files).unwrap_or_default();
    let mut exposed = BTreeSet::new();
    for file in files {
        // Replacing a link on the way does as much as changing the file.
        let Resolved { real, links, .. } = Resolved::new(&file);
        if links.iter().map(|(link, _)| link).chain([&real]).any(|path| is_open(&scope, path)) {
            exposed.insert(file.into_os_string().into_string().map_err(|file| {
                Error::config(format!("cannot protect {}: its path is not UTF-8", file.display()))
                    .remedy("rename it, or move it out of the workspace")
            })?);
        }
    }
    Ok(scope.bar(PROTECTED, exposed))
}

fn is_open(scope: &Scope, path: &Path) -> bool {
    let holds = |folder: &&String| path.starts_with(folder);
    // A granted folder at or below a hidden one stays open.
    let is_shut = |root: &String| {
        scope.barred(HIDDEN).iter().filter(holds).any(|it| !Path::new(root).starts_with(it))
    };
    scope.writable().iter().filter(holds).any(|root| !is_shut(root))
        && !scope.barred(PROTECTED).iter().any(|folder| holds(&folder))
}
