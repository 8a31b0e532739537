//! The page of plugins, from what each tells `plugins inspect`.

use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::config::{self, Key};
use crate::markdown::{Page, code, join, link};
use crate::source::Source;
use crate::{Result, contracts};

pub const PAGE: &str = "plugins.md";

const ABOUT: &str = "\
Every stock plugin. Set a key under `[plugins.ROW.config]`, or with `--set ROW.KEY=VALUE`; where
no default is shown, the meaning says what happens without it. `NAME` in a key is any name, and
`[]` an item of a list. The hooks and list items are those that the plugin registers in the
`coding` profile with no further config; `harness plugins inspect NAME` shows them for yours.";

pub struct Plugin {
    pub name: String,
    facts: Value,
}

impl Plugin {
    /// Asks in an empty home and with no environment, so that nothing of this machine shows.
    pub fn inspect(names: &[String], launcher: &Path) -> Result<Vec<Self>> {
        let home = tempfile::tempdir().map_err(|error| format!("no scratch folder: {error}"))?;
        let inspect = |name: &String| {
            let mut command = Command::new(launcher);
            command.args(["plugins", "inspect", "--json", name]).stdin(Stdio::null());
            command.env_clear().env("HOME", home.path()).current_dir(home.path());
            let output = command.output().map_err(|error| format!("cannot inspect: {error}"))?;
            let facts = serde_json::from_slice(&output.stdout).map_err(|_| {
                format!("cannot inspect `{name}`:\n{}", String::from_utf8_lossy(&output.stderr))
            })?;
            Ok(Self { name: name.clone(), facts })
        };
        names.iter().map(inspect).collect()
    }

    pub fn keys(&self) -> Vec<Key> {
        config::keys(&self.facts["config"])
    }

    pub fn link(&self, page: &str) -> String {
        link(&self.name, page, &self.name)
    }

    /// Whether it provides, listens to or adds to the contract with this heading.
    pub fn registers(&self, heading: &str) -> bool {
        let lists = [
            ("Service", &self.facts["provides"], "name"),
            ("Hook", &self.facts["registered"]["hooks"], "name"),
            ("List", &self.facts["registered"]["contributions"], "list"),
        ];
        lists.into_iter().any(|(kind, all, key)| {
            items(all).any(|it| format!("{kind} `{}`", text(&it[key])) == heading)
        })
    }

    fn describe(&self, page: &mut Page, source: &Source) -> Result<()> {
        let (facts, plugin) = (&self.facts, &self.name);
        let contract = |kind: &str, name: &str| {
            let heading = contracts::find(source, kind, name).ok_or_else(|| {
                format!(
                    "`{plugin}` names the {kind} `{name}`, which no contract declares\n  \
                     declare it in plugins/seams, or in the crate that owns it"
                )
            })?;
            Ok::<_, String>(link(&code(name), contracts::PAGE, &heading))
        };
        let mut lines = Vec::new();
        let mut line = |title: &str, parts: Vec<String>| {
            lines.extend((!parts.is_empty()).then(|| format!("- {title}: {}", parts.join(", "))));
        };
        for (title, key) in
            [("Provides", "provides"), ("Needs", "needs"), ("Uses if present", "uses")]
        {
            let services = items(&facts[key]).map(|it| contract("service", text(&it["name"])));
            line(title, services.collect::<Result<_>>()?);
        }
        let hooks = items(&facts["registered"]["hooks"]).map(|hook| {
            let priority = hook["priority"].as_i64().filter(|priority| *priority != 0);
            let priority = priority.map(|it| format!(" at {it}")).unwrap_or_default();
            Ok(contract("hook", text(&hook["name"]))? + &priority)
        });
        line("Listens to", hooks.collect::<Result<_>>()?);
        let mut added: Vec<_> = items(&facts["registered"]["contributions"]).collect();
        added.sort_by_key(|it| text(&it["list"]));
        let lists = added.chunk_by(|a, b| a["list"] == b["list"]).map(|same| {
            let names = join(same.iter().filter_map(|it| it["name"].as_str()).map(code), ", ");
            let names = if names.is_empty() { names } else { format!(" ({names})") };
            Ok(contract("list", text(&same[0]["list"]))? + &names)
        });
        line("Adds to", lists.collect::<Result<_>>()?);
        let notes = [
            (facts["lazy"] == true, "- Lazy: it loads when it is first called"),
            (
                facts["declarative"] == true,
                "- Declarative: after one start, it loads when it is called",
            ),
            (facts["exclusive"] == true, "- Exclusive: it stops before its replacement starts"),
            (facts["registered"].is_null(), "- It needs config, or another row, to start"),
        ];
        lines.extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()));

        page.heading(2, plugin);
        let about = text(&facts["description"]);
        page.paragraph(&format!("{about}. [README](../../plugins/{plugin}/README.md)"));
        page.paragraph(&lines.join("\n"));
        let keys =
            self.keys().into_iter().map(|it| [code(it.path), it.shape, it.default, it.meaning]);
        page.table(["Key", "Type", "Default", "Meaning"], &keys.collect::<Vec<_>>());
        Ok(())
    }
}

pub fn page(plugins: &[Plugin], source: &Source) -> Result<String> {
    let mut page = Page::new("Plugins", ABOUT);
    let index = plugins.iter().map(|it| [it.link(""), text(&it.facts["description"]).into()]);
    page.table(["Plugin", "What it is"], &index.collect::<Vec<_>>());
    let heavy = source.heavy.iter().map(|name| format!("[{name}](../../plugins/{name}/README.md)"));
    page.paragraph(&format!(
        "Built on demand, and described in their READMEs: {}.",
        join(heavy, ", ")
    ));
    plugins.iter().try_for_each(|plugin| plugin.describe(&mut page, source))?;
    Ok(page.0)
}

/// The elements of a JSON array, or none.
pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A JSON string, or the empty one.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}
