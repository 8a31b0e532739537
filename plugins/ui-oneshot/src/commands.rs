//! Prints what a slash command answered.

use harness_front::reload::Remark;
use harness_sdk::command::{print, printable};
use harness_sdk::prelude::*;
use harness_seams::slash::Reply;

use crate::json;
use crate::terminal::{aside, tell};

pub fn show(name: &str, replied: &Result<Reply>, is_json: bool) -> Result<()> {
    if let Err(error) = replied {
        tell(&format!("error: {error}\n"));
    }
    if is_json {
        let (text, error) =
            (replied.as_ref().map(text).unwrap_or_default(), replied.as_ref().err());
        return Ok(json::write(
            &json!({ "type": "command", "name": name, "text": text, "error": error }),
        )?);
    }
    replied.as_ref().map_or(Ok(()), |reply| print(&printable(&text(reply))))
}

/// All that it shows, in whole lines.
pub fn text(reply: &Reply) -> String {
    let parts = [&reply.text, &reply.plain, &reply.diff].into_iter();
    parts.filter(|part| !part.is_empty()).map(|part| format!("{}\n", part.trim_end())).collect()
}

pub fn remark(remarks: Vec<Remark>) {
    for Remark { text, is_warning } in remarks {
        if is_warning { tell(&format!("warning: {text}\n")) } else { aside(&text) }
    }
}
