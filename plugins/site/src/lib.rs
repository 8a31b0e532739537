//! Finds the workspace and the agent's own folder on this machine.

use std::fmt::Display;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use harness_seams::fs::{Site, Survey};

/// Answers a survey. `own` are the harness's folders here. It may block.
pub fn find(survey: &Survey, own: &Folders) -> Result<Site> {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let real = |from: &str, folder: &str| match Path::new(folder).strip_prefix("~") {
        Ok(rest) => real_folder(&home.as_ref().ok_or_else(|| homeless(folder))?.join(rest)),
        Err(_) => real_folder(&Path::new(from).join(folder)),
    };
    let root = real(".", &survey.root).map_err(|error| {
        error.remedy("create it, or name another: with `-C`, or as `root` for another machine")
    })?;
    let folders = survey.folders.iter().map(|folder| real(&root, folder));
    let folders = folders.collect::<Result<Vec<_>>>();
    let folders = folders.map_err(|error| error.remedy("check `--add-dir` and `add_dirs`"))?;
    let data = survey.with_data.then(|| data_folder(own, &root)).flatten();
    let home = home.map(|home| text(&home.canonicalize().unwrap_or(home)));
    let own = [&own.config, &own.data, &own.cache].map(|folder| text(folder));
    Ok(Site::new(root).folders(folders).data(data).home(home).own(own))
}

/// One for each workspace, so that a stranger's repository can leave no note for another's agent.
fn data_folder(own: &Folders, workspace: &str) -> Option<String> {
    let key = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(workspace.as_bytes()));
    let folder: PathBuf = own.data.join("agent").join(key);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    real_folder(&folder).ok()
}

fn real_folder(folder: &Path) -> Result<String> {
    let unusable = |cause: &dyn Display| {
        Error::config(format!("cannot use the folder {}: {cause}", folder.display()))
    };
    let real = folder.canonicalize().map_err(|error| unusable(&error))?;
    if !real.is_dir() {
        return Err(unusable(&"it is a file"));
    }
    real.into_os_string().into_string().map_err(|_| unusable(&"its path is not UTF-8"))
}

fn homeless(folder: &str) -> Error {
    Error::config(format!("cannot use the folder {folder}: the user has no home folder"))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}
