//! The folders on another machine, which is not trusted to say what it likes.

use harness_sdk::prelude::*;
use harness_seams::fs::{Fs, Site, Survey};

const LONGEST_PATH: usize = 4096;
const MOST_OWN: usize = 16;

/// Checks the answer, since its paths go into the prompt and into saved rules.
pub async fn find(cx: &Context, world: &str, survey: Survey) -> Result<Site> {
    let (folders, with_data) = (survey.folders.len(), survey.with_data);
    let site = cx.service::<Fs>().site(survey).await.and_then(|mut site| {
        site.data = site.data.take().filter(|_| with_data);
        check(&site, folders).map(|()| site)
    });
    site.map_err(|error| error.context(format_args!("cannot find the workspace on `{world}`")))
}

/// The machine may have been made anew since `first`. The user's folders stay as they were found.
pub async fn find_again(cx: &Context, world: &str, survey: Survey, first: &Site) -> Result<Site> {
    let ask = || find(cx, world, Survey::new().root(&first.root).with_data(survey.with_data));
    let mut site = match ask().await {
        // This may be the first call to meet a link that was lost between turns.
        Err(error) if error.is(code::UNKNOWN_OUTCOME) => ask().await?,
        site => site?,
    };
    site.root.clone_from(&first.root);
    site.folders.clone_from(&first.folders);
    site.own.retain(|folder| !first.own.contains(folder));
    site.own.splice(..0, first.own.iter().cloned());
    Ok(site)
}

fn check(site: &Site, asked: usize) -> Result<()> {
    let Site { root, folders, data, home, own, .. } = site;
    let is_unfit = |path: &&String| {
        !path.starts_with('/') || path.len() > LONGEST_PATH || path.contains(char::is_control)
    };
    let mut paths = [root].into_iter().chain(folders).chain(data).chain(home).chain(own);
    if let Some(path) = paths.find(is_unfit) {
        let start: String = path.chars().take(100).collect();
        return Err(Error::config(format!("it names the folder {start:?}")).remedy(format!(
            "use folders whose real paths are absolute, have at most {LONGEST_PATH} bytes, and \
             hold no control character"
        )));
    }
    let cause = match (folders.len(), own.len()) {
        (named, _) if named != asked => format!("it names {named} further folders, not {asked}"),
        (_, own) if own > MOST_OWN => format!("it names {own} folders as the harness's own"),
        _ => return Ok(()),
    };
    Err(Error::config(cause).remedy("check that `exec` leads to a machine that you trust"))
}
