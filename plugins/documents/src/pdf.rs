//! PDF: the glyphs of each page in the order that they are drawn, gathered into paragraphs.

mod layout;

use std::io::{self, Read};

use harness_sdk::prelude::*;
use harness_seams::documents::Block;
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, SoftMask, interpret_page,
};
use memchr::memmem;

use self::layout::{Mark, Page};
use crate::{MAX_UNPACKED_BYTES, damaged, invalid, too_large};

/// A glyph's own units in one em.
const EM: f64 = 1000.0;

pub fn read(cx: &Context, bytes: &[u8]) -> Result<Vec<Block>> {
    check_streams(bytes)?;
    let pdf = Pdf::new(bytes.to_vec()).map_err(|error| match error {
        LoadPdfError::Decryption(_) => {
            invalid("it needs a password").remedy("save a copy that has none")
        }
        _ => damaged("it can't be read as a PDF"),
    })?;
    let (cache, mut paragraphs) = (InterpreterCache::new(), Vec::new());
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        if cx.is_cancelled() {
            return Err(Error::cancelled());
        }
        let area = page.media_box();
        let (area, settings) =
            (Rect::new(area.x0, area.y0, area.x1, area.y1), InterpreterSettings::default());
        let mut context =
            hayro_interpret::Context::new(Affine::IDENTITY, area, &cache, pdf.xref(), settings);
        let mut reader = Reader(Page::new(number));
        interpret_page(page, &mut context, &mut reader);
        paragraphs.extend(reader.0.paragraphs());
    }
    if paragraphs.is_empty() {
        return Err(
            invalid("it has no text: it may be a scan").remedy("give it a text layer with OCR")
        );
    }
    Ok(layout::blocks(paragraphs))
}

/// The parser inflates without a limit, so each stream that is no image is tried here first.
fn check_streams(bytes: &[u8]) -> Result<()> {
    let mut room = MAX_UNPACKED_BYTES * 4;
    for at in memmem::find_iter(bytes, b"stream") {
        let before = &bytes[at.saturating_sub(512)..at];
        let dictionary = &before[memmem::rfind(before, b"obj").unwrap_or(0)..];
        if memmem::find(dictionary, b"/Image").is_none() {
            let data =
                flate2::bufread::ZlibDecoder::new(bytes[at + b"stream".len()..].trim_ascii_start());
            let most = room.min(MAX_UNPACKED_BYTES);
            let mut data = data.take(most);
            // One that is not deflated fails at once, and that is fine.
            let _ = io::copy(&mut data, &mut io::sink());
            if data.limit() == 0 {
                return Err(too_large());
            }
            room -= most - data.limit();
        }
    }
    Ok(())
}

struct Reader(Page);

impl Device<'_> for Reader {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let text = match glyph.as_unicode() {
                Some(BfString::Char(letter)) => letter.into(),
                Some(BfString::String(letters)) => letters,
                None => continue,
            };
            let width = match &**glyph {
                Glyph::Outline(outline) => outline.advance_width(),
                Glyph::Type3(drawn) => drawn.advance_width(),
            };
            let place = props.transform * glyph.transform();
            let start = place * Point::ZERO;
            let [along, up] =
                [Vec2::new(EM, 0.0), Vec2::new(0.0, EM)].map(|it| place * it.to_point() - start);
            let end = start + along * width.map_or(0.5, |width| f64::from(width) / EM);
            self.0.add(&text, Mark { start, end, direction: along.normalize(), size: up.length() });
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_clip(&mut self) {}
    fn pop_transparency_group(&mut self) {}
}
