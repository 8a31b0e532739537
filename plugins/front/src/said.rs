//! The text of the message that the model is writing, as far as it has been shown.

/// What to show for a delta.
pub enum Advance<'a> {
    /// This follows what was shown. It may be nothing.
    More(&'a str),
    /// What was shown is void, and this is the answer so far.
    Anew(&'a str),
}

/// What a front end says before an [`Advance::Anew`].
pub const BROKE_OFF: &str = "the text above broke off; this is the new answer";

/// A retried answer starts again at offset 0. What it repeats is not shown twice.
#[derive(Default)]
pub struct Said(String);

impl Said {
    /// Takes a delta. After one that was missed, the rest comes with the whole message.
    pub fn delta(&mut self, offset: usize, text: &str) -> Advance<'_> {
        match self.0.get(offset..).filter(|seen| !seen.starts_with(text)) {
            Some(_) => self.replace_from(offset, text),
            None => Advance::More(""),
        }
    }

    /// Takes the whole message.
    pub fn whole(&mut self, text: &str) -> Advance<'_> {
        self.replace_from(0, text)
    }

    fn replace_from(&mut self, offset: usize, text: &str) -> Advance<'_> {
        let (shown, goes_on) = (self.0.len(), text.starts_with(&self.0[offset..]));
        self.0.replace_range(offset.., text);
        if goes_on { Advance::More(&self.0[shown..]) } else { Advance::Anew(&self.0) }
    }
}
