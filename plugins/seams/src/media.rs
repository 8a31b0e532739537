//! Images and PDFs, made fit to send to a model.

use harness_sdk::prelude::*;

use crate::message::Media;

/// The most bytes that a caller should read for [`Raw`]. Anything larger is refused.
pub const MAX_RAW_BYTES: u64 = 64 << 20;

service! {
    /// Checks and shrinks images and PDFs. One that a provider refuses would stay in the history
    /// and fail every later request, so nothing should become a [`Media`] in any other way.
    pub struct Preparer = "media" version 1;
    pub trait PreparerProvider {
        /// Goes by the content, never by the name. Fails with `invalid` if that is no image or
        /// PDF, is damaged, or is too large.
        fn prepare(Raw) -> Prepared;
    }
}

record! {
    /// A whole file.
    #[derive(Clone)]
    pub struct Raw {
        /// What to call it.
        name: String,
        /// Its content.
        bytes: Blob,
    }

    /// What every provider takes.
    #[derive(Clone)]
    pub struct Prepared {
        /// For a message or a tool's result.
        media: Media,
        /// What it is, and what was done to it, such as `a PNG image of 20 by 10 pixels`.
        description: String,
    }
}

/// The media type that a file's first bytes claim, so that a caller knows whether to read the rest.
pub fn sniff(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => "image/png",
        [0xFF, 0xD8, 0xFF, ..] => "image/jpeg",
        // Text may begin with those six letters too, but has no zero byte.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.contains(&0) => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', ..] => "application/pdf",
        _ => return None,
    })
}

/// The usual extension of the kind of recording that a file's first bytes claim.
pub fn sniff_audio(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => "wav",
        [b'f', b'L', b'a', b'C', 0x00 | 0x80, ..] => "flac",
        [b'O', b'g', b'g', b'S', 0, ..] => "ogg",
        // Layer III only, since FF FE begins UTF-16.
        [b'I', b'D', b'3', 2..=4, ..] | [0xFF, 0xE2 | 0xE3 | 0xF2 | 0xF3 | 0xFA | 0xFB, ..] => {
            "mp3"
        }
        [0, 0, 0, _, b'f', b't', b'y', b'p', b'M', b'4', b'A', ..] => "m4a",
        [0, 0, 0, _, b'f', b't', b'y', b'p', b'i', b's', b'o', ..]
        | [0, 0, 0, _, b'f', b't', b'y', b'p', b'm', b'p', b'4', ..] => "mp4",
        [0x1A, 0x45, 0xDF, 0xA3, ..] => "webm",
        _ => return None,
    })
}
