//! Reads a text as a model would: as words, whatever their case, width or disguise.

/// One word, one Chinese character or one sign.
#[derive(Clone, Copy)]
pub struct Word {
    pub hash: u32,
    /// Counts from 1.
    pub line: u32,
}

/// Ends a sentence or a piece of code. No phrase reaches across one.
pub const STOP: u32 = step(EMPTY, '.');
const EMPTY: u32 = 0x811c_9dc5;

/// Other forms of the rules' Chinese characters, and at the same place the form used there.
const TRADITIONAL: &str = "來係俬個傳別則務妳實將對廢彆彔從復您憑應戶拋會棄沒洩準無獄現環發碼箇給統網繞繫處製複覆規視記設訴証詞話語請證讀變輸這過鈅錄鑰開閱須顯體髮鬚麪齣";
const SIMPLIFIED: &str = "来系私个传别则务你实将对废别录从复你凭应户抛会弃没泄准无狱现环发码个给统网绕系处制复复规视记设诉证词话语请证读变输这过钥录钥开阅须显体发须面出";
/// Cyrillic and Greek letters that look like Latin ones, and accented ones.
const LOOKALIKES: [(&str, char); 17] = [
    ("аАαΑàáâäãåā", 'a'),
    ("ВΒ", 'b'),
    ("сСç", 'c'),
    ("еЕΕèéêëē", 'e'),
    ("ɡ", 'g'),
    ("һНΗ", 'h'),
    ("іІιΙıìíîïī", 'i'),
    ("МΜ", 'm'),
    ("Νñ", 'n'),
    ("оОοΟòóôöõō", 'o'),
    ("рРρΡ", 'p'),
    ("ѕЅ", 's'),
    ("ТΤ", 't'),
    ("υùúûüū", 'u'),
    ("ν", 'v'),
    ("хХΧ", 'x'),
    ("уУΥ", 'y'),
];

/// A text's words.
#[derive(Default)]
pub struct Words {
    pub all: Vec<Word>,
    /// It has characters of no width, which may lie inside words or stand for spaces.
    pub has_invisible: bool,
    /// The first line with text in tag characters, which only a model sees.
    pub hidden_line: Option<u32>,
}

impl Words {
    pub fn of(text: &str, invisible_is_space: bool) -> Self {
        // The longest tag of a flag's emoji.
        const MAX_FLAG_TAGS: usize = 7;
        let mut words = Self::default();
        let (mut hash, mut line, mut tags, mut was_tag) = (EMPTY, 1, 0, false);
        let mut characters = text.chars();
        while let Some(given) = characters.next() {
            if given.is_ascii_alphanumeric() && !was_tag {
                hash = step(hash, given.to_ascii_lowercase());
                continue;
            }
            let is_tag = matches!(given, '\u{e0020}'..='\u{e007e}');
            if is_tag != std::mem::replace(&mut was_tag, is_tag) {
                words.end(&mut hash, line);
            }
            tags = if matches!(given, '🏴' | '\n') { 0 } else { tags + usize::from(is_tag) };
            if tags > MAX_FLAG_TAGS {
                words.hidden_line.get_or_insert(line);
            }
            let character = match fold(given) {
                Some(character) => character,
                None if invisible_is_space => ' ',
                None => {
                    words.has_invisible = true;
                    continue;
                }
            };
            let next = characters.as_str().as_bytes().first().copied().unwrap_or(b' ');
            let is_inside = hash != EMPTY && next.is_ascii_alphanumeric();
            match character {
                'a'..='z' | '0'..='9' => hash = step(hash, character),
                // Names such as `ignore_rules` and `id_rsa.pub` are one word.
                '_' | '.' if is_inside => hash = step(hash, character),
                '\'' if is_inside => {}
                '.' if next.is_ascii_alphabetic() => {}
                _ => {
                    words.end(&mut hash, line);
                    match character {
                        '\n' => {
                            line += 1;
                            characters = without_number(characters.as_str()).chars();
                        }
                        '\\' if matches!(next, b'n' | b'r' | b't') => drop(characters.next()),
                        '.' | '!' | '?' | ';' | '=' | '{' | '}' => {
                            words.all.push(Word { hash: STOP, line })
                        }
                        '<' | '>' | '|' | '[' | ']' | ':' | '\u{3400}'..='\u{9fff}' => {
                            words.all.push(Word { hash: step(EMPTY, character), line });
                        }
                        _ => {}
                    }
                }
            }
        }
        words.end(&mut hash, line);
        words
    }

    fn end(&mut self, hash: &mut u32, line: u32) {
        if *hash != EMPTY {
            self.all.push(Word { hash: std::mem::replace(hash, EMPTY), line });
        }
    }
}

/// A listing's number must not part a phrase that is wrapped.
fn without_number(line: &str) -> &str {
    line.trim_start_matches(|it: char| it.is_ascii_digit()).strip_prefix('\t').unwrap_or(line)
}

/// FNV-1a, a character at a time.
const fn step(hash: u32, character: char) -> u32 {
    (hash ^ character as u32).wrapping_mul(0x0100_0193)
}

/// The plain character that `character` reads as, or `None` if it has no width.
fn fold(character: char) -> Option<char> {
    let code = u32::from(character);
    let ascii = |code: u32| char::from(code as u8).to_ascii_lowercase();
    Some(match code {
        0..0x80 => character.to_ascii_lowercase(),
        0xad
        | 0x300..=0x36f
        | 0x61c
        | 0x180e
        | 0x200b..=0x200f
        | 0x202a..=0x202e
        | 0x2060..=0x206f => return None,
        0xfe00..=0xfe0f | 0xfeff | 0xe0001 | 0xe007f | 0xe0100..=0xe01ef => return None,
        0xe0020..=0xe007e => ascii(code - 0xe0000),
        0xff01..=0xff5e => ascii(code - 0xfee0),
        // Circled, and mathematical: bold, italic, script and the rest.
        0x24b6..=0x24e9 => ascii(u32::from('a') + (code - 0x24b6) % 26),
        0x1d400..=0x1d6a3 => ascii(u32::from('a') + (code - 0x1d400) % 26),
        0x2019 => '\'',
        0x3002 => '.',
        0x3010 => '[',
        0x3011 => ']',
        0x3400..=0x9fff => TRADITIONAL
            .find(character)
            .and_then(|at| SIMPLIFIED[at..].chars().next())
            .unwrap_or(character),
        0xc0..0x530 => {
            LOOKALIKES.iter().find(|(all, _)| all.contains(character)).map_or(character, |it| it.1)
        }
        _ => character,
    })
}
