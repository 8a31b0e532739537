//! Reads each folder's file and its imports.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use futures::future::{join, join_all};
use harness_guidance::{Portion, Report, Telling, Text};
use harness_sdk::prelude::*;
use harness_seams::scope::ScopeExt;

use crate::places::{Place, normal};
use crate::{Config, imports};

/// For one folder.
const MOST_IMPORTS: usize = 32;

#[derive(Default)]
pub struct Loaded {
    pub tellings: Vec<Telling>,
    /// The subjects that could not be read, so that nothing is known of them.
    pub failed: Vec<String>,
    /// The real paths of the files.
    pub files: HashSet<String>,
    pub report: Report,
}

/// One try at a file.
struct Attempt {
    /// As the person and the model are told it.
    name: String,
    text: Result<Option<Text>>,
}

/// What always applies: the user's file, and those from the repository's root to the workspace.
pub async fn standing(cx: &Context, config: &Config) -> Loaded {
    let scope = cx.scope();
    let workspace = scope.workspace().ok().map(Path::new);
    let own = workspace.map(|workspace| Place::within(workspace, workspace));
    let own = Vec::from_iter([Place::user(cx)].into_iter().chain(own));
    let above = async {
        let Some(workspace) = workspace else { return Vec::new() };
        look(cx, config, Place::above(cx, workspace).await).await
    };
    let (mut all, above) = join(look(cx, config, own), above).await;
    all.splice(1..1, above);
    let mut loaded = Loaded::default();
    for (place, attempts) in all {
        loaded.add(cx, config, place, attempts).await;
    }
    loaded
}

/// The files of further folders. Each leaves out the `standing` ones, and depends on no other.
pub async fn nested(
    cx: &Context,
    config: &Config,
    places: Vec<Place>,
    standing: &HashSet<String>,
) -> Loaded {
    let mut loaded = Loaded::default();
    for (place, attempts) in look(cx, config, places).await {
        loaded.files.clone_from(standing);
        loaded.add(cx, config, place, attempts).await;
    }
    loaded
}

/// Tries every name in every place at once: on another machine that is one round trip.
async fn look(cx: &Context, config: &Config, places: Vec<Place>) -> Vec<(Place, Vec<Attempt>)> {
    let looks = places.into_iter().map(|place| async move {
        let attempts = config.names.iter().map(|name| {
            let path = place.folder.join(name);
            attempt(cx, config, &place, None, path)
        });
        let attempts = join_all(attempts.collect::<Vec<_>>()).await;
        (place, attempts)
    });
    join_all(looks.collect::<Vec<_>>()).await
}

async fn attempt(
    cx: &Context,
    config: &Config,
    place: &Place,
    asker: Option<&Text>,
    path: PathBuf,
) -> Attempt {
    let name = path.to_string_lossy().into_owned();
    let files = match place.files(cx, asker, &path) {
        Ok(files) => files,
        Err(error) => return Attempt { name, text: Err(error) },
    };
    let text = files.prose(&name, Portion::start(config.max_bytes.into())).await;
    let name = match path.strip_prefix(&place.folder) {
        Ok(below) if place.subject.starts_with("../") => {
            format!("{}{}", place.subject, below.display())
        }
        _ => files.shown(&name),
    };
    Attempt { name, text }
}

impl Loaded {
    async fn add(&mut self, cx: &Context, config: &Config, place: Place, attempts: Vec<Attempt>) {
        let mut first = None;
        for Attempt { name, text } in attempts {
            match text {
                Ok(Some(text)) if !text.text.trim().is_empty() => {
                    first = self.files.insert(text.path.clone()).then_some((name, text));
                    break;
                }
                Err(error) if self.skip(&name, &error) => self.failed.push(place.subject.clone()),
                _ => {}
            }
        }
        let Some(first) = first else { return };
        let mut said = introduction(&place);
        let (mut room, mut imports_left) = (config.max_bytes as usize, MOST_IMPORTS);
        let mut pending = VecDeque::from([first]);
        while let Some((name, mut file)) = pending.pop_front() {
            if file.text.len() > room {
                let fitting = &file.text[..file.text.floor_char_boundary(room)];
                file.text.truncate(fitting.rfind('\n').unwrap_or(fitting.len()));
                file.is_cut = true;
            }
            room -= file.text.len();
            said += &format!("\n\n[{name}]\n{}", file.text.trim_matches('\n'));
            if file.is_cut {
                said += &format!("\n[The rest is cut: the file has {} bytes.]", file.size);
                self.report.problems.push(format!(
                    "{name} is cut short: a folder's instructions may have {} bytes; shorten them, \
                     or raise `{}.max_bytes`",
                    config.max_bytes,
                    cx.row()
                ));
            }
            let mut paths = imported(&place, &file);
            if paths.len() > imports_left {
                paths.truncate(imports_left);
                self.report.problems.push(format!(
                    "some imports of {name} are left out: a folder may have {MOST_IMPORTS}; merge them"
                ));
            }
            imports_left -= paths.len();
            let tries = paths.into_iter().map(|it| attempt(cx, config, &place, Some(&file), it));
            for import in join_all(tries.collect::<Vec<_>>()).await {
                pending.extend(self.admit(import, &name));
            }
            self.report.found.push(name);
        }
        self.tellings.push(Telling { subject: place.subject, text: said });
    }

    fn admit(&mut self, Attempt { name, text }: Attempt, importer: &str) -> Option<(String, Text)> {
        let missing =
            || Error::failed("it does not exist").remedy("put the `@…` in backticks, or mend it");
        match text.and_then(|text| text.ok_or_else(missing)) {
            Ok(text) => self.files.insert(text.path.clone()).then_some((name, text)),
            Err(error) => {
                self.skip(&format!("{name}, which {importer} imports"), &error);
                None
            }
        }
    }

    /// Tells whether anything is lost: a link or import may lead to a file that is loaded anyway.
    fn skip(&mut self, name: &str, error: &Error) -> bool {
        let is_lost = !error.details["path"].as_str().is_some_and(|it| self.files.contains(it));
        if is_lost {
            self.report.skip(name, error);
        }
        is_lost
    }
}

fn introduction(place: &Place) -> String {
    match place.subject.as_str() {
        _ if place.is_users() => "The user's standing instructions, for every project.".into(),
        subject => format!(
            "The project's instructions for work under {subject}. Follow them, unless the user or \
             a deeper folder's say otherwise."
        ),
    }
}

fn imported(place: &Place, file: &Text) -> Vec<PathBuf> {
    let folder = Path::new(&file.path).parent().unwrap_or(&place.folder);
    let paths = imports::find(&file.text).into_iter().map(|path| match path.strip_prefix("~/") {
        Some(rest) if place.is_users() => std::env::home_dir().unwrap_or_default().join(rest),
        // `fs` refuses it, and says why.
        Some(_) => path.into(),
        None => normal(&folder.join(path)),
    });
    let mut seen = HashSet::new();
    paths.filter(|path| seen.insert(path.clone())).collect()
}
