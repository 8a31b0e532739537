//! Bytes to text.

use encoding_rs::Encoding;
use harness_encoding::{ascii_compatible, bare_utf16, is_binary, named, sample};
use html5gum::{Token, Tokenizer};

use crate::is_html;
use crate::tag::Tag;

/// Goes by a BOM, the header, the document's own word and a guess, in that order. `None` if the
/// bytes are not text.
pub fn decode(bytes: &[u8], content_type: &str) -> Option<String> {
    let head = sample(bytes);
    let encoding = named(content_type, "charset")
        .or_else(|| declared(head, content_type).map(Encoding::output_encoding))
        .or_else(|| bare_utf16(head))
        .unwrap_or_else(|| ascii_compatible(bytes));
    // This is where a BOM wins.
    let text = encoding.decode(bytes).0;
    (!is_binary(&text)).then(|| text.into_owned())
}

fn declared(head: &[u8], content_type: &str) -> Option<&'static Encoding> {
    let text = String::from_utf8_lossy(head);
    let prologue = text.strip_prefix("<?xml").and_then(|rest| rest.split('>').next());
    prologue.and_then(|prologue| named(prologue, "encoding")).or_else(|| {
        let mut tokens = is_html(content_type, &text).then(|| Tokenizer::new(head).flatten())?;
        tokens.find_map(|token| match token {
            Token::StartTag(tag) if *tag.name == b"meta" => {
                let tag = Tag::new(&tag);
                let is_header = tag.get("http-equiv").eq_ignore_ascii_case("content-type");
                Encoding::for_label_no_replacement(tag.get("charset").as_bytes())
                    .or_else(|| named(&tag.get("content"), "charset").filter(|_| is_header))
            }
            _ => None,
        })
    })
}
