//! Finds what is to be masked in a text, and names each find.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use harness_masks::form::{self, Label};
use harness_masks::{Values, touches_cut};
use harness_sdk::prelude::*;
use harness_seams::scope::SESSION;
use harness_seams::secrets::known;
use parking_lot::Mutex;
use siphasher::sip::SipHasher24;

use crate::Config;
use crate::detect::{Detector, Find};
use crate::exempt::{Anchors, Exempt};
use crate::key::{self, Key};
use crate::memory::Memory;

/// Beyond this many, a session's memory is dropped, and fills again as it reads.
const MAX_SESSIONS: usize = 256;

pub struct Masker {
    pub exempt: Exempt,
    detector: Detector,
    folder: PathBuf,
    key: OnceLock<Result<Key>>,
    sessions: Mutex<HashMap<String, Arc<Mutex<Memory>>>>,
}

/// The masker, for one call.
pub struct Pass {
    pub masker: Arc<Masker>,
    pub memory: Arc<Mutex<Memory>>,
    /// Where relative paths start, or empty.
    pub anchors: Anchors,
    own: Vec<harness_sdk::Secret>,
}

impl Masker {
    pub fn new(config: &Config, data: &Path) -> Result<Self> {
        Ok(Self {
            exempt: Exempt::new(&config.exempt)?,
            detector: Detector::new(&config.patterns, config.personal_data)?,
            folder: data.into(),
            key: OnceLock::new(),
            sessions: Mutex::default(),
        })
    }

    pub async fn pass(self: &Arc<Self>, cx: &Context) -> Result<Pass> {
        let (own, mut scope) = (known(cx).await?, Scope::clone(&cx.scope()));
        let memory = self.memory(scope.labels.remove(SESSION).unwrap_or_default());
        own.iter().for_each(|value| memory.lock().values.add(value.expose()));
        Ok(Pass { masker: self.clone(), memory, anchors: Anchors::of(&scope), own })
    }

    fn memory(&self, session: String) -> Arc<Mutex<Memory>> {
        let mut sessions = self.sessions.lock();
        if sessions.len() >= MAX_SESSIONS && !sessions.contains_key(&session) {
            sessions.extract_if(|_, _| true).next();
        }
        sessions.entry(session).or_insert_with(|| Arc::new(Mutex::new(Memory::new()))).clone()
    }

    /// The mask for a part of `text`.
    pub fn mask(&self, text: &str, find: &Find) -> Result<String> {
        let key = self.key.get_or_init(|| key::obtain(&self.folder)).clone()?;
        let hash = SipHasher24::new_with_key(&key).hash(text[find.range.clone()].as_bytes());
        Ok(form::mask(find.label, hash))
    }

    /// Masks these parts of `text`, and tells whether there were any.
    pub fn apply(&self, text: &mut String, finds: Vec<Find>) -> Result<bool> {
        if finds.is_empty() {
            return Ok(false);
        }
        let (mut masked, mut at) = (String::with_capacity(text.len()), 0);
        for find in merged(finds) {
            masked.extend([&text[at..find.range.start], &self.mask(text, &find)?]);
            at = find.range.end;
        }
        *text = masked + &text[at..];
        Ok(true)
    }
}

impl Pass {
    /// Only the harness's own keys.
    pub fn find_own(&self, text: &str) -> Vec<Find> {
        own_keys(&self.own, text)
    }

    /// All that is to be masked, in no order, and perhaps overlapping.
    pub fn find(&self, text: &str) -> Vec<Find> {
        let mut finds = self.masker.detector.find(text);
        let mut memory = self.memory.lock();
        for find in &finds {
            if find.is_whole && !touches_cut(text.as_bytes(), &find.range) {
                memory.learn(&text[find.range.clone()]);
            }
        }
        finds.extend(memory.values.find(text).into_iter().map(Find::secret));
        drop(memory);
        // A mask is never masked again.
        let masks: Vec<Range<usize>> =
            if finds.is_empty() { Vec::new() } else { form::find(text).collect() };
        finds.retain(|Find { range, .. }| {
            let around = masks.get(masks.partition_point(|mask| mask.end < range.end));
            around.is_none_or(|mask| mask.start > range.start)
        });
        finds
    }
}

/// Where `text` has one of `keys`.
pub fn own_keys(keys: &[harness_sdk::Secret], text: &str) -> Vec<Find> {
    let values = Values::from_iter(keys.iter().map(harness_sdk::Secret::expose));
    values.find(text).into_iter().map(Find::secret).collect()
}

/// In order, with overlapping finds made one.
pub fn merged(mut finds: Vec<Find>) -> Vec<Find> {
    finds.sort_by_key(|find| (find.range.start, find.label != Label::Secret));
    finds.dedup_by(|next, last| {
        let overlaps = next.range.start < last.range.end;
        if overlaps {
            last.range.end = last.range.end.max(next.range.end);
        }
        overlaps
    });
    finds
}
