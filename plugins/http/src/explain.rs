//! Says why a request failed, without the URL's secrets.

use std::error::Error as Cause;
use std::io;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_seams::http::{NETWORK, shown};
use reqwest::Url;
use rustls::CertificateError;

use crate::{Config, proxy};

/// What the errors of one request refer to.
pub(crate) struct Explain {
    pub url: Url,
    pub row: String,
    pub config: Arc<Config>,
    /// How long the server may be silent.
    pub patience: Duration,
}

impl Explain {
    /// No response came.
    pub fn unsent(&self, error: &reqwest::Error) -> Error {
        let cause = root_cause(error);
        if error.is_builder() {
            return self.error(code::INVALID, format!("the request is not valid: {cause}"));
        }
        if let Some(tls) = causes(error).find_map(|cause| cause.downcast_ref()) {
            return self.insecure(tls).details(json!({"sent": !error.is_connect()}));
        }
        if !error.is_connect() {
            return self
                .error(NETWORK, format!("the server gave no HTTP answer: {cause}"))
                .remedy("check the port and whether it takes http or https, or try again")
                .retryable();
        }
        let (peer, remedy) = match proxy::used_for(&self.url) {
            Some(proxy) => (
                format!("through the proxy {proxy}"),
                "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or add the host to NO_PROXY",
            ),
            None if error.is_dns() => {
                ("to the server".into(), "check the host's spelling, and your network")
            }
            None => ("to the server".into(), "check the URL, and that the server is running"),
        };
        let cause = if error.is_dns() {
            "its name was not found".into()
        } else if error.is_timeout() {
            format!("no answer in {} s", self.config.connect_timeout().as_secs())
        } else {
            cause
        };
        let error = self.error(NETWORK, format!("cannot connect {peer}: {cause}"));
        error.remedy(remedy).retryable().details(json!({"sent": false}))
    }

    /// The body stopped short.
    pub fn broken(&self, error: &reqwest::Error) -> Error {
        self.error(NETWORK, format!("the response broke off: {}", root_cause(error)))
            .remedy("try again")
            .retryable()
    }

    /// The idle timeout passed.
    pub fn silence(&self) -> Error {
        let seconds = self.patience.as_secs();
        self.error(code::TIMEOUT, format!("the server sent nothing for {seconds} s"))
            .remedy(format!("try again, or raise `{}.idle_timeout_s`", self.row))
            .retryable()
    }

    fn insecure(&self, error: &rustls::Error) -> Error {
        let trust = format!("name its authority's file in `{}.ca_file`", self.row);
        let (cause, remedy) = match error {
            rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                ("the server's certificate is not from a trusted authority".into(), &*trust)
            }
            rustls::Error::InvalidCertificate(fault) => (
                format!("the server's certificate was refused: {fault}"),
                "check the host's name and this machine's clock, or have the certificate replaced",
            ),
            rustls::Error::InvalidMessage(_) => {
                ("the server does not speak TLS".into(), "check the port, or use `http://`")
            }
            rustls::Error::General(cause) => (
                format!("cannot check the server's certificate: {cause}"),
                "install the system's CA certificates, or set SSL_CERT_FILE",
            ),
            other => {
                (format!("TLS failed: {other}"), "check that the server offers TLS 1.2 or 1.3")
            }
        };
        self.error(NETWORK, cause).remedy(remedy)
    }

    fn error(&self, code: &str, cause: String) -> Error {
        Error::new(code, cause).at(shown(self.url.as_str()))
    }
}

/// What lies under `error`, outermost first. Its own text is left out, as that has the URL.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Cause + 'static)> {
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        // Its `source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|inner| inner as &dyn Cause),
        None => cause.source(),
    })
}

fn root_cause(error: &reqwest::Error) -> String {
    let mut of_io = causes(error).filter_map(|cause| cause.downcast_ref::<io::Error>());
    if of_io.any(|io| io.kind() == io::ErrorKind::UnexpectedEof) {
        return "the other side closed the connection".into();
    }
    let text = causes(error).last().map_or_else(|| "no reason given".into(), ToString::to_string);
    text.split(" (os error").next().unwrap_or_default().to_lowercase()
}
