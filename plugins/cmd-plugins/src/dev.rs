//! `plugins dev`: adds a plugin again at each save. Running agents swap it in by themselves.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant, SystemTime};

use harness_sdk::NoConfig;
use harness_sdk::command::{Commands, Invocation, MAIN, printable};
use harness_sdk::host::{Host, Reload};
use harness_sdk::prelude::*;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::install::install;
use crate::request::Request;
use crate::source::Source;
use crate::tree;

mod guard;

/// A save is often several writes and a rename. It is over after this long without one.
const QUIET: Duration = Duration::from_millis(80);
/// Something that writes without pause must not hold a build off for ever.
const MAX_DELAY: Duration = Duration::from_secs(2);

pub async fn run(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let (watching, canceller) = cx.cancellable()?;
    let request = Request::new(&watching, invocation).await?;
    let talks = !request.has("watch") && io::stdin().is_terminal() && io::stdout().is_terminal();
    let may_edit = request.has("agent-edits");
    let dev = cx.blocking(move || Dev::begin(request)).await?;
    let folder = dev.folder.clone();
    let watched = cx.blocking(move || dev.watch());
    if !talks {
        tell(&guard::unguarded(&folder));
        return watched.await.map(|()| 0);
    }
    let status = talk(&cx, &folder, may_edit).await;
    canceller.cancel();
    watched.await.and(status)
}

async fn talk(cx: &Context, folder: &Path, may_edit: bool) -> Result<u8> {
    let everything = Reload::new().whole_profile(true).keep(vec![cx.row().to_owned()]);
    let changes = cx.service::<Host>().reload(everything).await?;
    changes.into_iter().filter_map(|change| change.error).for_each(|it| tracing::warn!("{it}"));
    let commands = cx.list::<Commands>().await?;
    let main = commands.iter().find(|command| command.item.name == MAIN).ok_or_else(|| {
        Error::config("this profile has no front end to open").remedy("add `--watch`")
    })?;
    let (cx, what_holds) = guard::admit(cx, folder, may_edit).await?;
    tell(&what_holds);
    main.item.run.call(&cx, &Invocation::new()).await
}

type Snapshot = Vec<(PathBuf, u64, Option<SystemTime>)>;

struct Dev {
    request: Request,
    folder: PathBuf,
    watcher: RecommendedWatcher,
    stirred: Receiver<()>,
    /// The source as it was before the last build began, so that a save during it is not lost.
    built: Snapshot,
    /// The plugin has been enabled, and the user told so.
    is_announced: bool,
}

impl Dev {
    fn begin(request: Request) -> Result<Self> {
        let word = request.argument()?.unwrap_or(".");
        let Source::Folder { path: folder, .. } = Source::parse(&request, word, false)? else {
            return Err(Error::config("only a folder can be watched")
                .remedy("name the folder of the plugin's source"));
        };
        let (stir, stirred) = channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Our own reading would wake us too.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                let _ = stir.send(());
            }
        })?;
        let built = Snapshot::new();
        let mut dev = Self { request, folder, watcher, stirred, built, is_announced: false };
        if !["Cargo.toml", crate::artifact::PROCESS_FILE]
            .iter()
            .any(|it| dev.folder.join(it).exists())
        {
            // For the error that says so, before a folder of any size is walked.
            dev.install()?;
        }
        dev.built = dev.survey()?;
        match dev.install() {
            // No save will bring cargo, or make the name a legal one.
            Err(error) if error.is(code::CONFIG) || error.is(code::CANCELLED) => return Err(error),
            Err(error) => tracing::error!("{error}"),
            Ok(()) => {}
        }
        dev.request.quiet = true;
        tell(&format!("Watching {}", dev.folder.display()));
        Ok(dev)
    }

    /// Until the command is cancelled.
    fn watch(mut self) -> Result<()> {
        while !self.request.cx.is_cancelled() {
            if self.stirred.recv_timeout(QUIET).is_err() {
                continue;
            }
            let began = Instant::now();
            while self.stirred.recv_timeout(QUIET).is_ok() && began.elapsed() < MAX_DELAY {}
            match self.survey().and_then(|now| self.install_if_changed(now)) {
                Err(error) if !error.is(code::CANCELLED) => {
                    tracing::error!("{error}");
                    tell("Nothing was swapped. Save again to retry.");
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn install_if_changed(&mut self, now: Snapshot) -> Result<()> {
        if now == self.built {
            return Ok(());
        }
        self.built = now;
        self.install()
    }

    fn install(&mut self) -> Result<()> {
        let began = Instant::now();
        let source = Source::Folder { path: self.folder.clone(), release: false };
        let installed = install(&self.request, source, None)?;
        if !self.is_announced {
            tell(&installed.report(&self.request.profile));
        } else if installed.is_changed() {
            let seconds = began.elapsed().as_secs_f32();
            tell(&format!("Reinstalled in {seconds:.1} s. The next turn will use it."));
        }
        self.is_announced = !installed.is_waiting();
        Ok(())
    }

    /// Watches each folder by itself, since a recursive watch would take in `target/`.
    fn survey(&mut self) -> Result<Snapshot> {
        let mut watch =
            |folder: &Path| match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                Err(error) if folder.exists() => {
                    Err(Error::from(error).context("cannot watch for saves"))
                }
                _ => Ok(()),
            };
        watch(&self.folder)?;
        let mut snapshot = Snapshot::new();
        for entry in tree::walk(&self.folder).flatten() {
            if !is_source(entry.path().strip_prefix(&self.folder)?) {
                continue;
            }
            if entry.file_type().is_dir() {
                watch(entry.path())?;
            } else if let Ok(file) = entry.path().metadata() {
                snapshot.push((entry.into_path(), file.len(), file.modified().ok()));
            }
        }
        Ok(snapshot)
    }
}

/// Not an editor's swap file or backup, nor a package manager's folder.
fn is_source(path: &Path) -> bool {
    path.iter().map(|part| part.to_string_lossy()).all(|part| {
        !(part.starts_with(['.', '#']) || part.ends_with('~') || part == "node_modules")
    })
}

/// On standard error, since standard output is the agent's.
fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}
