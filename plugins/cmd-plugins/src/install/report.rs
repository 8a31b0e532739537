//! Tells the user what an install did.

use harness_sdk::prelude::*;

use super::Installed;
use crate::source::Source;
use crate::store::{Record, short};

impl Installed {
    pub fn is_changed(&self) -> bool {
        self.old.as_ref().is_none_or(|old| old.sha256 != self.new.sha256)
    }

    /// Whether its row is off until it has its config.
    pub fn is_waiting(&self) -> bool {
        self.enabled.as_ref().is_some_and(|(_, plan, _)| plan.waits_for.is_some())
    }

    /// One line on the code.
    pub fn change(&self) -> String {
        let Record { name, source, .. } = &self.new;
        let new = edition(&self.new);
        match &self.old {
            None => format!("Installed `{name}` {new} from {source}"),
            Some(_) if !self.is_changed() => format!("`{name}` is unchanged: {new} from {source}"),
            Some(old) if old.source.to_string() != source.to_string() => {
                format!("Replaced `{name}` from {} with {new} from {source}", old.source)
            }
            Some(old) => format!("Updated `{name}`: {} -> {new} from {source}", edition(old)),
        }
    }

    /// That, and what became of it in `profile`.
    pub fn report(&self, profile: &str) -> String {
        let mut lines = vec![self.change()];
        let Some((file, plan, passed)) = &self.enabled else { return self.change() };
        let (name, file) = (&self.new.name, file.display());
        if let Some(complaint) = &plan.waits_for {
            lines.push(format!("It is not enabled yet: {complaint}. Put this in {file}:\n"));
            lines.push(format!("  [plugins.{name}.config]"));
            lines.extend(required_settings(&self.manifest.config));
            lines.push("\nThen add it again, which switches it on.".into());
        } else if passed.is_overridden {
            lines.push(format!(
                "Its row is in {file}, but your config switches it off or gives it other code: \
                 see `harness config show`."
            ));
        } else {
            let place = format!(" ({file})");
            let place = if file.to_string() == profile { "" } else { &place };
            lines.push(format!("Enabled in the profile `{profile}`{place}"));
            for (what, names) in [("Tools", &passed.tools), ("Services", &self.new.provides)] {
                lines.extend((!names.is_empty()).then(|| format!("{what}: {}", names.join(", "))));
            }
        }
        lines.extend(plan.replaced.iter().map(|row| {
            format!("It replaces the row `{row}`, which is off until you remove `{name}`.")
        }));
        if self.old.is_none() {
            lines.push(
                "A plugin is trusted code: it runs with all your rights, unsandboxed.".into(),
            );
        }
        lines.join("\n")
    }
}

/// Its version, and what tells it from others of that version.
fn edition(record: &Record) -> String {
    let (kind, hash) = match (&record.source, &record.revision) {
        (Source::Git { .. }, Some(commit)) => ("commit", commit),
        (_, Some(sum)) => ("sha256", sum),
        _ => ("build", &record.sha256),
    };
    format!("{} ({kind} {})", record.version, short(hash)).trim_start().into()
}

fn required_settings(schema: &Value) -> impl Iterator<Item = String> {
    let keys = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    keys.map(|key| {
        let property = &schema["properties"][key];
        let blank = if property["type"] == "string" { "\"...\"" } else { "..." };
        let about = property["description"].as_str().and_then(|text| text.lines().next());
        format!("  {key} = {blank}{}", about.map(|text| format!("  # {text}")).unwrap_or_default())
    })
}
