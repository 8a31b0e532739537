//! Long text, a part at a time.

use std::collections::VecDeque;

use harness_sdk::prelude::*;
use parking_lot::Mutex;
use url::Url;

const KEPT_DOCUMENTS: usize = 4;

pub(crate) struct Document {
    pub text: String,
    /// Why the text stops short.
    pub cut: Option<String>,
}

impl Document {
    /// At most `limit` bytes from `offset`, and a note on what follows.
    pub fn part(&self, offset: usize, limit: usize) -> Result<String> {
        let (text, total) = (&self.text, self.text.len());
        if offset > 0 && offset >= total {
            let cause = format!("`offset` is {offset}, but the text has only {total} bytes");
            return Err(Error::new(code::INVALID, cause).remedy("leave it out to start again"));
        }
        let start = text.floor_char_boundary(offset);
        let rest = &text[start..];
        if rest.len() > limit {
            let most = &rest[..rest.floor_char_boundary(limit).max(rest.ceil_char_boundary(1))];
            let after = |mark| most.rfind(mark).filter(|at| *at >= most.len() / 2).map(|at| at + 1);
            let part = &most[..after('\n').or_else(|| after(' ')).unwrap_or(most.len())];
            let next = start + part.len();
            if next < total {
                return Ok(format!(
                    "{part}\n[{next} of {total} bytes. For more, use offset={next}.]"
                ));
            }
        }
        Ok(match &self.cut {
            Some(cause) => format!("{rest}\n[The rest was not read: {cause}.]"),
            None if rest.trim().is_empty() => "[There is no text. Scripts are not run.]".into(),
            None => rest.into(),
        })
    }
}

/// The session, and the URL that was asked for.
pub(crate) type Key = (String, Url);

/// The last few long documents, so that their parts fit together and cost one download.
#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<(Key, Arc<Document>)>>);

impl Recent {
    pub fn get(&self, key: &Key) -> Option<Arc<Document>> {
        self.0.lock().iter().find(|(each, _)| each == key).map(|(_, document)| document.clone())
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().retain(|(each, _)| each != key);
    }

    pub fn keep(&self, key: Key, document: Arc<Document>) {
        let mut kept = self.0.lock();
        kept.push_front((key, document));
        kept.truncate(KEPT_DOCUMENTS);
    }
}
