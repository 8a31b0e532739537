//! A vendor that refuses what its documents forbid.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_testkit::{ModelServer, Reply, Request};
use serde_json::{Value, json};

use super::KEY;

pub const MP3: &str = "ID3\u{4}\0\0 the sound of it";
pub const MP4: &str = "\0\0\0\u{18}ftypisom the moving picture";

pub fn png() -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image::RgbImage::new(4, 4).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    bytes.into_inner()
}

pub fn start() -> ModelServer {
    with(|_| None)
}

/// `first` may answer a request instead.
pub fn with(mut first: impl FnMut(&Request) -> Option<Reply> + Send + 'static) -> ModelServer {
    let mut polls = 0;
    ModelServer::with(move |request| {
        let is_public = request.path.starts_with("/files/");
        if request.header("authorization") != Some(&*format!("Bearer {KEY}")).filter(|_| !is_public)
        {
            return Reply::error(401, "the key is wrong, or went where it should not");
        }
        first(request)
            .or_else(|| answer(request, &mut polls))
            .unwrap_or_else(|| Reply::error(400, "not as documented"))
    })
}

fn answer(request: &Request, polls: &mut u32) -> Option<Reply> {
    let (body, ok) = (&request.body, |body: Value| Some(Reply::status(200, &body.to_string())));
    let has = |required: &[&str], optional: &[&str]| {
        (request.header("content-type") == Some("application/json")).then_some(())?;
        fits(body.as_object()?.keys(), required, optional)
    };
    let texts = |key: &str, most: usize| -> Option<Vec<&str>> {
        let all = body[key].as_array().filter(|all| (1..=most).contains(&all.len()))?;
        all.iter().map(|text| text.as_str().filter(|text| !text.is_empty())).collect()
    };
    match (&*request.method, request.path.strip_prefix("/v1").unwrap_or(&request.path)) {
        ("POST", "/embeddings") => {
            has(&["model", "input"], &["dimensions", "encoding_format"])?;
            let input = texts("input", 2048).filter(|all| all.concat().len() / 4 <= 300_000)?;
            let one = |(index, text): (usize, &&str)| json!({ "index": index, "embedding": [text.len(), 1] });
            ok(json!({ "data": Vec::from_iter(input.iter().enumerate().map(one).rev()) }))
        }
        ("POST", "/rerank") => {
            has(&["model", "query", "documents"], &["top_n"])?;
            let (query, documents) = (body["query"].as_str()?, texts("documents", 1000)?);
            let one = |(index, text): (usize, &&str)| json!({ "index": index, "relevance_score": text.matches(query).count() as f64 / 10.0 });
            ok(json!({ "results": Vec::from_iter(documents.iter().enumerate().map(one).rev()) }))
        }
        ("POST", "/audio/transcriptions") => {
            let form = form(request)?;
            fits(form.keys(), &["file", "model"], &["language", "prompt"])?;
            let (name, bytes) = &form["file"];
            (name.ends_with(".wav") && bytes.starts_with(b"RIFF") && bytes.len() <= 25_000_000)
                .then_some(())?;
            ok(json!({ "text": format!(" I heard {} bytes.", bytes.len()) }))
        }
        ("POST", "/audio/speech") => {
            has(&["model", "input", "voice"], &["response_format"])?;
            (body["input"].as_str()?.chars().count() <= 4096)
                .then(|| Reply::status(200, MP3).header("content-type", "audio/mpeg"))
        }
        ("POST", "/images/generations") => {
            has(&["model", "prompt"], &["size", "n"])?;
            ok(json!({ "data": [{ "b64_json": BASE64_STANDARD.encode(png()) }] }))
        }
        ("POST", "/videos") => {
            fits(form(request)?.keys(), &["prompt"], &["model", "seconds", "size"])?;
            ok(json!({ "id": "job/1", "status": "queued" }))
        }
        ("GET", "/videos/job%2F1") => {
            *polls += 1;
            ok(
                json!({ "status": if *polls < 2 { "in_progress" } else { "completed" }, "progress": 40 }),
            )
        }
        ("GET", "/videos/job%2F1/content") => (*polls >= 2).then(|| Reply::status(200, MP4)),
        ("DELETE", "/videos/job%2F1") => ok(json!({ "deleted": true })),
        ("POST", "/videos/generations") => {
            has(&["model", "prompt"], &["size", "duration"])?;
            ok(json!({ "id": "task-1", "task_status": "PROCESSING" }))
        }
        ("GET", "/async-result/task-1") => {
            *polls += 1;
            let url = format!("http://{}/files/clip", request.header("host")?);
            ok(
                json!({ "task_status": if *polls < 2 { "PROCESSING" } else { "SUCCESS" }, "video_result": [{ "url": url }] }),
            )
        }
        ("GET", "/files/clip") => Some(Reply::status(200, MP4)),
        _ => None,
    }
}

fn fits<'a>(
    keys: impl Iterator<Item = &'a String>,
    required: &[&str],
    optional: &[&str],
) -> Option<()> {
    let keys = Vec::from_iter(keys.map(String::as_str));
    let is_known = |key: &&str| required.contains(key) || optional.contains(key);
    (required.iter().all(|key| keys.contains(key)) && keys.iter().all(is_known)).then_some(())
}

/// Each field's file name, and its content.
pub fn form(request: &Request) -> Option<BTreeMap<String, (String, Vec<u8>)>> {
    let boundary =
        request.header("content-type")?.strip_prefix("multipart/form-data; boundary=")?;
    // A character for each byte.
    let body = String::from_iter(request.raw.iter().map(|byte| char::from(*byte)));
    let inner = body
        .strip_prefix(&format!("--{boundary}\r\n"))?
        .strip_suffix(&format!("\r\n--{boundary}--\r\n"))?;
    let field = |part: &str| {
        let (head, content) = part.split_once("\r\n\r\n")?;
        let quoted =
            Vec::from_iter(head.strip_prefix("content-disposition: form-data; name=")?.split('"'));
        let content = content.chars().map(|letter| letter as u8).collect();
        Some((quoted.get(1)?.to_string(), (quoted.get(3).unwrap_or(&"").to_string(), content)))
    };
    inner.split(&format!("\r\n--{boundary}\r\n")).map(field).collect()
}
