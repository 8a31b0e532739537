//! Puts a file's secrets back where the model wrote their masks.

use harness_masks::form;
use harness_sdk::prelude::*;
use harness_seams::secrets::{Masked, Secrets, Unmask};

use crate::text::document::Document;
use crate::text::veil::Veil;
use crate::words::invalid;

/// The model's texts with real values, and where the file was masked.
pub struct Unmasked<const N: usize> {
    pub texts: [String; N],
    masks: Vec<Masked>,
}

impl<const N: usize> Unmasked<N> {
    /// `bytes` is what the file at the real `path` holds now.
    pub async fn new(cx: &Context, path: &str, bytes: Blob, texts: [&str; N]) -> Result<Self> {
        let open = move || Ok(Document::open(&bytes).map(|it| it.plain).unwrap_or_default());
        let request = Unmask::new(path, Blob::from(cx.blocking(open).await?.into_bytes()), []);
        let secrets = cx.service::<Secrets>();
        let masks = match secrets.locate(request.clone()).await {
            Err(error) if error.is(code::UNAVAILABLE) => {
                return Self::literal(&request.original, texts);
            }
            Err(error) if error.is(code::UNSUPPORTED) => None,
            masks => Some(masks?),
        };
        let is_plain = |text: &&str| form::find(text).next().is_none();
        if masks.as_ref().is_some_and(Vec::is_empty) && texts.iter().all(is_plain) {
            return Ok(Self { texts: texts.map(String::from), masks: Vec::new() });
        }
        let request = Unmask::new(path, request.original, texts.map(String::from));
        let texts = secrets.unmask(request).await?.try_into().map_err(|_| misfit())?;
        Ok(Self { texts, masks: masks.unwrap_or_default() })
    }

    /// With no service to undo them, masks from earlier in the session must not be written.
    fn literal(original: &[u8], texts: [&str; N]) -> Result<Self> {
        let original = str::from_utf8(original)?;
        match texts.iter().find_map(|text| form::stray(text, original)) {
            None => Ok(Self { texts: texts.map(String::from), masks: Vec::new() }),
            Some(mask) => Err(invalid(
                format!("Nothing changed: `{mask}` is a mask, and masking is now off"),
                "read the file again, and use the text that it shows",
            )),
        }
    }

    /// The file's `plain` form, as the model saw it.
    pub fn veil<'a>(&self, plain: &'a str) -> Result<Veil<'a>> {
        Veil::new(plain, &self.masks).ok_or_else(misfit)
    }
}

fn misfit() -> Error {
    Error::failed("Nothing changed: the answer of the `secrets` service does not fit the file")
}
