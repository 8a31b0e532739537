//! Text in which `*` stands for anything.

/// The literal pieces between the stars. There is always one.
#[derive(Clone)]
pub struct Wild(Vec<String>);

impl Wild {
    /// `\*` is a star, and `\\` a backslash.
    pub fn parse(text: &str) -> Self {
        let mut characters = text.chars().peekable();
        std::iter::from_fn(|| {
            Some(match characters.next()? {
                '*' => None,
                '\\' => characters.next_if(|next| "*\\".contains(*next)).or(Some('\\')),
                character => Some(character),
            })
        })
        .collect()
    }

    /// The pattern that matches only `text`.
    pub fn escape(text: &str) -> String {
        text.replace('\\', r"\\").replace('*', r"\*")
    }

    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return self.start() == text };
        let inside = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        let after = |rest| {
            middle.iter().try_fold(rest, |rest: &str, piece| Some(rest.split_once(piece)?.1))
        };
        inside.and_then(after).is_some()
    }

    /// Whether it could match a text of which only the two ends are known.
    pub fn may_match(&self, start: &str, end: &str) -> bool {
        let is_open = self.literal().is_none();
        (self.start().starts_with(start) || is_open && start.starts_with(self.start()))
            && (self.end().ends_with(end) || is_open && end.ends_with(self.end()))
    }

    /// Its text, if it has no star.
    pub fn literal(&self) -> Option<&str> {
        (self.0.len() == 1).then(|| self.start())
    }

    pub fn is_star(&self) -> bool {
        self.0.len() > 1 && self.0.iter().all(String::is_empty)
    }

    /// What precedes the first star.
    pub fn start(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    /// What follows the last star.
    pub fn end(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

/// `None` is a star.
impl FromIterator<Option<char>> for Wild {
    fn from_iter<T: IntoIterator<Item = Option<char>>>(parts: T) -> Self {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        for part in parts {
            match part {
                Some(character) => piece.push(character),
                None => pieces.push(std::mem::take(&mut piece)),
            }
        }
        pieces.push(piece);
        Self(pieces)
    }
}
