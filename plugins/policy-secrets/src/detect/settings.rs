//! Secrets that their place gives away: after a telling name, or in a URL.

use std::ops::Range;

use harness_masks::looks::{self, Name, is_mixed, is_random};

use super::{leading, trailing};

const MAX_NAME_BYTES: usize = 80;
const MAX_VALUE_BYTES: usize = 4096;
const CUTS: [&str; 2] = ["…", "[..."];

/// A value with one of these in it is a sample, or is filled in later.
const SAMPLE_PARTS: &[&str] = &[
    "${",
    "$(",
    "{{",
    "#{",
    "%(",
    "%s",
    "{}",
    "***",
    "...",
    "xxxx",
    "your_",
    "your-",
    "your ",
    "example",
    "changeme",
    "change_me",
    "change-me",
    "placeholder",
    "redacted",
    "masked-",
    "_here",
    "-here",
    "dummy",
];
const SAMPLES: &[&str] = &[
    "pass",
    "passwd",
    "password",
    "pwd",
    "secret",
    "token",
    "string",
    "required",
    "optional",
    "undefined",
    "default",
    "enabled",
    "disabled",
    "false",
    "true",
    "none",
    "null",
    "bar",
    "test",
];

/// How a value is written.
#[derive(Clone, Copy)]
struct Style {
    /// `NAME=value`, as in an environment.
    is_variable: bool,
    is_quoted: bool,
    /// Nothing follows but a comment, as in a config file and seldom in code.
    ends_line: bool,
    /// No space surrounds the `=`, as in a flag, a query or a connection string.
    is_tight: bool,
}

/// The values of `NAME=value`, `name: value`, `"name": "value"` and the like.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    memchr::memchr3_iter(b'=', b':', b'>', text.as_bytes()).filter_map(move |sign| {
        let read = if text.as_bytes()[sign] == b'>' { element } else { setting };
        let value = (sign >= next).then(|| read(text, sign))??;
        next = value.end;
        Some(value)
    })
}

fn setting(text: &str, sign: usize) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let (name, name_end) = name_before(text, sign)?;
    let kind = looks::name(name)?;
    let after_sign = match &bytes[sign..] {
        [b':', b':', ..] | [b'=', b'=', ..] => return None,
        [b':', b'=', ..] | [b'=', b'>', ..] => sign + 2,
        _ => sign + 1,
    };
    let mut start = after_sign + leading(&bytes[after_sign..], |it| it == b' ' || it == b'\t');
    let is_tight = bytes[sign] == b'=' && name_end == sign && start == sign + 1;
    let is_capitals = !name.bytes().any(|it| it.is_ascii_lowercase());
    let quote = ["\"", "'", "\\\""].into_iter().find(|quote| text[start..].starts_with(quote));
    start += quote.map_or(0, str::len);
    let scheme = ["Bearer ", "bearer ", "Basic ", "Token ", "token "]
        .into_iter()
        .find(|it| text[start..].starts_with(it));
    start += scheme.map_or(0, str::len);

    let line = &text[start..text.floor_char_boundary(start + MAX_VALUE_BYTES)];
    let line = &line[..memchr::memchr2(b'\n', b'\r', line.as_bytes()).unwrap_or(line.len())];
    let is_variable = is_tight && is_capitals;
    let value = match quote {
        Some(quote) => quoted(line, quote),
        None => bare(line, is_variable, is_tight),
    };
    let value = CUTS.iter().fold(value, |value, cut| value.split(cut).next().unwrap_or(value));
    let rest = line[value.len()..].trim_start();
    let ends_line =
        rest.is_empty() || rest.starts_with('#') || CUTS.iter().any(|it| rest.starts_with(it));
    // `NAME: word` sets a variable in a Compose file, while `NAME: Word` may declare a type.
    let is_word = value.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    let is_variable = is_variable || is_capitals && bytes[sign] == b':' && ends_line && is_word;
    let kind = if is_variable && name.ends_with("SECRET") { Name::Password } else { kind };
    let style = Style { is_variable, is_quoted: quote.is_some(), ends_line, is_tight };
    let is_secret = match scheme {
        Some(_) => {
            value.len() >= 12 && is_plausible(value) && is_generated(value) && !value.contains(' ')
        }
        None => is_secret(kind, is_capitals, value, style),
    };
    is_secret.then_some(start..start + value.len())
}

