//! What a model's name stands for.

use std::path::PathBuf;

use harness_sdk::prelude::*;

const FORMS: &str = "write `OWNER/NAME`, `OWNER/NAME@REVISION` or `OWNER/NAME/FILE.gguf` for \
    Hugging Face, or a path that begins with `/`, `./` or `~/`";

pub(crate) enum Name {
    Path(PathBuf),
    Hub(Repository),
}

pub(crate) struct Repository {
    /// `OWNER/NAME`.
    pub id: String,
    pub revision: Option<String>,
    /// The one GGUF file that is wanted of it.
    pub file: Option<String>,
}

impl Name {
    /// A name is a path only by its form, so that no folder of a workspace can pose as a known model.
    pub fn parse(name: &str) -> Result<Self> {
        let in_home =
            name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let is_path = name == "." || ["/", "./", "../"].iter().any(|start| name.starts_with(start));
        if let Some(path) = in_home.or_else(|| is_path.then(|| name.into())) {
            return match path.canonicalize() {
                Ok(path) => Ok(Self::Path(path)),
                Err(cause) => {
                    Err(Error::config(format!("there is no model at {}: {cause}", path.display()))
                        .remedy(FORMS))
                }
            };
        }
        let unknown = || {
            Error::config(format!(
                "`{:.200}` is not the name of a local model",
                name.escape_debug().to_string()
            ))
            .remedy(FORMS)
        };
        let mut parts = name.splitn(3, '/');
        let (owner, rest) = parts.next().zip(parts.next()).ok_or_else(unknown)?;
        let (model, revision) =
            rest.split_once('@').map_or((rest, None), |(it, at)| (it, Some(at)));
        let file = parts.next();
        let mut words = [owner, model]
            .into_iter()
            .chain(revision)
            .chain(file.into_iter().flat_map(|it| it.split('/')));
        if !words.all(is_plain)
            || file.is_some_and(|file| !file.ends_with(".gguf"))
            || name.len() > 200
        {
            return Err(unknown());
        }
        let (revision, file) = (revision.map(Into::into), file.map(Into::into));
        Ok(Self::Hub(Repository { id: format!("{owner}/{model}"), revision, file }))
    }
}

impl Repository {
    /// Its folder's name. No part of a name can have a `+`, so no two share one.
    pub fn folder(&self) -> String {
        let revision = self.revision.as_ref().map(|it| format!("@{it}")).unwrap_or_default();
        let file = self.file.as_ref().map(|it| format!("/{it}")).unwrap_or_default();
        format!("{}{revision}{file}", self.id).replace('/', "+")
    }

    pub fn file_name(&self) -> Option<&str> {
        self.file.as_ref()?.rsplit('/').next()
    }
}

/// Safe both in a URL and as a file's name.
pub(crate) fn is_plain(word: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !word.is_empty() && !word.starts_with('.') && word.bytes().all(is_legal)
}
