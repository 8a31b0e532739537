//! A transcript as one HTML file, which runs nothing and fetches nothing.

use crate::transcript::{Block, Voice};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; \
    base-uri 'none'; form-action 'none'";
const STYLE: &str = include_str!("style.css");
/// A detail of more bytes than this starts folded.
const OPEN_BYTES: usize = 400;

pub fn render(blocks: &[Block]) -> String {
    let title = match blocks.first() {
        Some(Block::Title(title)) => escape(title),
        _ => "Session".into(),
    };
    let body: String = blocks.iter().map(element).collect();
    format!(
        "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n{body}</body>\n</html>\n"
    )
}

fn element(block: &Block) -> String {
    match block {
        Block::Title(text) => format!("<h1>{}</h1>\n", escape(text)),
        Block::Heading(text) => format!("<h2>{}</h2>\n", escape(text)),
        Block::Note(text) => format!("<p>{}</p>\n", escape(text)),
        Block::Image { label, url } => format!("<img alt=\"{}\" src=\"{url}\">\n", escape(label)),
        Block::Passage { voice, label, body } => {
            let (class, is_open) = match voice {
                Voice::User => ("user", true),
                Voice::Model => ("model", true),
                Voice::Detail => ("detail", body.len() <= OPEN_BYTES),
            };
            let (open, label, body) =
                (if is_open { " open" } else { "" }, escape(label), escape(body));
            format!(
                "<details class=\"{class}\"{open}><summary>{label}</summary><pre>\n{body}</pre></details>\n"
            )
        }
    }
}

fn escape(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '"' => out += "&quot;",
            '\'' => out += "&#39;",
            other => out.push(other),
        }
    }
    out
}
