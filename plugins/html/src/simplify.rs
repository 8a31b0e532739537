//! Cuts a page down to its content, as balanced HTML of a few elements.
//!
//! An HTML parser takes quadratic time over deep nesting, and a converter recurses through it. So
//! this works on tokens, in one pass, and what it writes is bounded in depth and size.

use std::collections::HashMap;
use std::ops::Range;

use html5gum::{State, Token, Tokenizer};
use url::Url;

use super::formula;
use super::tag::{Tag, is_inline};
use crate::MAX_URL_BYTES;

/// Deeper elements are reduced to their text.
const MAX_DEPTH: usize = 128;
/// Each list or quotation indents every line within it.
const MAX_INDENTS: usize = 10;
const MAX_HTML_BYTES: usize = 4 << 20;
/// Elements and lines of code, each counted once more for every indent around it.
const MAX_WEIGHT: usize = 300_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Content,
    /// What lies around the main part too, but for menus.
    Document,
    /// Chrome and hidden elements too.
    Everything,
}

#[derive(Default)]
pub(super) struct Simple {
    pub html: String,
    pub title: String,
    /// Not counting white space.
    pub text_bytes: usize,
    pub is_cut: bool,
}

/// What holds for everything within an element.
#[derive(Clone, Copy, Default)]
struct Within {
    dropped: bool,
    main: bool,
    content: bool,
    pre: bool,
    code: bool,
    link: bool,
    heading: bool,
    cell: bool,
    indents: usize,
}

struct Open {
    name: String,
    within: Within,
    /// What was written for it.
    written: Option<&'static str>,
    /// Where that start tag is in the output.
    span: Range<usize>,
    children: usize,
}

struct Simplifier {
    keep: Keep,
    base: Url,
    has_base: bool,
    out: Simple,
    open: Vec<Open>,
    /// How many elements of each name are open beyond [`MAX_DEPTH`].
    too_deep: HashMap<String, usize>,
    /// The output of each `<main>`.
    main: String,
    main_text_bytes: usize,
    text_bytes_at_heading: usize,
    weight: usize,
}

