//! A change to a file's text, as people see it: before they approve it, and in its result.

use harness_sdk::prelude::*;
use harness_seams::secrets::Secrets;

use crate::text::diff::{self, Limits};
use crate::text::document::plain;

/// Results are logged, so theirs is kept small.
const IN_RESULT: Limits = Limits { bytes: 16 << 10, line_bytes: 500 };
/// Nothing may hide at the end of a long line.
const IN_PREVIEW: Limits = Limits { bytes: 1 << 20, line_bytes: 1 << 20 };

/// A file's text before and after, or `None` where there is no file.
pub struct Change {
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Change {
    /// The diff that the person approves.
    pub async fn preview(self, cx: &Context, path: &str) -> Result<String> {
        Ok(self.diff(cx, path, IN_PREVIEW).await?.text)
    }

    /// Adds `diff` and `summary` to a result's details. The change is made, so this can't fail.
    pub async fn report(self, cx: &Context, path: &str, details: &mut Value) {
        let real = details["path"].as_str().unwrap_or(path).to_owned();
        let diff = async {
            let (old, new) =
                (masked(cx, &real, self.old).await?, masked(cx, &real, self.new).await?);
            Self { old, new }.diff(cx, path, IN_RESULT).await
        };
        if let Ok(diff) = diff.await {
            details["summary"] = format!("+{} -{}", diff.added, diff.removed).into();
            details["diff"] = diff.text.into();
        }
    }

    async fn diff(self, cx: &Context, path: &str, limits: Limits) -> Result<diff::Unified> {
        let name = crate::names::show(path).into_owned();
        cx.blocking(move || {
            Ok(diff::unified(&name, self.old.as_deref(), self.new.as_deref(), limits))
        })
        .await
    }
}

/// The whole text is masked first: a secret can't be recognised in the piece that a diff shows.
async fn masked(cx: &Context, path: &str, text: Option<String>) -> Result<Option<String>> {
    let Some(text) = text else { return Ok(None) };
    cx.service::<Secrets>().masked(path, &plain(&text)).await.map(Some)
}
