//! What a paragraph's runs, symbols and equations add to its text. Unmarked, ½ would read as 12, and a struck price as current.

use super::{Step, attribute};

const STRUCK: &str = "~~";
/// The Symbol font has these in the places of `A` to `Z`, and of `a` to `z`.
const GREEK: [&str; 2] = ["ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", "αβχδεφγηιϕκλμνοπθρστυϖωξψζ"];
/// The parts of an equation, with what opens and closes each.
const MATH: [(&str, &str, &str); 7] = [
    ("num", "(", ")/"),
    ("den", "(", ")"),
    ("sup", "^(", ")"),
    ("sub", "_(", ")"),
    ("rad", "√(", ")"),
    ("deg", "degree ", " of "),
    ("d", "(", ")"),
];

#[derive(Default)]
pub struct Line {
    is_text: bool,
    run: Format,
    /// That of the last run that had text.
    last: Format,
    /// For each open part of an equation: where its mark begins and ends, and what closes it.
    math: Vec<(usize, usize, String)>,
}

#[derive(Clone, Copy, Default)]
struct Format {
    is_hidden: bool,
    is_raised: bool,
    is_struck: bool,
}

impl Line {
    pub fn add(&mut self, step: Step, text: &mut String) {
        let is_on = |tag| !["0", "false", "off"].contains(&&*attribute(tag, "val"));
        let math = |name| MATH.iter().find(|it| it.0 == name);
        match step {
            Step::Open("r", _) => self.run = Format::default(),
            Step::Open("vanish", tag) => self.run.is_hidden = is_on(tag),
            Step::Open("strike" | "dstrike", tag) => self.run.is_struck |= is_on(tag),
            Step::Open("vertAlign", tag) => {
                self.run.is_raised = attribute(tag, "val") == "superscript";
            }
            Step::Open("tab", _) => text.push('\t'),
            Step::Open("br" | "cr", _) => text.push('\n'),
            Step::Open("noBreakHyphen", _) => self.write("-", text),
            Step::Open("sym", tag) => {
                let sign = symbol(&attribute(tag, "font"), &attribute(tag, "char"));
                self.write(&sign.unwrap_or(char::REPLACEMENT_CHARACTER).to_string(), text);
            }
            Step::Open("t", _) => self.is_text = true,
            Step::Close("t") => self.is_text = false,
            Step::Text(more) if self.is_text => self.write(more, text),
            Step::Open("begChr", tag) if text.ends_with('(') => {
                text.pop();
                *text += &attribute(tag, "val");
            }
            Step::Open("endChr", tag) => {
                self.math.last_mut().into_iter().for_each(|it| it.2 = attribute(tag, "val"));
            }
            Step::Open(name, _) if let Some((_, opening, closing)) = math(name) => {
                self.math.push((text.len(), text.len() + opening.len(), (*closing).into()));
                *text += opening;
            }
            Step::Close(name) if math(name).is_some() => match self.math.pop() {
                Some((start, end, _)) if end == text.len() && text.is_char_boundary(start) => {
                    text.truncate(start);
                }
                part => text.extend(part.map(|it| it.2)),
            },
            _ => {}
        }
    }

    fn write(&mut self, more: &str, text: &mut String) {
        if self.run.is_hidden {
            return;
        }
        // Word splits a run wherever it was once edited.
        let last = if text.is_empty() { Format::default() } else { self.last };
        if self.run.is_raised && !last.is_raised && crate::is_exponent(more) {
            text.push('^');
        }
        if !self.run.is_struck {
            *text += more;
        } else if last.is_struck && text.ends_with(STRUCK) {
            text.insert_str(text.len() - STRUCK.len(), more);
        } else {
            text.extend([STRUCK, more, STRUCK]);
        }
        self.last = self.run;
    }
}

/// A character that is given by its place in a font of signs.
fn symbol(font: &str, code: &str) -> Option<char> {
    let code = u32::from_str_radix(code, 16).ok()?;
    let place = u8::try_from(code & !0xF000);
    Some(match (font, place) {
        ("Symbol", Ok(place @ b'A'..=b'Z')) => GREEK[0].chars().nth((place - b'A').into())?,
        ("Symbol", Ok(place @ b'a'..=b'z')) => GREEK[1].chars().nth((place - b'a').into())?,
        ("Symbol", Ok(place @ (b' ' | b'%' | b'('..=b'?' | 0xB0 | 0xB1))) => place.into(),
        ("Symbol", Ok(0xA3)) => '≤',
        ("Symbol", Ok(0xA5)) => '∞',
        ("Symbol", Ok(0xAE)) => '→',
        ("Symbol", Ok(0xB3)) => '≥',
        ("Symbol", Ok(0xB4)) => '×',
        ("Symbol", Ok(0xB7)) => '•',
        ("Symbol", Ok(0xB8)) => '÷',
        ("Symbol", Ok(0xB9)) => '≠',
        ("Symbol", Ok(0xBB)) => '≈',
        ("Wingdings", Ok(0x6F | 0xA8)) => '☐',
        ("Wingdings", Ok(0xFB)) => '✗',
        ("Wingdings", Ok(0xFC)) => '✓',
        ("Wingdings", Ok(0xFD)) => '☒',
        ("Wingdings", Ok(0xFE)) => '☑',
        (_, Err(_)) if code < 0xE000 => char::from_u32(code)?,
        _ => return None,
    })
}
