//! The interactive terminal, judged by what is on the screen.

mod abilities;
mod asking;
mod device;
mod showing;
mod steering;
mod typing;

use harness_testkit::Reply;
use serde_json::json;

/// A command that says `waiting`, and then waits until the file `go` exists.
fn held_command() -> Reply {
    Reply::call(
        "bash",
        json!({ "command": "echo wait''ing; until [ -e go ]; do sleep 0.02; done" }),
    )
}

/// A real PNG image.
fn picture() -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}