/// The text of `<name>value</name>`.
fn element(text: &str, sign: usize) -> Option<Range<usize>> {
    let (name, name_end) = name_before(text, sign)?;
    let kind = looks::name(name).filter(|_| text[..name_end - name.len()].ends_with('<'))?;
    let start = sign + 1;
    let end = start + leading(&text.as_bytes()[start..], |it| !matches!(it, b'<' | b'\n' | b'\r'));
    let style = Style { is_variable: false, is_quoted: true, ends_line: true, is_tight: true };
    (text[end..].starts_with("</") && is_secret(kind, false, &text[start..end], style))
        .then_some(start..end)
}

/// The name, and where it ends. Quotes, a bracket and spaces may lie between it and the sign.
fn name_before(text: &str, sign: usize) -> Option<(&str, usize)> {
    let from = sign.saturating_sub(MAX_NAME_BYTES);
    let before = &text.as_bytes()[from..sign];
    let before = &before[..before.len() - trailing(before, |it| it == b' ' || it == b'\t')];
    let before = [&b": &str"[..], b": str", b": string"]
        .iter()
        .find_map(|it| before.strip_suffix(*it))
        .unwrap_or(before);
    let end = before.len() - trailing(before, |it| matches!(it, b'"' | b'\'' | b'\\' | b']'));
    let length = trailing(&before[..end], |it| {
        it.is_ascii_alphanumeric() || matches!(it, b'_' | b'-' | b'.')
    });
    let name = text.get(from + end - length..from + end)?;
    // A path, as in a search's `src/token:12:`, or the user in a URL.
    let is_path = before[..end - length].ends_with(b"/") && text.as_bytes()[sign] == b':';
    let name = if before[..end - length].ends_with(b"\\") {
        name.strip_prefix('n').unwrap_or(name)
    } else {
        name
    };
    // In a search's `file-12-NAME`, only the last part counts for capitals.
    let numbered = name
        .rmatch_indices('-')
        .find(|(at, _)| name[..*at].ends_with(|it: char| it.is_ascii_digit()));
    let is_path = is_path && numbered.is_none() && text.as_bytes().get(sign + 1) != Some(&b' ');
    (!is_path && !name.ends_with("masked-secret"))
        .then(|| (numbered.map_or(name, |(at, _)| &name[at + 1..]), from + end))
}

fn quoted<'a>(line: &'a str, quote: &str) -> &'a str {
    let is_escaped = |at: usize| trailing(&line.as_bytes()[..at], |it| it == b'\\') % 2 == 1;
    let mut closings = line.match_indices(quote).map(|(at, _)| at);
    &line[..closings.find(|at| quote == "'" || !is_escaped(*at)).unwrap_or(line.len())]
}

fn bare(line: &str, is_variable: bool, is_tight: bool) -> &str {
    let ends_word = |(at, it): &(usize, char)| {
        // A quote inside a variable's value is part of it.
        let is_inside =
            is_variable && line[at + it.len_utf8()..].starts_with(char::is_alphanumeric);
        it.is_whitespace() || "\"'`".contains(*it) && !is_inside
    };
    let word = &line[..line.char_indices().find(ends_word).map_or(line.len(), |(at, _)| at)];
    let word = word.split("\\n").next().unwrap_or(word);
    if is_tight && !is_variable {
        return word.split(['&', ';']).next().unwrap_or(word);
    }
    if is_variable { word.trim_end_matches([';', ',', '\\']) } else { word }
}

fn is_secret(kind: Name, is_capitals: bool, value: &str, style: Style) -> bool {
    let bytes = value.as_bytes();
    if value.len() < 6 || !is_plausible(value) {
        return false;
    }
    if !style.is_quoted {
        let is_placed = style.is_tight || style.ends_line;
        if !is_placed || is_code(value, style) {
            return false;
        }
    }
    let has_space = value.contains(char::is_whitespace);
    match kind {
        Name::Password if style.is_variable => true,
        Name::Password if has_space => false,
        Name::Password => {
            let has_symbol = bytes.iter().any(|it| b"!@#$%^&*+=?~".contains(it));
            let is_phrase = value.len() >= 12
                && bytes.iter().all(|it| it.is_ascii_lowercase() || *it == b'-')
                && !value.contains("pass");
            let has_letter = bytes.iter().any(u8::is_ascii_alphabetic);
            is_mixed(bytes) || has_symbol && has_letter || is_phrase || is_random(bytes)
        }
        _ if has_space || !value.is_ascii() => false,
        Name::Token if style.is_variable => {
            is_mixed(bytes) && value.len() >= 8 || value.len() >= 16
        }
        Name::Token => value.len() >= 12 && is_generated(value),
        Name::Key => is_capitals && value.len() >= 20 && is_random(bytes),
    }
}

