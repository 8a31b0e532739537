//! Where logs are: `sessions/WORKSPACE/ID.jsonl`, so that one workspace's are found without
//! looking at the others.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use harness_sdk::prelude::*;
use harness_seams::session::events::SessionStart;
use harness_seams::session::{Event, Query, Summary};

const TITLE_CHARACTERS: usize = 80;
/// How many events may come before the first message, for it to give the title.
const TITLE_SEARCH: usize = 16;

#[derive(Clone)]
pub struct Shelf(Arc<Path>);

impl Shelf {
    pub fn new(root: PathBuf) -> Self {
        Self(root.into())
    }

    pub fn path(&self, workspace: &str, id: &str) -> PathBuf {
        self.folder(workspace).join(format!("{id}.jsonl"))
    }

    pub fn find(&self, id: &str) -> Result<PathBuf> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let mut paths = entries(&self.0).map(|folder| folder.join(format!("{id}.jsonl")));
        paths.find(|path| is_plain && path.is_file()).ok_or_else(|| {
            Error::new(code::NOT_FOUND, format!("there is no session `{id}`"))
                .at(self.0.display())
                .remedy("`harness sessions list` shows the ids")
        })
    }

    /// Reads only the first events of each log that it lists.
    pub fn list(&self, query: &Query) -> Result<Vec<Summary>> {
        let folders: Vec<PathBuf> = match &query.workspace {
            Some(workspace) => vec![self.folder(workspace)],
            None => entries(&self.0).collect(),
        };
        let logs = folders.iter().flat_map(|folder| entries(folder));
        let logs =
            logs.filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        let mut logs: Vec<_> =
            logs.filter_map(|path| Some((path.metadata().ok()?.modified().ok()?, path))).collect();
        logs.sort_unstable_by(|one, other| other.cmp(one));
        let summaries = logs.iter().filter_map(|(updated, path)| {
            let summary = summarise(path, *updated);
            if summary.is_none() {
                tracing::warn!(
                    "skipping {}, which does not begin as a session log does",
                    path.display()
                );
            }
            summary
        });
        let is_wanted = |summary: &Summary| {
            query.workspace.as_ref().is_none_or(|wanted| *wanted == summary.workspace)
        };
        Ok(summaries.filter(is_wanted).take(query.limit.unwrap_or(usize::MAX)).collect())
    }

    /// The workspace's own name, for people, and a hash of its path.
    fn folder(&self, workspace: &str) -> PathBuf {
        let name = workspace.rsplit('/').next().unwrap_or_default();
        let name: String = name
            .chars()
            .filter(|each| each.is_ascii_alphanumeric() || "-_".contains(*each))
            .take(40)
            .collect();
        // FNV-1a: the name is stored, so the hash must never change.
        let hash = workspace
            .bytes()
            .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        self.0.join(format!("{name}-{hash:08x}").trim_start_matches('-'))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn summarise(path: &Path, updated: SystemTime) -> Option<Summary> {
    let lines = BufReader::new(File::open(path).ok()?)
        .split(b'\n')
        .map_while(Result::ok)
        .take(TITLE_SEARCH);
    let mut events = lines.map(|line| serde_json::from_slice::<Event>(&line).ok());
    let start: SessionStart = events.next()??.get()?;
    let text = events
        .flatten()
        .find_map(|event| event.message)
        .map(|message| message.text())
        .unwrap_or_default();
    let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
    let title: String = words.take(TITLE_CHARACTERS).collect();
    let updated = format!("{:.0}", jiff::Timestamp::try_from(updated).ok()?);
    Some(Summary::new(path.file_stem()?.to_str()?, title.trim_end(), start.workspace, updated))
}