pub(super) fn simplify(html: &str, url: &Url, keep: Keep) -> Simple {
    let mut page = Simplifier {
        keep,
        base: url.clone(),
        has_base: false,
        out: Simple::default(),
        open: Vec::new(),
        too_deep: HashMap::new(),
        main: String::new(),
        main_text_bytes: 0,
        text_bytes_at_heading: 0,
        weight: 0,
    };
    let mut tokens = Tokenizer::new(html);
    while let Some(Ok(token)) = tokens.next() {
        if page.out.html.len() >= MAX_HTML_BYTES || page.weight >= MAX_WEIGHT {
            page.out.is_cut = true;
            break;
        }
        match token {
            Token::StartTag(token) => {
                let tag = Tag::new(&token);
                page.start(&tag);
                if let Some(state) = raw_text(&tag) {
                    tokens.set_state(state);
                }
            }
            Token::EndTag(tag) => page.end(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => page.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    page.finish()
}

/// `<noscript>` is not among them: it is meant for readers such as this one.
fn raw_text(tag: &Tag<'_>) -> Option<State> {
    match tag.name {
        _ if tag.is_void() => None,
        "script" => Some(State::ScriptData),
        "style" | "iframe" | "noembed" | "xmp" => Some(State::RawText),
        "title" | "textarea" => Some(State::RcData),
        _ => None,
    }
}

impl Simplifier {
    fn within(&self) -> Within {
        self.open.last().map(|open| open.within).unwrap_or_default()
    }

    fn start(&mut self, tag: &Tag<'_>) {
        // Pages hide these until a script has run, and leave them open.
        if matches!(tag.name, "html" | "head" | "body") {
            return;
        }
        self.end_implied(tag);
        let outer = self.within();
        // A button that is all of a heading unfolds its section.
        let is_heading = outer.heading && self.out.text_bytes == self.text_bytes_at_heading;
        let is_noise = || {
            tag.is_hidden()
                || tag.is_chrome(outer.content || self.keep == Keep::Document)
                || (tag.name == "button" && !is_heading)
        };
        let dropped =
            outer.dropped || tag.is_machinery() || (self.keep != Keep::Everything && is_noise());
        if !outer.dropped && !outer.pre && !outer.code {
            self.write_before(tag, outer, dropped);
        }
        if tag.is_void() {
            if !dropped {
                self.void(tag, outer);
            }
            return;
        }
        // Raw text holds no elements, so it adds one level at most.
        if self.open.len() >= MAX_DEPTH && raw_text(tag).is_none() {
            *self.too_deep.entry(tag.name.into()).or_default() += 1;
            return self.text(" ");
        }
        let start = self.out.html.len();
        let written = if dropped { None } else { self.write_start(tag, outer) };
        let is = |names: &[&str]| written.is_some_and(|name| names.contains(&name));
        let within = Within {
            dropped,
            main: outer.main || tag.is_main(),
            content: outer.content || tag.is_main() || matches!(tag.name, "article" | "section"),
            pre: outer.pre || is(&["pre"]),
            code: outer.code || is(&["code"]),
            link: outer.link || is(&["a"]),
            heading: outer.heading || is(&["h1", "h2", "h3", "h4", "h5", "h6"]),
            cell: outer.cell || is(&["td"]),
            indents: outer.indents + usize::from(is(&["li", "blockquote"])),
        };
        if within.heading && !outer.heading {
            self.text_bytes_at_heading = self.out.text_bytes;
        }
        let span = start..self.out.html.len();
        self.open.push(Open { name: tag.name.into(), within, written, span, children: 0 });
    }

    /// Writes what the place of `tag` means, and what must stand in for it if it is dropped.
    fn write_before(&mut self, tag: &Tag<'_>, outer: Within, is_dropped: bool) {
        let Some(parent) = self.open.last_mut() else { return };
        self.out.html += formula::before_child(&parent.name, parent.children);
        parent.children += 1;
        let is_in_item = parent.name == "li" || outer.cell;
        match tag.name {
            // Or the cells after it would move to other columns.
            "td" | "th" if is_dropped => self.void(tag, outer),
            "svg" if outer.cell && !tag.is_hidden() => self.text(&tag.get("aria-label")),
            "input" if is_in_item && !is_dropped && tag.get("type") == "checkbox" => {
                self.text(if tag.attribute("checked").is_some() { "☑ " } else { "☐ " });
            }
            "li" if parent.written == Some("ol")
                && !is_dropped
                && let Ok(number) = tag.get("value").trim().parse::<u16>() =>
            {
                self.weight += 1 + outer.indents;
                self.out.html += &format!("</ol><ol start=\"{number}\">");
            }
            _ => {}
        }
    }

    /// Writes the element that stands for `tag`, if any does here, and names it.
    fn write_start(&mut self, tag: &Tag<'_>, outer: Within) -> Option<&'static str> {
        if !outer.pre {
            formula::open(tag.name, &mut self.out.html);
        }
        let name = match tag.simplified()? {
            "code" if outer.pre && self.out.html.ends_with("<code>") => {
                let language = tag.language()?;
                self.out.html.pop();
                self.out.html += &format!(" class=\"language-{language}\">");
                return None;
            }
            name if outer.pre || outer.code => {
                if !is_inline(name) && !self.out.html.ends_with(['\n', '>']) {
                    self.out.html.push('\n');
                }
                return None;
            }
            // Markdown has no blocks within links and headings.
            name if (outer.link || outer.heading) && matches!(name, "div" | "p") => {
                self.out.html.push(' ');
                return None;
            }
            "ul" | "ol" | "li" | "blockquote" if outer.indents >= MAX_INDENTS => "div",
            name => name,
        };
        let number = |key: &str| {
            let value = tag.get(key).trim().parse::<u16>();
            value.map(|value| format!(" {key}=\"{value}\"")).unwrap_or_default()
        };
        let attributes = match name {
            "a" => format!(" href=\"{}\"", self.absolute(&tag.get("href"))?),
            "ol" => number("start"),
            "td" => number("colspan") + &number("rowspan"),
            "pre" => {
                tag.language().map(|it| format!(" class=\"language-{it}\"")).unwrap_or_default()
            }
            _ => String::new(),
        };
        self.out.html +=
            &format!("<{name}{attributes}>{}", if name == "pre" { "<code>" } else { "" });
        self.weight += 1 + outer.indents;
        Some(name)
    }

    fn void(&mut self, tag: &Tag<'_>, within: Within) {
        let html = match tag.name {
            "base" if !self.has_base && tag.attribute("href").is_some() => {
                let base = self.base.join(&tag.get("href")).ok();
                self.base = base
                    .filter(|url| url.as_str().len() <= MAX_URL_BYTES)
                    .unwrap_or_else(|| self.base.clone());
                self.has_base = true;
                return;
            }
            "br" if within.pre || within.code => "\n".into(),
            _ if within.pre || within.code => return,
            "br" | "hr" => format!("<{}>", tag.name),
            "td" | "th" => "<td></td>".into(),
            // One with no description says nothing to a reader.
            "img" if !tag.get("alt").trim().is_empty() => match self.absolute(&tag.get("src")) {
                Some(source) => {
                    format!("<img src=\"{source}\" alt=\"{}\">", escaped(&tag.get("alt")))
                }
                None => escaped(&tag.get("alt")),
            },
            _ => return,
        };
        self.weight += 1 + within.indents;
        self.out.html += &html;
    }

    /// Escaped. `None` for a place on this page, a script or inline data.
    fn absolute(&self, reference: &str) -> Option<String> {
        let reference =
            Some(reference.trim()).filter(|it| !it.is_empty() && !it.starts_with('#'))?;
        let url =
            self.base.join(reference).ok().filter(|url| url.as_str().len() <= MAX_URL_BYTES)?;
        matches!(url.scheme(), "http" | "https" | "mailto" | "ftp").then(|| escaped(url.as_str()))
    }

    fn text(&mut self, text: &str) {
        let within = self.within();
        if within.dropped {
            let is_title = self.open.last().is_some_and(|open| open.name == "title");
            if is_title
                && self.out.title.is_empty()
                && !self.open.iter().any(|open| open.name == "svg")
            {
                self.out.title = text.into();
            }
            return;
        }
        let is_first = within.pre && self.out.html.ends_with('>');
        let text = text.strip_prefix('\n').filter(|_| is_first).unwrap_or(text);
        let mut room = text.floor_char_boundary(MAX_HTML_BYTES.saturating_sub(self.out.html.len()));
        for (end, _) in text[..room].match_indices('\n').take_while(|_| within.pre) {
            self.weight += 1 + within.indents;
            if self.weight >= MAX_WEIGHT {
                room = end;
                break;
            }
        }
        self.out.is_cut |= room < text.len();
        self.out.html += &escaped(&text[..room]);
        let bytes = text[..room].bytes().filter(|byte| !byte.is_ascii_whitespace()).count();
        self.out.text_bytes += bytes;
        self.main_text_bytes += if within.main { bytes } else { 0 };
    }

    fn end_implied(&mut self, tag: &Tag<'_>) {
        let (ended, bounds) = tag.ends();
        if ended.is_empty() || !self.too_deep.is_empty() {
            return;
        }
        let reach = self
            .open
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, open)| !bounds.contains(&&*open.name));
        if let Some((depth, _)) = reach.filter(|(_, open)| ended.contains(&&*open.name)).last() {
            self.close_from(depth);
        }
    }

    fn end(&mut self, name: &str) {
        if let Some(count) = self.too_deep.get_mut(name) {
            *count -= 1;
            if *count == 0 {
                self.too_deep.remove(name);
            }
            return;
        }
        // A stray end tag within a table does not end what is around the table.
        let found = self.open.iter().rposition(|open| open.name == name || open.name == "table");
        if let Some(depth) = found.filter(|depth| self.open[*depth].name == name) {
            self.close_from(depth);
        }
    }

    fn close_from(&mut self, depth: usize) {
        if depth < MAX_DEPTH && !self.too_deep.is_empty() {
            self.too_deep = HashMap::new();
        }
        while let Some(open) = (self.open.len() > depth).then(|| self.open.pop()).flatten() {
            let is_outermost_main = open.within.main && !self.within().main;
            let html = &mut self.out.html;
            let content = html.get(open.span.end..).unwrap_or_default();
            match open.written {
                Some(name) if name != "td" && content.trim_ascii_start().is_empty() => {
                    let space = if content.is_empty() && is_inline(name) { "" } else { " " };
                    html.replace_range(open.span.start.., space);
                }
                Some("pre") => *html += "</code></pre>",
                Some(name) => {
                    if !is_inline(name) {
                        html.truncate(html.trim_ascii_end().len());
                    }
                    *html += &format!("</{name}>");
                }
                // The mark that links a heading to itself.
                None if open.name == "a"
                    && !open.within.pre
                    && matches!(content, "§" | "¶" | "#") =>
                {
                    html.truncate(open.span.start);
                }
                None if open.within.pre && open.name == "div" && !html.ends_with(['\n', '>']) => {
                    html.push('\n')
                }
                None if !open.within.dropped && !open.within.pre => {
                    formula::close(&open.name, open.span.end, html);
                }
                None => {}
            }
            if is_outermost_main {
                self.main += html.get(open.span.start..).unwrap_or_default();
            }
        }
    }

    fn finish(mut self) -> Simple {
        self.close_from(0);
        // A `<main>` with next to none of the text was put in the wrong place.
        if self.keep == Keep::Content && self.main_text_bytes * 10 > self.out.text_bytes {
            (self.out.html, self.out.text_bytes) = (self.main, self.main_text_bytes);
        }
        self.out
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
