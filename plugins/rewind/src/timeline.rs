//! A session's turns and rewinds, and what each did to the files.
//!
//! Files have one timeline, on which a rewind is one more change. Going back to a moment takes back
//! every change since, so it works the same whatever was rewound in between.

use std::collections::BTreeMap;

use harness_sdk::prelude::*;
use harness_seams::fs::snapshots::Stretch;
use harness_seams::message::{Message, Part as Piece};
use harness_seams::session::events::{TurnStart, UserMessage};
use harness_seams::session::{Event, EventData, Read, Session};

use crate::events::{After, Before, Begin, ByFolder, End, Part};

const TITLE_CHARACTERS: usize = 70;

#[derive(Default)]
pub struct Timeline {
    pub turns: Vec<Turn>,
    /// Those that have not been undone, oldest first.
    pub rewinds: Vec<Rewound>,
    pub records: Vec<Record>,
}

pub struct Turn {
    pub number: u64,
    /// Of its `turn/start`.
    pub seq: u64,
    pub prompt: String,
    /// It is part of the conversation as that is now.
    pub stands: bool,
}

pub struct Rewound {
    /// Of its `rewind/begin`.
    pub seq: u64,
    pub to: u64,
    pub part: Part,
    /// What it left for the model.
    pub note: String,
}

/// The snapshots around one turn or rewind.
pub struct Record {
    pub seq: u64,
    /// `None` for a rewind.
    pub turn: Option<u64>,
    pub world: Option<String>,
    pub stretches: BTreeMap<String, Stretch>,
    pub missed: ByFolder,
}

impl Timeline {
    /// Of the session with this id, or else of the scope's.
    pub async fn read(cx: &Context, id: Option<String>) -> Result<Self> {
        let request = Read::new().id(id);
        let types =
            [TurnStart::TYPE, UserMessage::TYPE, Before::TYPE, After::TYPE, Begin::TYPE, End::TYPE];
        let mut timeline = Self::default();
        events(cx, request.clone(), &types).await?.iter().for_each(|event| timeline.add(event));
        let standing = events(cx, request.standing(true), &[TurnStart::TYPE]).await?;
        for turn in &mut timeline.turns {
            turn.stands = standing.binary_search_by_key(&turn.seq, |event| event.seq).is_ok();
        }
        Ok(timeline)
    }

    fn add(&mut self, event: &Event) {
        let seq = event.seq;
        if let Some(start) = event.get::<TurnStart>() {
            self.turns.push(Turn { number: start.turn, seq, prompt: String::new(), stands: false });
        } else if let Some(before) = event.get::<Before>() {
            self.records.push(Record::new(seq, self.turns.last().map(|turn| turn.number), before));
        } else if let Some(Begin { to, part, before }) = event.get() {
            self.records.push(Record::new(seq, None, before));
            if self.rewinds.pop_if(|undone| undone.seq == to).is_none() {
                self.rewinds.push(Rewound { seq, to, part, note: String::new() });
            }
        } else if let Some((after, record)) = event.get::<After>().zip(self.records.last_mut()) {
            for (folder, stretch) in &mut record.stretches {
                stretch.after = after.snapshots.get(folder).cloned();
            }
        } else if let Some((end, record)) = event.get::<End>().zip(self.records.last_mut()) {
            record.stretches = end.stretches;
            if let Some(rewound) = self.rewinds.last_mut().filter(|it| it.seq == record.seq) {
                rewound.note = end.note;
            }
        } else if let Some((message, turn)) = event.message.as_ref().zip(self.turns.last_mut())
            && event.kind == UserMessage::TYPE
            && message.source.is_empty()
            && turn.prompt.is_empty()
        {
            turn.prompt = typed(message);
        }
    }

    /// The newest turn of which this part has not been taken back.
    pub fn last_turn(&self, part: Part) -> Option<&Turn> {
        self.turns.iter().rfind(|turn| {
            let mut of_files = self.rewinds.iter().filter(|rewound| rewound.part.has_files());
            match part {
                Part::Files => !of_files.any(|it| (it.to..it.seq).contains(&turn.seq)),
                _ => turn.stands,
            }
        })
    }

    pub fn since(&self, seq: u64) -> &[Record] {
        &self.records[self.records.partition_point(|record| record.seq < seq)..]
    }
}

impl Turn {
    /// The start of its prompt, as one line.
    pub fn title(&self) -> String {
        let words =
            self.prompt.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
        let mut characters = words.skip(1);
        let title: String = characters.by_ref().take(TITLE_CHARACTERS).collect();
        title + if characters.next().is_some() { "…" } else { "" }
    }
}

impl Record {
    fn new(seq: u64, turn: Option<u64>, Before { snapshots, missed, world }: Before) -> Self {
        let stretches = snapshots.into_iter().map(|(folder, id)| (folder, Stretch::new(id)));
        Self { seq, turn, world, stretches: stretches.collect(), missed }
    }

    /// Whether it changed files, or may have.
    pub fn has_changes(&self) -> bool {
        self.stretches.values().any(|it| it.after.as_ref() != Some(&it.before))
    }
}

/// Each folder's stretches, oldest first. Fails if some are on another machine than `world`.
pub fn by_folder(
    records: &[Record],
    world: Option<&String>,
) -> Result<BTreeMap<String, Vec<Stretch>>> {
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for record in records.iter().filter(|record| record.has_changes()) {
        if record.world.as_ref() != world {
            let place = record.world.as_ref().map_or("this machine".into(), |it| format!("`{it}`"));
            return Err(Error::config(format!(
                "those files are on {place}, and this run's are not"
            ))
            .remedy("use the profile and flags that the session had"));
        }
        for (folder, stretch) in &record.stretches {
            folders.entry(folder.clone()).or_default().push(stretch.clone());
        }
    }
    Ok(folders)
}

/// The events of these types.
pub async fn events(cx: &Context, request: Read, types: &[&str]) -> Result<Vec<Event>> {
    let types = Vec::from_iter(types.iter().map(ToString::to_string));
    let mut batches = cx.service::<Session>().read(request.types(types)).await?;
    let mut events = Vec::new();
    while let Some(lines) = batches.try_next().await? {
        events.extend(lines.iter().filter_map(|line| line.parse::<Event>().ok()));
    }
    Ok(events)
}

/// What the person typed, without what was attached to it.
fn typed(message: &Message) -> String {
    let text = message.parts.iter().find_map(|part| match part {
        Piece::Text(text) => Some(&text.text),
        _ => None,
    });
    Some(&message.shown).filter(|shown| !shown.is_empty()).or(text).cloned().unwrap_or_default()
}