fn is_generated(value: &str) -> bool {
    let is_solid =
        |word: &str| word.len() >= 8 && word.bytes().filter(u8::is_ascii_digit).count() >= 4;
    is_random(value.as_bytes())
        || is_mixed(value.as_bytes()) && value.split(['-', '_', '.']).any(is_solid)
}

/// Whether a value without quotes is more likely an expression.
fn is_code(value: &str, style: Style) -> bool {
    let is_name = |it: u8| it.is_ascii_alphanumeric() || matches!(it, b'_' | b'.' | b':');
    let rest = &value.as_bytes()[leading(value.as_bytes(), is_name)..];
    let is_call = matches!(rest.first(), Some(b'(' | b'[')) && !is_random(value.as_bytes());
    if style.is_variable {
        return is_call || value.starts_with("process.env") || value.starts_with("os.");
    }
    let lower = value.to_ascii_lowercase();
    let names_itself =
        ["pass", "pwd", "secret", "token", "key", "auth"].iter().any(|it| lower.contains(it));
    let digits = value.bytes().filter(u8::is_ascii_digit).count();
    let is_type =
        ["u8", "16", "32", "64", "256"].iter().any(|it| value.contains(it)) && digits <= 3;
    let is_path = value.contains("::") || value.contains('.') && !is_random(value.as_bytes());
    is_call
        || value.ends_with([',', ';', ')', '{', '>', '\\', ']', '}', ':'])
        || value.starts_with(['&', '*', '!', '(', '[', '{', '|', '@', ':'])
        || value.contains("->")
        || rest.is_empty() && (is_path || is_type || names_itself && digits < 2)
}

/// Whether it is no sample, reference, path or address.
fn is_plausible(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    let is_wrapped = [('<', '>'), ('{', '}'), ('%', '%'), ('[', ']')]
        .iter()
        .any(|(open, close)| value.starts_with(*open) && value.ends_with(*close));
    let is_reference = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
            && !is_random(name.as_bytes())
    });
    let is_path = ["/", "./", "../", "~/"].iter().any(|it| value.starts_with(it))
        && (value.contains('.') || !is_random(value.as_bytes()));
    !(is_wrapped
        || is_reference
        || is_path
        || value.starts_with('<')
        || value.contains("://")
        || value.starts_with("-----")
        || SAMPLES.contains(&lower.as_str())
        || SAMPLE_PARTS.iter().any(|part| lower.contains(part)))
}

/// Whether a variable of the environment holds a secret.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let style = Style { is_variable: true, is_quoted: true, ends_line: true, is_tight: true };
    looks::name(name).is_some_and(|kind| {
        value.contains("PRIVATE KEY") || is_secret(kind, true, value.trim(), style)
    })
}

/// The passwords in `scheme://user:password@host`, and the tokens in `scheme://token@host`.
pub fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let start = at + "://".len();
        let rest = &text.as_bytes()[start..text.len().min(start + MAX_VALUE_BYTES)];
        let length = leading(rest, |it| !it.is_ascii_whitespace() && !b"/\"'`<>\\".contains(&it));
        let (user, _host) = text.get(start..start + length)?.rsplit_once('@')?;
        let Some((name, password)) = user.split_once(':') else {
            let is_token = user.len() >= 20 && user.bytes().all(|it| it.is_ascii_alphanumeric());
            return (is_token && is_random(user.as_bytes())).then_some(start..start + user.len());
        };
        // In `host:8080?to=a@b`, what follows the colon is a port.
        let after_digits = password.trim_start_matches(|it: char| it.is_ascii_digit());
        let is_port =
            after_digits.len() < password.len() && after_digits.starts_with(['?', '#', ',']);
        let is_secret =
            password.len() >= 3 && !is_port && !name.contains(['?', '[']) && is_plausible(password);
        is_secret.then_some(start + name.len() + 1..start + user.len())
    })
}
