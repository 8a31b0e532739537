//! Pieces of a page.

use std::sync::LazyLock;

use regex_lite::Regex;

pub struct Page(pub String);

impl Page {
    pub fn new(title: &str, about: &str) -> Self {
        let mut page = Self("<!-- Written by `cargo xtask reference`. Do not edit. -->\n".into());
        page.heading(1, title);
        page.paragraph(about);
        page
    }

    pub fn heading(&mut self, level: usize, text: &str) {
        self.paragraph(&format!("{} {text}", "#".repeat(level)));
    }

    pub fn paragraph(&mut self, text: &str) {
        if !text.is_empty() {
            self.0 += &format!("\n{text}\n");
        }
    }

    /// Leaves out a column that is empty, and the whole table if all are.
    pub fn table<const N: usize>(&mut self, head: [&str; N], rows: &[[String; N]]) {
        let is_used = |at: &usize| rows.iter().any(|row| !row[*at].is_empty());
        let columns: Vec<_> = (0..N).filter(is_used).collect();
        let line = |row: [&str; N]| {
            let cells = columns.iter().map(|at| one_line(row[*at]).replace('|', "\\|"));
            format!("\n| {} |", join(cells, " | "))
        };
        if !columns.is_empty() {
            self.0 += &format!("{}\n|{}", line(head), "---|".repeat(columns.len()));
            self.0.extend(rows.iter().map(|row| line(row.each_ref().map(String::as_str))));
            self.0 += "\n";
        }
    }
}

pub fn join(parts: impl IntoIterator<Item = String>, between: &str) -> String {
    parts.into_iter().collect::<Vec<_>>().join(between)
}

pub fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

/// A link to a heading of `page`.
pub fn link(text: &str, page: &str, heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    format!("[{text}]({page}#{})", kept.collect::<String>().to_lowercase().replace(' ', "-"))
}

/// A doc comment without its examples, and without its links, which only rustdoc can follow.
pub fn prose(doc: &str) -> String {
    #[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[(`[^`]+`)\](?:\([^)]*\))?|\[([\w ]+)\]\([^)]*\)").unwrap());
    LINK.replace_all(doc.split("```").next().unwrap_or_default().trim(), "$1$2").into()
}

fn one_line(text: &str) -> String {
    join(text.split_whitespace().map(Into::into), " ")
}
