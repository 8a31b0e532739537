//! Decodes an image, which is the only way to know that a provider can.

use std::io::Cursor;

use harness_sdk::prelude::*;
use image::codecs::gif::GifDecoder;
use image::codecs::webp::WebPDecoder;
use image::metadata::Orientation;
use image::{
    AnimationDecoder, DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult,
};

use crate::shrink::{MAX_BYTES, MAX_SIDE, shrink};
use crate::{Fit, damaged, unfit, whole};

const MAX_PIXELS: u64 = 120_000_000;
const MAX_DECODED_BYTES: u64 = 512 << 20;
const PIXELS_PER_TOKEN: u64 = 750;
const LEAST_TOKENS: u64 = 85;

pub fn fit(media_type: &'static str, bytes: Blob) -> Result<Fit> {
    let (format, kind, is_whole): (_, _, fn(&[u8]) -> bool) = match media_type {
        "image/png" => (ImageFormat::Png, "PNG image", whole::png),
        "image/jpeg" => (ImageFormat::Jpeg, "JPEG image", whole::jpeg),
        "image/webp" => (ImageFormat::WebP, "WebP image", whole::webp),
        // Reading its frames finds a cut.
        _ => (ImageFormat::Gif, "GIF image", |_| true),
    };
    let too_large = |what: &str| {
        let cause = format!("the {kind}{what} is too large to decode");
        unfit(cause, &format!("scale it to under {} megapixels", MAX_PIXELS / 1_000_000))
    };
    let failed = |error| match error {
        ImageError::Limits(_) => too_large(""),
        ImageError::Unsupported(why) => {
            unfit(format!("the {kind} can't be decoded: {why}"), "export it as a plain PNG or JPEG")
        }
        other => damaged(kind, other),
    };

    let reader = ImageReader::with_format(Cursor::new(&*bytes), format);
    let mut decoder = reader.into_decoder().map_err(failed)?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    if pixels > MAX_PIXELS || decoder.total_bytes() > MAX_DECODED_BYTES {
        return Err(too_large(&format!(" of {width} by {height} pixels")));
    }
    if pixels == 0 || !is_whole(&bytes) {
        return Err(damaged(kind, "it is cut short or corrupt"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).map_err(failed)?;
    let is_animated = is_animated(format, &bytes).map_err(failed)?;

    let mut description = format!("a {kind} of {width} by {height} pixels");
    // Providers ignore the orientation tag, and some refuse an animation.
    let is_upright = orientation == Orientation::NoTransforms;
    let is_small = width.max(height) <= MAX_SIDE && bytes.len() <= MAX_BYTES;
    // Some refuse a damaged profile or comment too, which encoding it anew leaves out.
    let is_flawless = format != ImageFormat::Png || whole::flawless_png(&bytes);
    if is_small && is_upright && !is_animated && is_flawless {
        return Ok(Fit { media_type, bytes, tokens: tokens(width, height), description });
    }
    let small = shrink(image, orientation, format != ImageFormat::Jpeg).map_err(failed)?;
    if is_animated {
        description += ", of which this is the first frame";
    }
    if !is_upright {
        description += ", turned upright";
    }
    if small.width.max(small.height) < width.max(height) {
        description += &format!(", shrunk to {} by {}", small.width, small.height);
    }
    let tokens = tokens(small.width, small.height);
    Ok(Fit { media_type: small.media_type, bytes: Blob::new(small.bytes), tokens, description })
}

fn is_animated(format: ImageFormat, bytes: &[u8]) -> ImageResult<bool> {
    Ok(match format {
        ImageFormat::WebP => WebPDecoder::new(Cursor::new(bytes))?.has_animation(),
        ImageFormat::Gif => {
            let mut decoder = GifDecoder::new(Cursor::new(bytes))?;
            decoder.set_limits(image::Limits::default())?;
            decoder.into_frames().take(2).try_fold(0, |count, frame| frame.map(|_| count + 1))? > 1
        }
        _ => false,
    })
}

fn tokens(width: u32, height: u32) -> u64 {
    (u64::from(width) * u64::from(height) / PIXELS_PER_TOKEN).max(LEAST_TOKENS)
}
