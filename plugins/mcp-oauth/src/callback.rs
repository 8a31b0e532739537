//! The loopback address that the browser comes back to.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use futures::stream;
use harness_mcp_contract::auth::Settings;
use harness_sdk::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use url::{Host, Url};

use crate::discovery::parameter;

/// Browsers send the cookies of everything that ever ran on `localhost`.
const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_CONNECTIONS: usize = 64;
/// Browsers also open connections that they never use.
const IDLE: Duration = Duration::from_secs(10);

pub(crate) struct Callback {
    /// As the authorisation server is told it, which compares it as text.
    pub redirect_uri: String,
    url: Url,
    listeners: Vec<TcpListener>,
}

/// A browser that waits for its page.
pub(crate) struct Visitor(TcpStream);

impl Callback {
    pub async fn listen(settings: &Settings) -> Result<Self> {
        let given = match (&settings.callback_url, settings.callback_port) {
            (Some(url), _) => url.clone(),
            (None, Some(port)) => format!("http://localhost:{port}/callback"),
            (None, None) => "http://127.0.0.1:0/callback".into(),
        };
        let unfit = || {
            Error::config("`oauth.callback_url` is not an http URL of this machine")
                .remedy("write it as `http://localhost:PORT/PATH`")
        };
        let mut url =
            Url::parse(&given).ok().filter(|it| it.scheme() == "http").ok_or_else(unfit)?;
        let (first, second): (IpAddr, _) = match url.host() {
            Some(Host::Domain("localhost")) => {
                (Ipv4Addr::LOCALHOST.into(), Some(Ipv6Addr::LOCALHOST))
            }
            Some(Host::Ipv4(ip)) if ip.is_loopback() => (ip.into(), None),
            Some(Host::Ipv6(ip)) if ip.is_loopback() => (ip.into(), None),
            _ => return Err(unfit()),
        };
        let asked = url.port().unwrap_or(0);
        let taken = |cause| {
            Error::failed(format!("cannot wait for the browser on port {asked}: {cause}"))
                .remedy("end what is using it, or choose another `oauth.callback_port`")
        };
        let mut listeners = vec![TcpListener::bind((first, asked)).await.map_err(taken)?];
        let port = listeners[0].local_addr()?.port();
        if let Some(ip) = second {
            match TcpListener::bind((ip, port)).await {
                Ok(listener) => listeners.push(listener),
                // Whoever has it would get the browser. Any other failure means no IPv6.
                Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Err(taken(cause)),
                Err(_) => {}
            }
        }
        url.set_port(Some(port)).map_err(|()| unfit())?;
        let redirect_uri = if asked == port { given } else { url.to_string() };
        Ok(Self { redirect_uri, url, listeners })
    }

    /// Waits for the request that has this `state`, and turns away any other.
    pub async fn wait(&self, state: &str) -> (Url, Visitor) {
        let arrivals = self.listeners.iter().map(|listener| {
            Box::pin(stream::repeat(listener).filter_map(async |listener: &TcpListener| {
                let accepted = listener.accept().await;
                if accepted.is_err() {
                    sleep(Duration::from_millis(50)).await;
                }
                accepted.ok().map(|(socket, _)| Visitor(socket))
            }))
        });
        let arrivals = stream::select_all(Vec::from_iter(arrivals)).boxed();
        let mut greeted =
            arrivals.map(|it| self.greet(it, state)).buffer_unordered(MAX_CONNECTIONS);
        loop {
            if let Some(Some(found)) = greeted.next().await {
                return found;
            }
        }
    }

    async fn greet(&self, mut visitor: Visitor, state: &str) -> Option<(Url, Visitor)> {
        let asked = timeout(IDLE, visitor.target()).await.ok()??;
        let url = self.url.join(&asked).ok().filter(|url| url.path() == self.url.path());
        match url {
            Some(url) if parameter(&url, "state").as_deref() == Some(state) => {
                return Some((url, visitor));
            }
            Some(_) => {
                visitor.show(400, "This is not the sign-in that harness is waiting for.").await
            }
            None => visitor.show(404, "There is nothing here.").await,
        }
        None
    }
}

impl Visitor {
    /// Answers with a page of plain text.
    pub async fn show(mut self, status: u16, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let page = format!("<!doctype html>\n<title>harness</title>\n<p>{text}</p>\n");
        let status = http::StatusCode::from_u16(status).unwrap_or_default();
        let response = format!(
            "HTTP/1.1 {status}\r\ncontent-type: text/html; charset=utf-8\r\n\
             content-security-policy: default-src 'none'\r\nreferrer-policy: no-referrer\r\n\
             cache-control: no-store\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{page}",
            page.len()
        );
        let _ = timeout(IDLE, self.0.write_all(response.as_bytes())).await;
    }

    /// The path and query of its request, if that is a GET.
    async fn target(&mut self) -> Option<String> {
        let mut head = Vec::with_capacity(4096);
        while head.len() < MAX_HEAD_BYTES && self.0.read_buf(&mut head).await.ok()? > 0 {
            let mut headers = [httparse::EMPTY_HEADER; 128];
            let mut request = httparse::Request::new(&mut headers);
            if request.parse(&head).ok()?.is_complete() {
                return request.path.filter(|_| request.method == Some("GET")).map(String::from);
            }
        }
        None
    }
}
