//! Which URLs may be fetched.

use harness_address::Host;
use harness_html::MAX_URL_BYTES;
use harness_sdk::prelude::*;
use url::Url;

use crate::Web;

impl Web {
    /// `text` in the one spelling that rules see and that is fetched. Fails if that is sure to be
    /// refused. Names are not looked up: that would tell their server something before approval.
    pub fn target(&self, text: &str, base: Option<&Url>) -> Result<Url> {
        let invalid = |cause: &str| {
            Error::new(code::INVALID, format!("The URL can't be fetched: {cause}"))
                .remedy("write it like `https://example.com/page`")
        };
        if text.len() > MAX_URL_BYTES {
            return Err(invalid(&format!("it has more than {MAX_URL_BYTES} bytes")));
        }
        let parsed = Url::options().base_url(base).parse(text);
        let mut url = parsed.map_err(|cause| invalid(&cause.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("it is neither http nor https"));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("it has a user or password, and no credentials are sent"));
        }
        let host = url.host_str().and_then(Host::parse);
        let host = host.ok_or_else(|| invalid("its host is not valid"))?;
        url.set_host(Some(&host.to_string()))?;
        url.set_fragment(None);
        match self.allowed.refuses(&host, url.port_or_known_default().unwrap_or_default()) {
            Some(kind) => Err(self.not_public(&format!("{host} is {kind}"))),
            None => Ok(url),
        }
    }

    pub fn not_public(&self, cause: &str) -> Error {
        Error::new(code::DENIED, format!("Only public addresses are fetched, and {cause}"))
            .remedy(format!("the user can list it in `{}.allow_private`", self.row))
    }
}

/// Whether leave to fetch `from` covers `to`: the same server, or its move to HTTPS.
pub(crate) fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (from.host() == to.host() && is_upgrade)
}
