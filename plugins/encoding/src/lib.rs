//! Tells text from binary data, and guesses its encoding.

use std::collections::BTreeSet;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{
    BIG5, EUC_JP, EUC_KR, Encoding, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1250,
    WINDOWS_1252,
};

/// How much a guess looks at. It is fixed, so that reading in parts and editing whole agree.
pub const SAMPLE_BYTES: usize = 64 << 10;

/// A file as text, with `\n` for every line end. `None` for binary data.
pub fn decode(bytes: &[u8]) -> Option<String> {
    // An archive that is not compressed, as a DOCX may be, is nearly all text.
    if bytes.starts_with(b"PK\x03\x04") {
        return None;
    }
    let encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
    let encoding = encoding.or_else(|| bare_utf16(sample(bytes)));
    let text = encoding.unwrap_or_else(|| ascii_compatible(bytes)).decode_with_bom_removal(bytes).0;
    (!is_binary(&text)).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The same for a body with this `Content-Type`. Servers often mislabel UTF-8, so that wins.
pub fn decode_labelled(bytes: &[u8], content_type: &str) -> Option<String> {
    let stated = named(content_type, "charset")
        .filter(|it| !it.is_ascii_compatible() || str::from_utf8(bytes).is_err());
    match stated.map(|encoding| encoding.decode(bytes)) {
        Some((text, _, false)) => decode(text.as_bytes()),
        _ => decode(bytes),
    }
}

/// The encoding that `key=` names in `text`.
pub fn named(text: &str, key: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?;
    let label = value.split([' ', ';', ',', '"', '\'']).find(|label| !label.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// At most [`SAMPLE_BYTES`] from the start.
pub fn sample(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(SAMPLE_BYTES)]
}

/// Whether decoded text is really something else.
pub fn is_binary(text: &str) -> bool {
    let controls = text.bytes().filter(|byte| is_odd_control(u16::from(*byte))).count();
    // A stray NUL in a log or an export does not make it binary.
    if text.contains('\0') {
        controls * 50 > text.len()
    } else {
        controls > 2 && controls * 10 > text.len()
    }
}

/// Leaves out those that logs and old sources use: from bell to carriage return, and escape.
fn is_odd_control(unit: u16) -> bool {
    matches!(unit, 0..=6 | 0x0E..=0x1A | 0x1C..=0x1F)
}

/// UTF-16 that has no BOM gives itself away by the zero bytes of its ASCII characters.
pub fn bare_utf16(head: &[u8]) -> Option<&'static Encoding> {
    if !head.len().is_multiple_of(2) || memchr::memchr(0, head).is_none() {
        return None;
    }
    let is_ascii_text = |unit: u16| unit < 0x7F && !is_odd_control(unit);
    let could_be_ascii = head.iter().all(|byte| *byte == 0 || is_ascii_text(u16::from(*byte)));
    let ascii_units = |read: fn([u8; 2]) -> u16| {
        let units: Vec<_> = head.as_chunks().0.iter().copied().map(read).collect();
        let ascii = units.iter().filter(|unit| is_ascii_text(**unit)).count();
        // The sample may end inside a surrogate pair.
        let whole = &units[..units.len() - usize::from(head.len() == SAMPLE_BYTES)];
        let unpaired = char::decode_utf16(whole.iter().copied()).filter(Result::is_err).count();
        let is_clean =
            unpaired <= units.len() / 1000 && !units.iter().any(|it| is_odd_control(*it));
        let has_lines = units.contains(&0x0A) || units.contains(&0x0D);
        (is_clean && (ascii * 2 > units.len() || (has_lines && !could_be_ascii))).then_some(ascii)
    };
    match (ascii_units(u16::from_le_bytes), ascii_units(u16::from_be_bytes)) {
        (None, None) => None,
        (little, big) => Some(if little >= big { UTF_16LE } else { UTF_16BE }),
    }
}

/// The encoding of text that has no BOM and is not UTF-16, judged from its first byte that is not
/// ASCII.
pub fn ascii_compatible(bytes: &[u8]) -> &'static Encoding {
    let first = Encoding::ascii_valid_up_to(bytes);
    let evidence = sample(&bytes[first..]);
    if is_mostly_utf8(evidence) {
        return UTF_8;
    }
    if is_thin(evidence) {
        return WINDOWS_1252;
    }
    let is_all = evidence.len() < SAMPLE_BYTES;
    // The detector scores pairs of letters, so it gets the start of the word too.
    let word =
        bytes[..first].iter().rev().take(2).take_while(|it| it.is_ascii_alphabetic()).count();
    let evidence = &bytes[first - word..first + evidence.len()];
    let best = guess([evidence], is_all);
    if [WINDOWS_1250, WINDOWS_1252].contains(&best) && is_kanji_words(evidence) {
        return SHIFT_JIS;
    }
    if best.is_single_byte() { damaged_multibyte(evidence).unwrap_or(best) } else { best }
}

/// Other encodings form a valid sequence only now and then.
pub fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut valid, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        invalid += chunk.invalid().len();
    }
    valid >= 2 * invalid
}

/// A lone `£` or `ï` is a letter in many code pages, and the commonest is the best bet.
fn is_thin(bytes: &[u8]) -> bool {
    let distinct: BTreeSet<_> = bytes.iter().filter(|byte| !byte.is_ascii()).collect();
    distinct.len() < 4 && bytes.windows(2).all(|pair| pair.iter().any(u8::is_ascii))
}

/// The detector takes a few kanji without kana for Latin letters, which seldom pair up so neatly.
fn is_kanji_words(bytes: &[u8]) -> bool {
    let is_kanji = |character| matches!(character, '\u{4e00}'..='\u{9fff}');
    let text = SHIFT_JIS.decode_without_bom_handling(bytes).0;
    let mut words = text.split(|it: char| it.is_ascii()).filter(|word| !word.is_empty());
    words.all(|word| word.chars().count() > 1 && word.chars().all(is_kanji))
}

/// One bad byte makes the detector rule an encoding out, so ask again without the bad lines.
fn damaged_multibyte(bytes: &[u8]) -> Option<&'static Encoding> {
    let non_ascii = |bytes: &[u8]| bytes.iter().filter(|byte| !byte.is_ascii()).count();
    [GBK, SHIFT_JIS, EUC_KR, BIG5, EUC_JP].into_iter().find(|encoding| {
        let (good, bad): (Vec<_>, Vec<_>) = bytes
            .split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
            .partition(|line| !encoding.decode_without_bom_handling(line).1);
        let support: usize = good.iter().map(|line| non_ascii(line)).sum();
        !bad.is_empty() && support >= 20 * bad.len() && guess(good, true) == *encoding
    })
}

fn guess<'a>(parts: impl IntoIterator<Item = &'a [u8]>, is_all: bool) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    for part in parts {
        detector.feed(part, false);
    }
    detector.feed(&[], is_all);
    detector.guess(None, Utf8Detection::Deny)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_charset_counts_unless_the_bytes_belie_it() {
        for (bytes, charset, text) in [
            (&b"\x97\xd1"[..], "shift_jis", "林"),
            (b"\xc1", "\"Windows-1251\"", "Б"),
            (b"12 \xa4", "iso-8859-15", "12 €"),
            ("café".as_bytes(), "iso-8859-1", "café"),
            (b"caf\xe9 cr\xe8me", "utf-8", "café crème"),
        ] {
            let label = format!("application/json; charset={charset}");
            assert_eq!(decode_labelled(bytes, &label).as_deref(), Some(text));
        }
    }
}
