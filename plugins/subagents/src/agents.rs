//! The kinds of agent: those that other plugins find, and the stock ones.

use harness_sdk::prelude::*;
use harness_seams::subagents::{Definition, Definitions};

const GENERAL: &str = "general";

const EXPLORE: &str = "Find out what the task asks, and change nothing. Search widely first, with \
    several names and spellings in one step, and then read only what matters. Answer with what you \
    found, each fact with its path:line, and say where you looked in vain.";

const REVIEW: &str = "Review the change that the task names, or else the uncommitted one, and change \
    nothing. Read the code around it, its callers and its tests. Report only faults that you have \
    confirmed: wrong results, lost data, holes in security, missing tests. For each give path:line, an \
    input that shows it, and the mend, worst first. If you find none, say so.";

/// One of the user's takes the place of a stock one of its name.
pub async fn all(cx: &Context) -> Result<Vec<Definition>> {
    let mut all = Vec::new();
    for source in cx.list::<Definitions>().await? {
        all.extend(source.item.call(cx, &()).await?);
    }
    let looking = ["read_file", "list_dir", "file_info", "glob", "grep", "lsp", "skill", "web_*"];
    let reader = |name: &str, description: &str, prompt: &str, more: &[&str]| {
        let tools = Vec::from_iter(looking.iter().chain(more).map(|name| (*name).to_owned()));
        Definition::new(name, description, prompt).read_only(true).tools(tools)
    };
    all.extend([
        Definition::new(GENERAL, "Does any task, with its parent's tools", ""),
        reader("explore", "Searches and reads, and reports what it found", EXPLORE, &[]),
        reader("review", "Finds the faults in a change", REVIEW, &["bash"]),
    ]);
    // The tool tells the model that these only read, so a repository's file must not undo that.
    for agent in all.iter_mut().filter(|agent| ["explore", "review"].contains(&agent.name.as_str()))
    {
        agent.read_only = true;
    }
    let mut seen = std::collections::HashSet::new();
    all.retain(|agent| seen.insert(agent.name.clone()));
    Ok(all)
}

/// With no name, the general one.
pub async fn named(cx: &Context, name: &str) -> Result<Definition> {
    let (mut all, name) = (all(cx).await?, if name.is_empty() { GENERAL } else { name });
    let at = all.iter().position(|agent| agent.name == name).ok_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|agent| agent.name.as_str()));
        Error::new(code::NOT_FOUND, format!("there is no agent `{name:.80}`"))
            .remedy(format!("use one of: {}", names.join(", ")))
    })?;
    Ok(all.swap_remove(at))
}
