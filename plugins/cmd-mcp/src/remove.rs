//! `mcp remove`.

use std::env::consts::DLL_EXTENSION;
use std::path::PathBuf;

use harness_sdk::command::{Invocation, print, printable};
use harness_sdk::host::Host;
use harness_sdk::prelude::*;

use crate::store::{Place, Store, servers_in};

pub async fn run(cx: Context, _: Arc<NoConfig>, invocation: Invocation) -> Result<u8> {
    let [name] = &invocation.arguments[..] else {
        return Err(Error::config("name one server").remedy("`harness mcp list` shows them"));
    };
    let chosen = Place::chosen(&invocation)?;
    let mut own = Vec::new();
    for place in [Place::User, Place::Project] {
        own.push((place, place.path(&cx)?));
    }
    let mut files = cx.service::<Host>().about(()).await.map(|it| it.files).unwrap_or_default();
    files.extend(own.iter().map(|(_, path)| path.clone()));
    files.push(std::env::current_dir()?.join(".harness/config.toml"));
    own.retain(|(place, _)| chosen.is_none_or(|chosen| chosen == *place));
    let name = name.clone();
    let removing = cx.blocking(move || remove(&name, own, files));
    print(&printable(&cx.unless_cancelled(removing).await??)).map(|()| 0)
}

/// `own` may be changed. `files` are all that could define it, among others that are no config.
fn remove(name: &str, own: Vec<(Place, PathBuf)>, mut files: Vec<PathBuf>) -> Result<String> {
    let mut holders = Vec::new();
    for (place, path) in own {
        match servers_in(&path) {
            Ok(servers) => holders.extend(servers.contains_key(name).then_some((place, path))),
            // A repository's broken file must not keep the user from changing their own.
            Err(_) if !holders.is_empty() => {}
            Err(error) => return Err(error),
        }
    }
    files.retain(|file| file.extension().is_none_or(|it| it != DLL_EXTENSION));
    files.sort();
    files.dedup();
    files.retain(|file| holders.iter().all(|(_, path)| path != file));
    files.retain(|file| servers_in(file).is_ok_and(|servers| servers.contains_key(name)));
    let others = Vec::from_iter(files.iter().map(|file| file.display().to_string())).join(", ");
    match &holders[..] {
        [(place, path)] => {
            let mut store = Store::open(*place, path.clone())?;
            store.remove(name)?;
            store.save(false)?;
            let mut said = format!("Removed `{name}` from {}.\n", path.display());
            if *place == Place::Project && !store.servers()?.is_empty() {
                said += "Its other servers don't start until you run `harness trust`.\n";
            }
            if !others.is_empty() {
                said += &format!("It is also defined in {others}.\n");
            }
            Ok(said)
        }
        [] if others.is_empty() => {
            Err(Error::config(format!("no config file has a server `{name}`")).remedy(
                "`harness mcp list` shows the servers, and `harness config show` where each is set",
            ))
        }
        [] => {
            Err(Error::config(format!("`{name}` is defined in a file that this does not change"))
                .at(others)
                .remedy("remove it there, or give it `enabled = false`"))
        }
        [(_, one), (_, other), ..] => {
            let cause = format!("both {} and {} have `{name}`", one.display(), other.display());
            Err(Error::config(cause).remedy("add `--scope user` or `--scope project`"))
        }
    }
}
