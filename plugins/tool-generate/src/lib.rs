//! Tools that make speech, an image or a video, and save it in the workspace.

use harness_sdk::prelude::*;
use harness_seams::claim::Claim;
use harness_seams::fs::{Expect, Fs, Stat, Write};
use harness_seams::media::sniff;
use harness_seams::models::{Capability, Commission, Models};
use harness_seams::session::events::{Notice, ToolOutput};
use harness_seams::session::{NewEvent, Session};
use harness_seams::tools::{Call, Effect, Output, Tool};
use xxhash_rust::xxh3::xxh3_64;

const SPEECH: Kind =
    Kind { capability: Capability::Speech, extensions: &["mp3", "wav", "opus", "flac", "aac"] };
const IMAGE: Kind = Kind { capability: Capability::Image, extensions: &["png"] };
const VIDEO: Kind = Kind { capability: Capability::Video, extensions: &["mp4"] };

#[derive(Clone, Copy)]
struct Kind {
    capability: Capability,
    /// The usual one first.
    extensions: &'static [&'static str],
}

/// Speak a text into a new audio file.
#[derive(Deserialize, JsonSchema)]
struct Speech {
    /// At most 4096 characters.
    text: String,
    /// Ends in .mp3, .wav, .opus, .flac or .aac.
    path: Option<String>,
    voice: Option<String>,
}

/// Make an image from a description, as a new file.
#[derive(Deserialize, JsonSchema)]
struct Image {
    prompt: String,
    /// Ends in .png.
    path: Option<String>,
    /// Such as 1024x1024.
    size: Option<String>,
}

/// Make a video from a description, as a new file. It takes minutes.
#[derive(Deserialize, JsonSchema)]
struct Video {
    prompt: String,
    /// Ends in .mp4.
    path: Option<String>,
    /// Such as 1280x720.
    size: Option<String>,
    seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
struct Saved {
    path: Option<String>,
}

plugin! {
    name: "tool-generate",
    needs: [Fs],
    uses: [Models, Session],
    declarative: true,
    adds: [
        SPEECH.tool(Tool::new("generate_speech", speech)).effect(Effect::Edit).subject("text"),
        IMAGE.tool(Tool::new("generate_image", image)).effect(Effect::Edit).subject("prompt"),
        // It asks, since one call can cost dollars that no meter counts.
        VIDEO.tool(Tool::new("generate_video", video)).subject("prompt").timeout_s(0),
    ],
}

async fn speech(call: Call, Speech { text, path, voice }: Speech) -> Result<Output> {
    let (path, format) = SPEECH.place(&call, path)?;
    let commission = Commission::new(SPEECH.capability, text).format(format);
    make(&call, path, commission.voice(voice.unwrap_or_default())).await
}

async fn image(call: Call, Image { prompt, path, size }: Image) -> Result<Output> {
    let commission = Commission::new(IMAGE.capability, prompt).size(size.unwrap_or_default());
    make(&call, IMAGE.place(&call, path)?.0, commission).await
}

async fn video(call: Call, Video { prompt, path, size, seconds }: Video) -> Result<Output> {
    let (session, id) = (call.service::<Session>(), call.id().to_owned());
    let progress = call.handler(move |_, notice: Notice| {
        let (session, id) = (session.clone(), id.clone());
        async move {
            let line = notice.bar().unwrap_or_else(|| notice.text.clone());
            session.publish(NewEvent::of(&ToolOutput::new(id, line))?).await?;
            // For the front ends that show no call's output.
            let percent = notice.percent.unwrap_or(0);
            session.notify(&notice.percent(percent)).await
        }
    });
    let commission = Commission::new(VIDEO.capability, prompt).size(size.unwrap_or_default());
    make(&call, VIDEO.place(&call, path)?.0, commission.seconds(seconds).progress(progress)).await
}

impl Kind {
    fn tool(self, tool: Tool<harness_sdk::NoConfig>) -> Tool<harness_sdk::NoConfig> {
        let reason = format!("no model is configured in `llm.{}`", self.capability.name());
        tool.wants_model(self.capability, &reason).claims(
            move |call: Call, Saved { path }| async move {
                Ok(vec![Claim::write(&call, &self.place(&call, path)?.0).await?])
            },
        )
    }

    /// The file's path and its extension. Without one it is named after the call, alike each time.
    fn place(self, call: &Call, path: Option<String>) -> Result<(String, &'static str)> {
        let path = path.filter(|path| !path.is_empty()).unwrap_or_else(|| {
            let tag =
                xxh3_64(format!("{}{}", call.id(), call.tool_use().arguments).as_bytes()) as u32;
            format!("{}-{tag:08x}.{}", self.capability.name(), self.extensions[0])
        });
        let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
        match self.extensions.iter().find(|known| known.eq_ignore_ascii_case(ending)) {
            Some(extension) => Ok((path, extension)),
            None => Err(Error::new(code::INVALID, format!("`{path}` has no fitting extension"))
                .remedy(format!("end it in .{}", self.extensions.join(" or .")))),
        }
    }
}

async fn make(cx: &Context, path: String, commission: Commission) -> Result<Output> {
    let fs = cx.service::<Fs>();
    if commission.prompt.trim().is_empty() {
        return Err(
            Error::new(code::INVALID, "there is nothing to make it from").remedy("give some words")
        );
    }
    // Before anything is paid for.
    match fs.stat(Stat::new(&path)).await {
        Ok(_) => {
            return Err(
                Error::new(code::CONFLICT, format!("`{path}` exists")).remedy("choose a new path")
            );
        }
        Err(error) if error.is(code::NOT_FOUND) || error.is(code::DENIED) => {}
        Err(error) => return Err(error),
    }
    let bytes = cx.service::<Models>().generate(commission).await?;
    let kind = sniff(&bytes).map(|kind| format!(", {kind}")).unwrap_or_default();
    let text = format!("Saved `{path}` ({} bytes{kind}).", bytes.len());
    let written = fs.write(Write::new(path, bytes, Expect::Absent)).await?;
    Ok(Output::new(text).details(json!({ "path": written.path })))
}
