//! One repository on Hugging Face, or on a mirror of it.

use std::fs;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_seams::http::{Request, Response, shown};
use harness_wire::rest::follow;

use crate::name::{Repository, is_plain};

const USUAL: &str = "https://huggingface.co";
/// Names the commit that a draft's files are from.
const COMMIT: &str = "commit.txt";

/// Where models come from, and where they are kept.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Where downloaded models are kept. Default: `models` in the data folder.
    pub folder: Option<PathBuf>,
    /// A mirror of Hugging Face. Default: `HF_ENDPOINT`, then `https://huggingface.co`.
    pub hub_url: Option<String>,
    /// A token, for a gated or private model. Default: `HF_TOKEN`.
    pub hub_token: Option<Secret>,
    /// Never download. Default: whether `HF_HUB_OFFLINE` is set.
    pub offline: Option<bool>,
}

pub(crate) struct Remote {
    base: String,
    id: String,
    /// The commit, once the first file has named it, so that all are of one.
    revision: String,
    token: Option<Secret>,
}

/// A file that the server has.
pub(crate) struct Listed {
    pub name: String,
    pub saved_as: String,
    /// 0 if it did not say.
    pub size: u64,
    /// Large files have one.
    pub sha256: Option<String>,
}

impl Settings {
    pub(crate) fn root(&self, cx: &Context) -> Result<PathBuf> {
        let Some(folder) = &self.folder else { return Ok(cx.folders().data.join("models")) };
        let in_home =
            folder.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        in_home.or_else(|| folder.is_absolute().then(|| folder.clone())).ok_or_else(|| {
            Error::config(format!("`{}.folder` is a relative path", cx.row()))
                .remedy("begin it with `/` or `~/`")
        })
    }
}

impl Remote {
    pub fn new(settings: &Settings, repository: &Repository, row: &str) -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if settings.offline.unwrap_or_else(|| variable("HF_HUB_OFFLINE").is_some_and(is_on)) {
            return Err(Error::config(format!(
                "`{}` is not on this machine, and downloads are off",
                repository.id
            ))
            .remedy(format!(
                "name a folder that has it, or unset `{row}.offline` and HF_HUB_OFFLINE"
            )));
        }
        let base = settings.hub_url.clone().or_else(|| variable("HF_ENDPOINT"));
        Ok(Self {
            base: base.as_deref().unwrap_or(USUAL).trim().trim_end_matches('/').into(),
            id: repository.id.clone(),
            revision: repository.revision.clone().unwrap_or("main".into()),
            token: settings.hub_token.clone().or_else(|| variable("HF_TOKEN").map(Secret::from)),
        })
    }

    pub fn host(&self) -> String {
        shown(&self.base)
    }

    pub fn request(&self, method: &str, name: &str) -> Request {
        let Self { base, id, revision, token } = self;
        let token = token
            .iter()
            .map(|it| ("authorization".into(), format!("Bearer {}", it.expose().trim())));
        Request::new(method, format!("{base}/{id}/resolve/{revision}/{name}"))
            .headers(Vec::from_iter(token))
    }

    /// A large file redirects to a store, and that answer has its true size and hash.
    pub async fn look(&mut self, cx: &Context, name: &str) -> Result<Option<Listed>> {
        let response =
            follow(cx, self.request("HEAD", name), |it| it.header("x-linked-etag").is_some())
                .await?;
        let is_here = match response.status {
            200..300 => true,
            300..400 => false,
            404 => return Ok(None),
            _ => return Err(self.refusal(&response, name)),
        };
        if let Some(commit) = response.header("x-repo-commit").filter(|commit| is_plain(commit)) {
            self.revision = commit.into();
        }
        let either =
            |linked, own| response.header(linked).or(response.header(own).filter(|_| is_here));
        let tag = either("x-linked-etag", "etag").map(|tag| tag.trim_matches('"').to_lowercase());
        Ok(Some(Listed {
            name: name.into(),
            saved_as: name.into(),
            size: either("x-linked-size", "content-length")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            sha256: tag
                .filter(|tag| tag.len() == 64 && tag.bytes().all(|it| it.is_ascii_hexdigit())),
        }))
    }

    pub async fn require(&mut self, cx: &Context, name: &str) -> Result<Listed> {
        self.look(cx, name).await?.ok_or_else(|| {
            Error::config(format!("{} has no such model, or it has no {name}", self.host()))
                .remedy("check its name; for a GGUF repository, write `OWNER/NAME/FILE.gguf`")
        })
    }

    /// Empties a draft whose files are of another commit.
    pub fn prepare(&self, draft: &Path) -> Result<()> {
        if fs::read_to_string(draft.join(COMMIT)).is_ok_and(|had| had == self.revision) {
            return Ok(());
        }
        let _ = fs::remove_dir_all(draft);
        let made =
            fs::create_dir_all(draft).and_then(|()| fs::write(draft.join(COMMIT), &self.revision));
        made.map_err(|error| Error::from(error).at(draft.display()))
    }

    pub fn refusal(&self, response: &Response, name: &str) -> Error {
        let cause = format!("{} answered with status {} for {name}", self.host(), response.status);
        match response.status {
            // It gives 401 for a name that does not exist, too.
            401 | 403 => Error::config(cause)
                .remedy("check the model's name; if it is gated or private, accept its terms and set HF_TOKEN"),
            408 | 429 | 500.. => Error::failed(cause).remedy("try again later").retryable(),
            _ => Error::failed(cause).remedy("check the model's name, and HF_ENDPOINT"),
        }
    }
}
