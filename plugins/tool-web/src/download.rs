//! Gets a URL's bytes, through its redirects and within the limits.

use std::io::Read;
use std::time::{Duration, Instant};

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use harness_encoding::SAMPLE_BYTES;
use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::http::{Http, Request, Response, Untrusted, shown};
use harness_seams::media::sniff;
use url::Url;

use crate::Call;
use crate::target::is_same_server;

const MAX_REDIRECTS: usize = 10;
const HEADERS: [(&str, &str); 2] =
    [("accept", "text/markdown, text/html;q=0.9, */*;q=0.8"), ("accept-encoding", "gzip, deflate")];

pub(crate) struct Download {
    /// After the redirects.
    pub url: Url,
    pub status: u16,
    /// In lower case.
    pub content_type: String,
    pub bytes: Vec<u8>,
    /// Why that is not all of them.
    pub cut: Option<String>,
}

/// The time that is left. It does not run while the user is being asked.
struct Budget(Duration);

impl Budget {
    /// `None` if the time ran out.
    async fn spend<T>(&mut self, cx: &Context, work: impl Future<Output = T>) -> Option<T> {
        let (began, left) = (Instant::now(), Some(self.0).filter(|left| !left.is_zero())?);
        let done = cx.timeout(left, work).await.ok();
        self.0 = left.saturating_sub(began.elapsed());
        done
    }
}

pub(crate) async fn download(call: &Call, first: Url) -> Result<Download> {
    let web = call.config();
    let mut budget = Budget(web.config.timeout());
    let (mut url, mut permitted) = (first.clone(), vec![first.clone()]);
    for _ in 0..=MAX_REDIRECTS {
        let response = budget.spend(call, send(call, &url)).await.ok_or_else(|| {
            Error::new(code::TIMEOUT, too_slow(call)).at(shown(url.as_str())).remedy("try again")
        })??;
        let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
        let Some(location) = response.header("location").filter(|_| is_redirect) else {
            return read(call, url, response, budget).await;
        };
        let (location, from) = (location.to_owned(), shown(url.as_str()));
        drop(response);
        let redirects =
            |error: Error| error.context(format!("{from} redirects to {:.200}", shown(&location)));
        url = web.target(&location, Some(&url)).map_err(redirects)?;
        // On a server that was allowed, only a deny or ask rule has anything to say.
        let is_new = !permitted.iter().any(|known| is_same_server(known, &url));
        call.permit(Claim::url(url.as_str()).beyond(is_new)).await.map_err(redirects)?;
        permitted.push(url.clone());
    }
    Err(Error::failed(format!("There are more than {MAX_REDIRECTS} redirects"))
        .at(shown(first.as_str()))
        .remedy("the page may need cookies or a login; look for another source"))
}

async fn send(call: &Call, url: &Url) -> Result<Response> {
    let web = call.config();
    let request = Request::new("GET", url.as_str())
        .headers(HEADERS.map(|(name, value)| (name.to_owned(), value.to_owned())))
        .untrusted(Untrusted::new().allow_private(web.config.allow_private.clone()));
    let sent = call.service::<Http>().send(request).await;
    sent.map_err(
        |error| if error.is(code::DENIED) { web.not_public(&error.message) } else { error },
    )
}

async fn read(
    call: &Call,
    url: Url,
    mut response: Response,
    mut budget: Budget,
) -> Result<Download> {
    let header = |name| response.header(name).unwrap_or_default().trim().to_ascii_lowercase();
    let (content_type, coding) = (header("content-type"), header("content-encoding"));
    let (limit, mut bytes) = (call.config().config.max_bytes(), Vec::new());
    let cut = loop {
        let before = bytes.len();
        match budget.spend(call, response.body.try_next()).await {
            Some(Ok(Some(blob))) => bytes.extend_from_slice(&blob),
            Some(Ok(None)) => break None,
            Some(Err(error)) if bytes.is_empty() || error.is(code::CANCELLED) => return Err(error),
            Some(Err(error)) => break Some(error.message.clone()),
            None => break Some(too_slow(call)),
        }
        if bytes.len() > limit {
            break Some(too_large(limit));
        }
        // The rest of a film or an archive would be of no use.
        let has_sample = before < SAMPLE_BYTES && bytes.len() >= SAMPLE_BYTES && coding.is_empty();
        if has_sample
            && sniff(&bytes).is_none()
            && harness_html::decode(&bytes, &content_type).is_none()
        {
            break Some("it is not text".into());
        }
    };
    let mut download = Download { url, status: response.status, content_type, bytes, cut };
    drop(response);
    call.blocking(move || {
        download.decompress(&coding, limit)?;
        download.bytes.truncate(limit);
        Ok(download)
    })
    .await
}

impl Download {
    fn decompress(&mut self, coding: &str, limit: usize) -> Result<()> {
        let packed = &self.bytes[..];
        let decoder: Box<dyn Read> = match (coding, packed) {
            ("gzip" | "x-gzip", [0x1f, 0x8b, ..]) => Box::new(MultiGzDecoder::new(packed)),
            // Some servers leave out zlib's header.
            ("deflate", [method, flags, ..])
                if method & 0xf == 8 && u16::from_be_bytes([*method, *flags]) % 31 == 0 =>
            {
                Box::new(ZlibDecoder::new(packed))
            }
            ("deflate", [_, ..]) => Box::new(DeflateDecoder::new(packed)),
            ("br" | "zstd" | "compress", [_, ..]) => {
                return Err(Error::failed(format!(
                    "The server used `{coding}` compression, unasked"
                ))
                .at(shown(self.url.as_str()))
                .remedy("look for another source"));
            }
            // Browsers too ignore a coding such as `utf-8`.
            _ => return Ok(()),
        };
        let mut bytes = Vec::new();
        let cut = match decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes) {
            Ok(length) => (length > limit).then(|| too_large(limit)),
            Err(_) => Some("its compression is damaged".into()),
        };
        (self.bytes, self.cut) = (bytes, self.cut.take().or(cut));
        Ok(())
    }
}

fn too_slow(call: &Call) -> String {
    format!("the download took more than {} s", call.config().config.timeout().as_secs())
}

fn too_large(limit: usize) -> String {
    format!("it has more than {limit} bytes")
}
