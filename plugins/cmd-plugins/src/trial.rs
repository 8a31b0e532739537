//! Tries staged code in a launcher of its own, where a crash or a hang harms nothing.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use harness_sdk::prelude::*;
use harness_sdk::protocol::Manifest;
use toml_edit::{Array, DocumentMut, Item, value};

use crate::artifact::Code;
use crate::child::{self, Options};
use crate::name;
use crate::profile::Profile;
use crate::request::Request;
use crate::store::library_file;
use crate::tree::At;

const PROFILE: &str = "trial.toml";
const PATIENCE: Duration = Duration::from_secs(60);

/// What the code says of itself.
pub fn manifest(request: &Request, code: &Code, stage: &Path) -> Result<Manifest> {
    // In a profile of its own, so that no other plugin is loaded, such as its broken forerunner.
    let mut alone = DocumentMut::new();
    let subject = match code {
        Code::Library(path) => path.display().to_string(),
        Code::Process { name, .. } => {
            let command = code.command_in(code.path()).unwrap_or_default();
            alone["plugins"][name]["command"] = value(Array::from_iter(command));
            name.clone()
        }
    };
    let launcher = Launcher::with(request, &alone, stage)?;
    let manifest = launcher.inspect(&subject).map_err(|error| {
        let cause = error.message.replace(&format!("cannot load {subject}: "), "");
        match request.cx.is_cancelled() {
            true => Error::cancelled(),
            false => retold(&Error::failed(cause)).context("the plugin does not load"),
        }
    })?;
    name::check(&manifest.name)?;
    match code {
        Code::Process { name, .. } if *name != manifest.name => Err(Error::failed(format!(
            "the plugin calls itself `{}`, but {} says `{name}`",
            manifest.name,
            crate::artifact::PROCESS_FILE
        ))
        .remedy("give it one name")),
        _ => Ok(manifest),
    }
}

/// Why rows of `profile` don't start.
pub fn failures(request: &Request, profile: &str) -> Vec<Error> {
    let rows = Launcher::new(request, profile).rows().unwrap_or_default();
    rows.into_iter().filter_map(|row| row.error).collect()
}

/// How a profile is to change, besides getting the new code.
#[derive(Default)]
pub struct Plan {
    pub enable: bool,
    pub isolate: bool,
    /// Rows to switch off.
    pub replaced: Vec<String>,
    /// The plugin's row is to stay off until it has its config. This is the complaint.
    pub waits_for: Option<String>,
}

/// What the plugin did in a profile that booted with it.
#[derive(Default)]
pub struct Passed {
    pub tools: Vec<String>,
    /// A later layer switches its row off, or gives that row other code.
    pub is_overridden: bool,
}

pub struct Trial<'a> {
    pub request: &'a Request,
    pub profile: &'a str,
    pub name: &'a str,
    pub code: &'a Code,
    /// What the user has put after a process plugin's command.
    pub arguments: &'a [String],
    pub stage: &'a Path,
}

#[derive(Deserialize)]
struct Row {
    id: String,
    state: String,
    source: Option<String>,
    error: Option<Error>,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
    row: String,
}

impl<'a> Trial<'a> {
    /// Fails if the plugin does not start, or if anything that starts today would no longer. It
    /// adds to `plan` what it takes for that.
    pub fn run(&self, manifest: &Manifest, plan: &mut Plan) -> Result<Passed> {
        let today = Launcher::new(self.request, self.profile);
        let mut rows = self.launcher(plan)?.rows()?;
        if rows.iter().any(|row| row.error.is_some()) {
            let before = self.unless_cancelled(today.rows())?.unwrap_or_default();
            if plan.enable {
                let runs = before.iter().any(|row| row.id == self.name && row.state == "active");
                plan.waits_for = self.missing_config(manifest, &rows).filter(|_| !runs);
                if plan.waits_for.is_some() {
                    return Ok(Passed::default());
                }
                plan.replaced = self.rivals(&today, manifest, &before)?;
                if !plan.replaced.is_empty() {
                    rows = self.launcher(plan)?.rows()?;
                }
            }
            // The plugin's own error is the cause of the others.
            rows.sort_by_key(|row| row.id != self.name);
            let failed = |id: &str| before.iter().any(|row| row.id == id && row.error.is_some());
            let mut judged = rows.iter().filter(|row| row.id == self.name || !failed(&row.id));
            if let Some(error) = judged.find_map(|row| row.error.as_ref()) {
                return Err(retold(error));
            }
        }
        let stage = self.stage.to_string_lossy();
        let is_ours = |row: &Row| row.source.as_ref().is_some_and(|it| it.contains(&*stage));
        let is_overridden =
            !rows.iter().any(|row| row.id == self.name && row.state == "active" && is_ours(row));
        // This is a real boot, with its checks across rows, and it finds two tools of one name.
        let tools = match self.unless_cancelled(self.launcher(plan)?.tools())? {
            Ok(tools) => tools,
            Err(_) if self.unless_cancelled(today.tools())?.is_err() => {
                tracing::warn!(
                    "this profile does not boot as it is, so the plugin's tools were not checked"
                );
                Vec::new()
            }
            Err(error) => return Err(retold(&error)),
        };
        let own = tools.into_iter().filter(|tool| tool.row == self.name);
        Ok(Passed { tools: own.map(|tool| tool.name).collect(), is_overridden })
    }

