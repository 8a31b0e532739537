//! Encodes an image anew, within the limits.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::imageops::thumbnail;
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageEncoder, ImageResult, RgbaImage};

/// The most that Anthropic takes once a request has over 20 images.
pub const MAX_SIDE: u32 = 2000;
/// Far below what a provider takes, because every later request carries the image again.
pub const MAX_BYTES: usize = 1 << 20;
const JPEG_QUALITY: u8 = 80;

pub struct Small {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
    pub width: u32,
    pub height: u32,
}

/// With `try_png`, it stays lossless if that fits, which keeps a screenshot's text sharp.
pub fn shrink(image: DynamicImage, orientation: Orientation, try_png: bool) -> ImageResult<Small> {
    let mut image = DynamicImage::from(within(image.into_rgba8(), MAX_SIDE));
    image.apply_orientation(orientation);
    let mut image = image.into_rgba8();
    if try_png {
        let ((width, height), mut bytes) = (image.dimensions(), Vec::new());
        PngEncoder::new(&mut bytes).write_image(&image, width, height, ExtendedColorType::Rgba8)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Small { media_type: "image/png", bytes, width, height });
        }
    }
    loop {
        let ((width, height), mut bytes) = (image.dimensions(), Vec::new());
        let mut encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
        encoder.encode(&on_white(&image), width, height, ExtendedColorType::Rgb8)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Small { media_type: "image/jpeg", bytes, width, height });
        }
        image = within(image, width.max(height) * 3 / 4);
    }
}

/// Keeps the shape, except that no side becomes less than a pixel.
fn within(image: RgbaImage, side: u32) -> RgbaImage {
    let longest = u64::from(image.width().max(image.height()));
    if longest <= side.into() {
        return image;
    }
    let scaled = |length| (u64::from(length) * u64::from(side) / longest).max(1) as u32;
    thumbnail(&image, scaled(image.width()), scaled(image.height()))
}

/// JPEG has no transparency, and what lies under a clear pixel is often black.
fn on_white(image: &RgbaImage) -> Vec<u8> {
    let mut rgb = Vec::with_capacity(image.len() / 4 * 3);
    for &[red, green, blue, alpha] in image.as_chunks().0 {
        let blend = |value: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
        rgb.extend_from_slice(&[blend(red), blend(green), blend(blue)]);
    }
    rgb
}
