//! What a plugin has told the model. It is read from the history itself, and so follows resume,
//! fork, rewind and compaction.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::message::Message;
use harness_seams::session::History;
use memchr::memmem::Finder;
use xxhash_rust::xxh3::xxh3_64;

/// A text on one subject.
pub struct Telling {
    /// A later text on the same subject replaces it.
    pub subject: String,
    /// What the model is told.
    pub text: String,
}

impl Telling {
    fn version(&self) -> String {
        format!("{:08x}", xxh3_64(self.text.as_bytes()) >> 32)
    }
}

/// The messages of one source that are in a history.
pub struct Told {
    source: &'static str,
    revision: u64,
    /// How many messages have been looked at.
    count: usize,
    /// The newest, by subject.
    versions: BTreeMap<String, String>,
}

impl Told {
    /// Nothing yet. `source` is also the name of the messages' tag.
    pub fn new(source: &'static str) -> Self {
        Self { source, revision: 0, count: 0, versions: BTreeMap::new() }
    }

    /// Takes in what is new. Tells whether older messages have changed too.
    pub fn follow(&mut self, history: &History) -> bool {
        let is_revised = history.revision != self.revision || history.messages.len() < self.count;
        if is_revised {
            *self = Self { revision: history.revision, ..Self::new(self.source) };
        }
        let opening = format!("<{} for=", self.source);
        let finder = Finder::new(&opening);
        let likely =
            history.messages.iter().skip(self.count).filter(|it| finder.find(it).is_some());
        for message in likely.filter_map(|blob| blob.parse::<Message>().ok()) {
            if message.source == self.source {
                self.versions.extend(heading(&message.text(), &opening));
            }
        }
        self.count = history.messages.len();
        is_revised
    }

    /// Those that the history has a message on.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.versions.keys().map(String::as_str)
    }

    /// Whether the history has a message on this.
    pub fn knows(&self, subject: &str) -> bool {
        self.versions.contains_key(subject)
    }

    /// The message that tells this, unless it is the newest on its subject already.
    pub fn news(&self, telling: &Telling) -> Option<Message> {
        let (tag, version) = (self.source, telling.version());
        let replaces = match self.versions.get(&telling.subject) {
            Some(told) if *told == version => return None,
            Some(_) => "This replaces the earlier version.\n",
            None => "",
        };
        let (subject, text) = (json!(telling.subject), &telling.text);
        // What follows a closing tag in a file would seem to come from the user.
        let text = text.replace(&format!("</{tag}"), &format!("<\\/{tag}"));
        let text = format!("<{tag} for={subject} v=\"{version}\">\n{replaces}{text}\n</{tag}>");
        Some(Message::user(text).source(tag))
    }
}

/// The subject and the version.
fn heading(text: &str, opening: &str) -> Option<(String, String)> {
    let line = text.lines().next()?.strip_prefix(opening)?.strip_suffix("\">")?;
    let (subject, version) = line.rsplit_once(" v=\"")?;
    Some((serde_json::from_str(subject).ok()?, version.into()))
}