    fn missing_config(&self, manifest: &Manifest, rows: &[Row]) -> Option<String> {
        let error = rows.iter().find(|row| row.id == self.name)?.error.as_ref()?;
        let mut keys = manifest.config["required"].as_array()?.iter().filter_map(Value::as_str);
        let is_about_one = keys.any(|key| error.message.contains(&format!("`{key}`")));
        (error.is(code::CONFIG) && is_about_one).then(|| error.message.clone())
    }

    /// The rows that provide a service which the plugin provides too.
    fn rivals(&self, today: &Launcher, manifest: &Manifest, rows: &[Row]) -> Result<Vec<String>> {
        let mut open: Vec<&str> = manifest.provides.iter().map(|each| &*each.name).collect();
        let mut others: Vec<_> =
            rows.iter().filter(|row| row.id != self.name && row.state != "disabled").collect();
        // A row is usually named after its service, and each look costs a process.
        others.sort_by_key(|row| !open.iter().any(|service| row.id.starts_with(service)));
        let mut rivals = Vec::new();
        for row in others {
            let count = open.len();
            if count > 0
                && let Ok(other) = self.unless_cancelled(today.inspect(&row.id))?
            {
                open.retain(|service| other.provides.iter().all(|each| each.name != *service));
            }
            rivals.extend((open.len() < count).then(|| row.id.clone()));
        }
        Ok(rivals)
    }

    /// A launcher whose profile is the real one under `plan`, with the staged code.
    fn launcher(&self, plan: &Plan) -> Result<Launcher<'a>> {
        let mut overlay = DocumentMut::new();
        overlay["extends"] = value(self.profile);
        let mut first = None;
        let row = &mut overlay["plugins"][self.name];
        match self.code.command_in(self.code.path()) {
            Some(command) => {
                row["command"] = value(Array::from_iter(command.iter().chain(self.arguments)));
                // A new `command` clears the row's config.
                let config =
                    Profile::open(&self.request.cx, self.profile)?.get(self.name, "config");
                if let Some(Ok(config)) = config.map(Item::into_value) {
                    row["config"] = value(config);
                }
            }
            None => {
                // By name, since a new `use` would clear the row's config.
                let folder = self.stage.join("first");
                let link = folder.join(library_file(self.name));
                if !link.exists() {
                    fs::create_dir_all(&folder).at(&folder)?;
                    fs::copy(self.code.path(), &link).at(&link)?;
                }
                row["use"] = value(self.name);
                first = Some(folder);
            }
        }
        for (key, _) in
            [("enabled", plan.enable), ("isolate", plan.isolate)].iter().filter(|it| it.1)
        {
            row[key] = value(true);
        }
        for id in &plan.replaced {
            overlay["plugins"][id]["enabled"] = value(false);
        }
        Ok(Launcher { first, ..Launcher::with(self.request, &overlay, self.stage)? })
    }

    fn unless_cancelled<T>(&self, outcome: T) -> Result<T> {
        if self.request.cx.is_cancelled() { Err(Error::cancelled()) } else { Ok(outcome) }
    }
}

/// Without the lines that point into the trial, which the user never sees.
fn retold(error: &Error) -> Error {
    let text = error.to_string();
    let places = [format!("/{PROFILE}:"), "  at plugins inspect,".into()];
    let lines = text.lines().filter(|line| !places.iter().any(|place| line.contains(place)));
    Error::failed(Vec::from_iter(lines).join("\n"))
}

struct Launcher<'a> {
    request: &'a Request,
    profile: String,
    /// A folder to search before the others.
    first: Option<PathBuf>,
}

impl<'a> Launcher<'a> {
    fn new(request: &'a Request, profile: &str) -> Self {
        Self { request, profile: profile.into(), first: None }
    }

    fn with(request: &'a Request, profile: &DocumentMut, stage: &Path) -> Result<Self> {
        let file = stage.join(PROFILE);
        fs::write(&file, profile.to_string()).at(&file)?;
        Ok(Self::new(request, &file.to_string_lossy()))
    }

    fn inspect(&self, subject: &str) -> Result<Manifest> {
        self.ask(&["plugins", "inspect", "--json", "--", subject])
    }

    fn rows(&self) -> Result<Vec<Row>> {
        self.ask(&["plugins", "list", "--json"])
    }

    fn tools(&self) -> Result<Vec<Tool>> {
        self.ask(&["tools", "list", "--json"])
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, words: &[&str]) -> Result<T> {
        let mut command = Command::new(&self.request.program);
        command.arg(format!("--profile={}", self.profile)).args(words).env("HARNESS_LOG", "off");
        if let Some(first) = &self.first {
            let rest = env::var_os("HARNESS_PLUGIN_PATH").filter(|path| !path.is_empty());
            let folders = [first.clone()].into_iter().chain(rest.iter().flat_map(env::split_paths));
            command.env("HARNESS_PLUGIN_PATH", env::join_paths(folders)?);
        }
        let options = Options { limit: Some(PATIENCE), ..Options::default() };
        let ended = child::run(&self.request.cx, &mut command, options)?;
        // A library that prints shares the launcher's output, whose JSON opens on a line of its own.
        let starts = [0].into_iter().chain(ended.stdout.match_indices('\n').map(|(at, _)| at + 1));
        let mut rests =
            starts.map(|at| &ended.stdout[at..]).filter(|it| it.starts_with(['[', '{']));
        let answer = rests
            .find_map(|rest| serde_json::Deserializer::from_str(rest).into_iter().next()?.ok());
        match answer.filter(|_| ended.status.code().is_some()) {
            Some(answer) => Ok(answer),
            None => Err(ended.output().err().unwrap_or_else(|| Error::failed("it gave no answer"))),
        }
    }
}
