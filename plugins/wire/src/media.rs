//! Images and PDFs: their forms, and how many of them a request keeps.

use std::collections::VecDeque;

use harness_seams::message::Media;

/// How much media a provider takes. Sizes are of the base64.
#[derive(Clone, Copy, Hash)]
pub struct Allowance {
    /// Images and PDFs in one request.
    pub count: usize,
    /// Their bytes in all.
    pub bytes: usize,
    /// The bytes of one image.
    pub image_bytes: usize,
}

/// Which media a request goes without.
#[derive(Default)]
pub(crate) struct Shed {
    /// How many, oldest first.
    pub count: usize,
    /// The message at which that number last grew.
    pub at: usize,
}

impl Allowance {
    /// Whether it could go in a request of its own.
    pub(crate) fn admits(&self, media: &Media) -> bool {
        let size = media.data.len();
        size <= self.bytes && (is_pdf(media) || size <= self.image_bytes)
    }

    /// Takes the sizes of each message's media. Shedding rewrites the prompt's prefix, so it
    /// frees half of the allowance and is then not needed for a while.
    pub(crate) fn shed<'a>(&self, messages: impl Iterator<Item = &'a [usize]>) -> Shed {
        let (mut kept, mut bytes, mut shed) = (VecDeque::<usize>::new(), 0, Shed::default());
        for (index, sizes) in messages.enumerate() {
            kept.extend(sizes);
            bytes += sizes.iter().sum::<usize>();
            let exceeds = |share: usize, count: usize, bytes: usize| {
                count > self.count / share || bytes > self.bytes / share
            };
            if !exceeds(1, kept.len(), bytes) {
                continue;
            }
            shed.at = index;
            // This message's own go only if they must.
            while exceeds(if kept.len() > sizes.len() { 2 } else { 1 }, kept.len(), bytes) {
                bytes -= kept.pop_front().unwrap_or(bytes);
                shed.count += 1;
            }
        }
        shed
    }
}

/// Whether it is a PDF, and not an image.
pub fn is_pdf(media: &Media) -> bool {
    media.media_type == "application/pdf"
}

/// Its bytes as a `data:` URL.
pub fn data_url(media: &Media) -> String {
    format!("data:{};base64,{}", media.media_type, media.data)
}

/// A PDF's name without its folders. Providers want one, and judge the type by its end.
pub fn file_name(media: &Media) -> String {
    match media.name.rsplit('/').next().unwrap_or_default() {
        "" => "document.pdf".into(),
        name if name.ends_with(".pdf") => name.into(),
        name => format!("{name}.pdf"),
    }
}

/// What the model reads in its place.
pub(crate) fn note(media: &Media, reason: &str) -> String {
    let kind = match media {
        _ if is_pdf(media) => "PDF",
        _ if media.is_audio() => "recording",
        _ => "image",
    };
    let space = if media.name.is_empty() { "" } else { " " };
    format!("[The {kind}{space}{} is left out: {reason}.]", media.name)
}
