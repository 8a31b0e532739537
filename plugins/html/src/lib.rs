//! HTML to Markdown, as a plain library. A page is first cut down to plain, shallow HTML, which `htmd` then converts.

mod charset;
mod formula;
mod inline;
mod simplify;
mod table;
mod tag;

use harness_sdk::prelude::*;
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, HrStyle, Options};
use url::Url;

pub use self::charset::decode;
use self::simplify::{Keep, simplify};

/// A longer URL is not followed, or shown.
pub const MAX_URL_BYTES: usize = 8192;
/// With less text than this, what looked like chrome or was hidden may be the content.
const SCANT_TEXT_BYTES: usize = 10;

/// A page's content.
pub struct Page {
    /// What it says.
    pub markdown: String,
    /// It was too long to be read to its end.
    pub is_cut: bool,
}

/// A stated type is believed, so HTML that is served as plain text stays source code.
pub fn is_html(content_type: &str, text: &str) -> bool {
    let start = format!("{:.14}", text.trim_start()).to_ascii_lowercase();
    match content_type.split(';').next().unwrap_or_default().trim() {
        "text/html" | "application/xhtml+xml" => true,
        "" => {
            ["<!doctype html", "<html", "<head", "<body"].iter().any(|tag| start.starts_with(tag))
        }
        _ => false,
    }
}

/// Links are made absolute from `url`.
pub fn to_markdown(html: &str, url: &Url) -> Result<Page> {
    convert(html, url, Keep::Content)
}

/// For a file that is to be searched: its header, asides and footer stay, and a relative link is only its text.
pub fn document_to_markdown(html: &str) -> Result<Page> {
    convert(html, &"about:blank".parse()?, Keep::Document)
}

fn convert(html: &str, url: &Url, keep: Keep) -> Result<Page> {
    let mut simple = simplify(html, url, keep);
    if simple.text_bytes < SCANT_TEXT_BYTES {
        let all = simplify(html, url, Keep::Everything);
        if all.text_bytes >= 10 * SCANT_TEXT_BYTES || simple.text_bytes == 0 {
            simple = all;
        }
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        hr_style: HrStyle::Dashes,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["a"], inline::anchor)
        .add_handler(vec!["del"], inline::struck)
        .add_handler(vec!["img"], inline::image)
        .add_handler(vec!["table"], table::convert);
    let mut markdown = converter.build().convert(&simple.html)?;
    let title = one_line(&simple.title);
    if markdown.trim().is_empty() && !title.is_empty() {
        markdown = "[There is no other text. Scripts are not run.]".into();
    }
    if !title.is_empty() && markdown.lines().next() != Some(&format!("# {title}")) {
        markdown = format!("Title: {title:.300}\n\n{markdown}");
    }
    Ok(Page { markdown, is_cut: simple.is_cut })
}

/// With one space for each run of white space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
