//! What a start tag means to a reader.

use std::borrow::Cow;

use html5gum::StartTag;

/// Of Sphinx, MediaWiki and Bootstrap, which mark these in no other way.
const CHROME_CLASSES: [&str; 5] =
    ["headerlink", "interlanguage-link", "mw-editsection", "navbox", "dropdown-menu"];

pub(crate) struct Tag<'a> {
    pub name: &'a str,
    token: &'a StartTag<()>,
}

impl<'a> Tag<'a> {
    pub fn new(token: &'a StartTag<()>) -> Self {
        Self { name: str::from_utf8(&token.name).unwrap_or_default(), token }
    }

    pub fn attribute(&self, name: &str) -> Option<Cow<'a, str>> {
        self.token.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value))
    }

    /// An attribute's value; empty if it is absent.
    pub fn get(&self, name: &str) -> Cow<'a, str> {
        self.attribute(name).unwrap_or_default()
    }

    /// Whether no end tag will follow.
    pub fn is_void(&self) -> bool {
        self.token.self_closing
            || matches!(
                self.name,
                "area"
                    | "base"
                    | "br"
                    | "col"
                    | "embed"
                    | "frame"
                    | "hr"
                    | "img"
                    | "input"
                    | "link"
                    | "meta"
                    | "param"
                    | "source"
                    | "track"
                    | "wbr"
            )
    }

    /// Whether its content is never text for a reader.
    pub fn is_machinery(&self) -> bool {
        matches!(
            self.name,
            "script"
                | "style"
                | "template"
                | "svg"
                | "iframe"
                | "noembed"
                | "select"
                | "datalist"
                | "textarea"
                | "title"
                | "audio"
                | "video"
                | "annotation"
        )
    }

    pub fn is_main(&self) -> bool {
        self.name == "main" || self.get("role") == "main"
    }

    /// Menus, banners and the like. Within the content, a header or an aside belongs to it.
    pub fn is_chrome(&self, is_in_content: bool) -> bool {
        matches!(self.name, "nav" | "dialog")
            || (!is_in_content && matches!(self.name, "header" | "footer" | "aside"))
            || matches!(
                &*self.get("role"),
                "navigation" | "banner" | "contentinfo" | "search" | "dialog"
            )
            || self
                .get("class")
                .split_ascii_whitespace()
                .any(|class| CHROME_CLASSES.contains(&class))
    }

    /// The tabs that are not showing count as shown: they hold the same example in other forms.
    pub fn is_hidden(&self) -> bool {
        let style = self.get("style").replace(' ', "").to_ascii_lowercase();
        let is_hidden = self.attribute("hidden").is_some_and(|how| how != "until-found")
            || self.get("aria-hidden") == "true"
            || style.contains("display:none");
        // A formula is often drawn for the eye, and hidden as MathML for all other readers.
        is_hidden && self.get("role") != "tabpanel" && !self.get("class").contains("mathml")
    }

    /// The language of a code block.
    pub fn language(&self) -> Option<String> {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "+#-_".contains(it);
        let class = self.get("class");
        let mut names =
            class.split_ascii_whitespace().filter_map(|it| it.strip_prefix("language-"));
        names.find(|name| name.chars().all(is_plain)).map(Into::into)
    }

    /// The element that stands for it in simplified HTML.
    pub fn simplified(&self) -> Option<&'static str> {
        const KEPT: [&str; 20] = [
            "a",
            "blockquote",
            "caption",
            "code",
            "em",
            "h1",
            "h2",
            "h3",
            "h4",
            "h5",
            "h6",
            "li",
            "ol",
            "p",
            "pre",
            "strong",
            "table",
            "td",
            "tr",
            "ul",
        ];
        Some(match self.name {
            "b" => "strong",
            "del" | "s" | "strike" => "del",
            "i" => "em",
            "kbd" | "samp" | "tt" => "code",
            "menu" => "ul",
            "th" => "td",
            "xmp" => "pre",
            "address" | "article" | "aside" | "center" | "dd" | "details" | "div" | "dl" | "dt"
            | "fieldset" | "figcaption" | "figure" | "footer" | "form" | "header" | "legend"
            | "main" | "nav" | "section" | "summary" => "div",
            name => return KEPT.into_iter().find(|kept| *kept == name),
        })
    }

    /// The open elements that it ends, and those beyond which it does not look for them.
    pub fn ends(&self) -> (&'static [&'static str], &'static [&'static str]) {
        match self.name {
            "li" => (&["li", "p"], &["ul", "ol", "menu", "nav", "table"]),
            "dd" | "dt" => (&["dd", "dt", "p"], &["dl", "table"]),
            "td" | "th" => (&["td", "th", "caption"], &["table"]),
            "tr" => (&["tr", "td", "th", "caption"], &["table"]),
            "tbody" | "tfoot" => (&["thead", "tbody", "tr", "caption"], &["table"]),
            "a" => (&["a"], &["table"]),
            _ if self.simplified().is_some_and(|name| !is_inline(name)) => {
                (&["p"], &["table", "button", "template", "svg"])
            }
            _ => (&[], &[]),
        }
    }
}

/// Of a simplified element.
pub(crate) fn is_inline(name: &str) -> bool {
    matches!(name, "a" | "code" | "del" | "em" | "strong")
}
