//! Which of the URLs that a server names may be used.

use harness_address::{Allowed, Host};
use harness_sdk::prelude::*;
use harness_seams::http::{Untrusted, shown};
use url::Url;

pub(crate) const OPEN_IT: &str = "if you trust that host, name it in `oauth.allow_private`";
/// Many servers that answer 401 know nothing of OAuth.
pub(crate) const TRY_A_KEY: &str = "if the server takes a key, put that in its `headers`";

#[derive(Clone)]
pub(crate) struct Reach {
    /// Without its user, password and query, which may hold keys.
    pub server: Url,
    private: Vec<String>,
}

impl Reach {
    pub fn new(mut server: Url, allow_private: &[String]) -> Self {
        let _ = (server.set_username(""), server.set_password(None));
        server.set_query(None);
        server.set_fragment(None);
        let mut private = allow_private.to_vec();
        if is_loopback(&server) {
            private.extend(["127.0.0.0/8", "::1"].map(String::from));
        }
        // The user chose this one.
        private.extend(place(&server).map(|(host, port)| format!("{host}:{port}")));
        Self { server, private }
    }

    /// Fails if a token would cross a network in the clear.
    pub fn check_server(&self) -> Result<()> {
        if self.is_confidential(&self.server) {
            return Ok(());
        }
        Err(Error::config(format!("no token is sent to {}, which is plain HTTP", self.server))
            .remedy(format!("use its https:// address; or {TRY_A_KEY}")))
    }

    /// Judges `url` without a look-up. `http` judges the addresses of a name.
    pub fn check(&self, url: &str) -> Result<Url> {
        let refused = |why: &str| {
            Error::new(code::DENIED, format!("the server names {:?}, which {why}", shown(url)))
        };
        let parsed = Url::parse(url).map_err(|_| refused("is not a URL"))?;
        if !self.is_confidential(&parsed) {
            return Err(refused("is not an https URL").remedy("tell whoever runs the server"));
        }
        if !parsed.username().is_empty() || parsed.password().is_some() {
            return Err(refused("has a user or password").remedy("tell whoever runs the server"));
        }
        let (host, port) = place(&parsed).ok_or_else(|| refused("has no valid host"))?;
        let allowed = Allowed::parse(&self.private)
            .map_err(|fault| Error::config(format!("in `oauth.allow_private`, {fault}")))?;
        match allowed.refuses(&host, port) {
            Some(kind) => Err(refused(&format!("is at {kind}")).remedy(OPEN_IT)),
            None => Ok(parsed),
        }
    }

    pub fn limits(&self) -> Untrusted {
        Untrusted::new().allow_private(self.private.clone())
    }

    fn is_confidential(&self, url: &Url) -> bool {
        url.scheme() == "https"
            || url.scheme() == "http" && is_loopback(url) && is_loopback(&self.server)
    }
}

fn place(url: &Url) -> Option<(Host, u16)> {
    Host::parse(url.host_str()?).zip(url.port_or_known_default())
}

fn is_loopback(url: &Url) -> bool {
    place(url).is_some_and(|(host, _)| host.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(server: &str, private: &[&str]) -> Reach {
        Reach::new(
            server.parse().unwrap(),
            &Vec::from_iter(private.iter().map(|it| it.to_string())),
        )
    }

    #[test]
    fn a_server_names_only_safe_urls() {
        let (public, local) = ("https://mcp.example/mcp", "http://localhost:9/mcp");
        for (server, url, fault) in [
            (public, "https://auth.example/token", ""),
            (public, "http://auth.example/token", "not an https URL"),
            (public, "http://localhost:8/token", "not an https URL"),
            (public, "https://localhost:8/token", "a loopback address"),
            (public, "https://0x7f.1/token", "a loopback address"),
            (public, "https://10.0.0.9/token", "a private address"),
            (public, "https://[fe80::1]/token", "a link-local address"),
            (public, "https://auth.example@other.example/", "a user or password"),
            (public, "file:///tmp/page", "not an https URL"),
            (public, "--flag", "not a URL"),
            (local, "http://127.0.0.1:8/token", ""),
            (local, "http://[::1]:8/token", ""),
            (local, "https://auth.example/token", ""),
            (local, "http://auth.example/token", "not an https URL"),
            (local, "https://10.0.0.9/token", "a private address"),
            ("https://10.0.0.9/mcp", "https://10.0.0.9/token", ""),
            ("https://10.0.0.9/mcp", "https://10.0.0.9:8443/token", "a private address"),
        ] {
            let said = reach(server, &[]).check(url).err().map(|error| error.message.clone());
            let fits = said
                .as_ref()
                .map_or(fault.is_empty(), |it| !fault.is_empty() && it.contains(fault));
            assert!(fits, "{server} naming {url}: {said:?}");
        }
        assert!(reach(public, &["10.0.0.0/8"]).check("https://10.0.0.9/token").is_ok());
    }

    #[test]
    fn a_token_never_crosses_a_network_in_the_clear() {
        let said = reach("http://user:word@mcp.example/mcp?key=word", &[]).check_server();
        assert_eq!(
            said.unwrap_err().message,
            "no token is sent to http://mcp.example/mcp, which is plain HTTP"
        );
        assert!(reach("http://127.0.0.1:9/mcp", &[]).check_server().is_ok());
    }
}
