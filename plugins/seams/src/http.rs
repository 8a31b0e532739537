//! A streaming HTTP client, so that only one library carries TLS.

use harness_sdk::prelude::*;

service! {
    /// Makes HTTP requests.
    pub struct Http = "http" version 1;
    pub trait HttpProvider {
        /// Answers once the response's head has arrived, whatever its status.
        fn send(Request) -> Response;
    } optional {
        /// Sends a request that asks to change protocols, as for a WebSocket. After a 101, the
        /// response's body is all that the server then sends. Dropping it closes the connection.
        fn upgrade(Upgrade) -> Response;
    }
}

/// The code of a request that could not be sent, or of a body that broke off.
pub const NETWORK: &str = "network";

record! {
    /// One request.
    #[derive(Clone)]
    pub struct Request {
        /// `GET`, `POST` and so on.
        method: String,
        /// An `http` or `https` URL.
        url: String,
    } optional {
        /// Names and values.
        headers: Vec<(String, String)>,
        /// The body.
        body: Option<Blob>,
        /// Set for a URL that the user did not choose. No redirect is followed, and a connection
        /// to an address that is not public fails with `denied` before it is made.
        untrusted: Option<Untrusted>,
        /// The server may be silent for any time, since the caller has limits of its own.
        patient: bool,
        /// Follow no redirect. Otherwise a 307 or 308 is followed, if it stays on one origin.
        unredirected: bool,
    }

    /// A request after which both sides send.
    pub struct Upgrade {
        /// An `http` or `https` URL, which gets a `GET` over HTTP/1.1.
        url: String,
        /// Names and values, `connection` and `upgrade` among them.
        headers: Vec<(String, String)>,
        /// What is to be sent after a 101.
        outgoing: Stream<Blob>,
    }

    /// What an untrusted URL may reach besides public addresses.
    #[derive(Clone, Default, PartialEq)]
    pub struct Untrusted {} optional {
        /// Host names, addresses and networks (`10.0.0.0/8`); a name or address may have a port.
        allow_private: Vec<String>,
    }

    /// One response.
    pub struct Response {
        /// The status code.
        status: u16,
        /// Names, in lower case, and values.
        headers: Vec<(String, String)>,
        /// The body. Read it to its end, so that the connection can be used again.
        body: Stream<Blob>,
    }
}

impl Response {
    /// The first value of the header with this lower-case name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }
}

/// `url` as a message may show it: without its user, password and query, which may hold keys.
pub fn shown(url: &str) -> String {
    let scheme = url.find("://").filter(|&end| url[..end].chars().all(char::is_alphanumeric));
    let (scheme, rest) = url.split_at(scheme.map_or(0, |end| end + 3));
    let public = rest.split(['?', '#']).next().unwrap_or_default();
    let (authority, path) = public.split_at(public.find('/').unwrap_or(public.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let port = host.rsplit(']').next().and_then(|end| end.split_once(':'));
    // An unescaped `/`, `?` or `#` in a password makes its start look like a port.
    let misread = host.is_empty() || port.is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if misread && rest[authority.len()..].contains('@') {
        return format!("{scheme}…");
    }
    format!("{scheme}{host}{path}")
}
