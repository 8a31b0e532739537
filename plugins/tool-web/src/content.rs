//! Makes a download fit for the model.

use harness_html as html;
use harness_sdk::prelude::*;
use harness_seams::media::{Prepared, Preparer, Raw, sniff};
use harness_seams::tools::Output;

use crate::download::Download;
use crate::pages::Document;

pub(crate) enum Content {
    Text(Document),
    /// An image or a PDF, or word that it is neither those nor text.
    Other(Output),
}

pub(crate) async fn of(cx: &Context, download: Download) -> Result<Content> {
    if let Some(kind) = sniff(&download.bytes).filter(|_| download.status < 300) {
        return media(cx, download, kind).await.map(Content::Other);
    }
    cx.blocking(move || {
        let Download { url, content_type, bytes, mut cut, .. } = download;
        let Some(mut text) = html::decode(&bytes, &content_type) else {
            let kind = content_type.split(';').next().filter(|kind| !kind.is_empty());
            let kind = kind.unwrap_or("of no stated type");
            let text = format!("[{url} is binary data ({kind:.80}), which can't be shown.]");
            return Ok(Content::Other(text.into()));
        };
        if html::is_html(&content_type, &text) {
            let page = html::to_markdown(&text, &url)?;
            (text, cut) = (page.markdown, cut.or(page.is_cut.then(|| "it is too long".into())));
        }
        Ok(Content::Text(Document { text, cut }))
    })
    .await
}

async fn media(
    cx: &Context,
    Download { url, bytes, cut, .. }: Download,
    kind: &str,
) -> Result<Output> {
    let unseen = format!("{url} ({kind}) can't be shown");
    if let Some(cause) = cut {
        return Err(Error::failed(cause).context(unseen).remedy("look for another source"));
    }
    let name = url.path().rsplit('/').find(|name| !name.is_empty()).unwrap_or("download");
    let prepared = cx.service::<Preparer>().prepare(Raw::new(name, bytes)).await;
    let Prepared { media, description, .. } = prepared.map_err(|error| error.context(unseen))?;
    Ok(Output::new(format!("[{url} is {description}.]")).media([media]))
}
