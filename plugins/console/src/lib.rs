//! The server's web console: plain files, with no build step.

use harness_sdk::prelude::*;
use harness_seams::pages::{Page, Pages};

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "style.css" "icon.svg"
    "main.js" "api.js" "dom.js" "identity.js" "markdown.js" "transcript.js" "waiting.js" "drawing.js" "review.js"
    "pages/apis.js" "pages/chat.js" "pages/graph.js" "pages/keys.js" "pages/knowledge.js" "pages/memory.js"
    "pages/sessions.js" "pages/system.js" "pages/trace.js"
};

plugin! {
    name: "console",
    start: async |cx: Context, _| FILES.iter().try_for_each(|file| cx.contribute::<Pages>(&page(file)).map(drop)),
}

fn page(&(name, content): &(&str, &'static str)) -> Page {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
    Page::new(path, format!("{media_type}; charset=utf-8"), Blob::new(content))
}
