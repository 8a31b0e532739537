//! Downloading a model, from a server that answers as Hugging Face does.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use harness_hub::{Recipe, Settings, obtain};
use harness_sdk::{Error, Result};
use harness_testkit::Bench;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::assert_has;

const NAME: &str = "maker/tiny";

/// Weights are behind a redirect to a store on another port.
#[derive(Default)]
struct Hub {
    commit: &'static str,
    files: BTreeMap<&'static str, Vec<u8>>,
    /// How many bytes the store sends on each connection before it breaks; after these, all.
    breaks: Vec<usize>,
    garbles: bool,
    ignores_ranges: bool,
    /// Each path is first sent on to another, as by a mirror.
    forwards: bool,
    /// Where the store was asked to start.
    ranges: Vec<usize>,
    requests: usize,
}

struct Scene {
    bench: Bench,
    hub: Arc<Mutex<Hub>>,
    settings: Settings,
}

fn weights() -> Vec<u8> {
    (0..100_000_u32).map(|at| (at % 251) as u8).collect()
}

fn answer(hub: &Mutex<Hub>, mut socket: TcpStream, store: Option<&str>) {
    let lines =
        BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let (head, mut hub) = (Vec::from_iter(lines), hub.lock().unwrap());
    hub.requests += 1;
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let asked = head[0].split(' ').nth(1).unwrap();
    let path = asked.trim_start_matches("/moved");
    let name = ["main", hub.commit]
        .iter()
        .find_map(|at| path.strip_prefix(&format!("/{NAME}/resolve/{at}/")));
    let file = name.and_then(|name| hub.files.get(name)).cloned();
    let (status, fields, mut body) = match (file, store) {
        _ if header("authorization: ") != store.map(|_| "Bearer hf_plum") => {
            (401, String::new(), Vec::new())
        }
        (_, Some(_)) if hub.forwards && path == asked => {
            (301, format!("location: /moved{path}\r\n"), Vec::new())
        }
        (None, _) => (404, String::new(), Vec::new()),
        (Some(file), Some(store)) if path.ends_with(".safetensors") || path.ends_with(".gguf") => {
            let hash =
                String::from_iter(Sha256::digest(&file).iter().map(|byte| format!("{byte:02x}")));
            (
                302,
                format!(
                    "location: {store}{path}\r\nx-linked-etag: \"{hash}\"\r\nx-linked-size: {}\r\n",
                    file.len()
                ),
                Vec::new(),
            )
        }
        (Some(file), Some(_)) => (200, String::new(), file),
        (Some(file), None) => {
            let from =
                header("range: bytes=").map_or(0, |it| it.trim_end_matches('-').parse().unwrap());
            hub.ranges.push(from);
            match from > 0 && !hub.ignores_ranges {
                true => (
                    206,
                    format!("content-range: bytes {from}-{}/{}\r\n", file.len() - 1, file.len()),
                    file[from..].into(),
                ),
                false => (200, String::new(), file),
            }
        }
    };
    let (commit, length) = (hub.commit, body.len());
    let _ = write!(
        socket,
        "HTTP/1.1 {status} X\r\nconnection: close\r\nx-repo-commit: {commit}\r\ncontent-length: {length}\r\n{fields}\r\n"
    );
    if store.is_none() && length > 0 {
        body[0] ^= u8::from(hub.garbles);
        body.truncate(if hub.breaks.is_empty() { length } else { hub.breaks.remove(0) });
    }
    let _ = socket.write_all(if head[0].starts_with("HEAD") { &[] } else { &body });
}

impl Scene {
    async fn new() -> Self {
        let files = [
            ("config.json", b"{}".into()),
            ("a/tokenizer.json", b"words".into()),
            ("model.safetensors", weights()),
        ];
        let hub = Arc::new(Mutex::new(Hub { commit: "c1", files: files.into(), ..Hub::default() }));
        let serve = |store: Option<String>| {
            let (listener, hub) = (TcpListener::bind("127.0.0.1:0").unwrap(), hub.clone());
            let url = format!("http://{}", listener.local_addr().unwrap());
            std::thread::spawn(move || {
                listener.incoming().for_each(|it| answer(&hub, it.unwrap(), store.as_deref()))
            });
            url
        };
        let (hub_url, hub_token) =
            (Some(serve(Some(serve(None)))), Some("hf_plum".to_owned().into()));
        let bench = Bench::rig().plugin(&harness_http::PLUGIN, json!({})).start().await.unwrap();
        Self {
            bench,
            hub,
            settings: Settings { folder: None, hub_url, hub_token, offline: Some(false) },
        }
    }

    fn change(&self, change: impl FnOnce(&mut Hub)) {
        change(&mut self.hub.lock().unwrap());
    }

    async fn get(&self, name: &str) -> Result<PathBuf> {
        let vet = |folder: &Path| match harness_hub::json(folder, "config.json")?["kind"].is_null()
        {
            true => Ok(()),
            false => Err(Error::config("an unknown kind")),
        };
        let recipe = Recipe {
            files: &["a/tokenizer.json"],
            extras: &["absent.json"],
            advice: String::new(),
            vet,
            finish: |_, _| Ok(()),
        };
        Ok(obtain(self.bench.cx(), &self.settings, name, recipe).await?.path)
    }

    async fn fails(&self, name: &str, said: &[&str]) {
        assert_has(&self.get(name).await.unwrap_err().to_string(), said);
        assert!(!self.bench.home().join("models/maker+tiny").exists());
    }

    async fn gets_it_whole(&self) {
        assert_eq!(
            fs::read(self.get(NAME).await.unwrap().join("model.safetensors")).unwrap(),
            weights()
        );
        assert!(!self.has_draft());
    }

    fn has_draft(&self) -> bool {
        self.bench.home().join("models/partial/maker+tiny").exists()
    }
}

#[tokio::test]
async fn a_model_is_downloaded_once_even_by_two_at_a_time() {
    let mut scene = Scene::new().await;
    tokio::join!(scene.gets_it_whole(), scene.gets_it_whole());
    let requests = scene.hub.lock().unwrap().requests;
    scene.settings.offline = Some(true);
    assert_eq!(
        fs::read(scene.get(NAME).await.unwrap().join("a/tokenizer.json")).unwrap(),
        b"words"
    );
    assert_has(&scene.get("maker/other").await.unwrap_err().to_string(), &["downloads are off"]);
    scene.change(|hub| assert_eq!((hub.requests, &hub.ranges), (requests, &vec![0])));
}

#[tokio::test]
async fn a_broken_download_goes_on_where_it_stopped() {
    for ignores_ranges in [false, true] {
        let mut scene = Scene::new().await;
        scene.change(|hub| hub.breaks = vec![1000, 500, 0]);
        scene.fails(NAME, &["cannot get the model `maker/tiny`", "goes on where it stopped"]).await;
        let token = scene.settings.hub_token.take();
        scene.fails(NAME, &["401"]).await;
        scene.settings.hub_token = token;
        scene.change(|hub| hub.ignores_ranges = ignores_ranges);
        scene.gets_it_whole().await;
        scene.change(|hub| assert_eq!(hub.ranges, [0, 1000, 1500, 1500]));
    }
}

#[tokio::test]
async fn parts_of_two_commits_are_never_joined() {
    let scene = Scene::new().await;
    scene.change(|hub| {
        (hub.breaks, _) = (vec![1000, 0], hub.files.insert("model.safetensors", vec![9; 5000]))
    });
    scene.fails(NAME, &[]).await;
    scene.change(|hub| (hub.commit, _) = ("c2", hub.files.insert("model.safetensors", weights())));
    scene.gets_it_whole().await;
}

#[tokio::test]
async fn what_is_garbled_or_of_no_use_leaves_nothing() {
    let mut scene = Scene::new().await;
    scene.change(|hub| (hub.garbles, hub.forwards) = (true, true));
    scene.fails(NAME, &["model.safetensors", "wrong checksum"]).await;
    assert!(!scene.has_draft());
    scene.change(|hub| drop(hub.files.insert("config.json", br#"{"kind": 1}"#.into())));
    scene.fails(NAME, &["an unknown kind"]).await;
    scene.change(|hub| assert_eq!(hub.ranges.len(), 1, "its weights were not asked for"));
    scene.fails("maker/absent", &["no such model"]).await;
    for name in [
        "tiny",
        "maker/../x",
        "maker/tiny/x.bin",
        "maker/tiny@",
        "a b/c",
        "maker/tiny/../../x.gguf",
    ] {
        scene.fails(name, &["not the name of a local model"]).await;
    }
    scene.fails("./absent", &["no model at ./absent"]).await;
    scene.settings.hub_token = Some("wrong".to_owned().into());
    scene.fails(NAME, &["401", "HF_TOKEN"]).await;
    scene.settings.folder = Some("here".into());
    scene.fails(NAME, &["relative path"]).await;
    assert!(!scene.has_draft());
}

#[tokio::test]
async fn shards_and_single_files_are_found_but_no_path_is_followed() {
    let scene = Scene::new().await;
    let index = |name: &str| {
        json!({ "weight_map": { "a": "one.safetensors", "b": name } }).to_string().into_bytes()
    };
    scene.change(|hub| {
        hub.files.remove("model.safetensors");
        hub.files.extend([
            ("one.safetensors", vec![1]),
            ("two.safetensors", vec![2]),
            ("q8/tiny.gguf", vec![3]),
        ]);
    });
    scene.fails(NAME, &["no safetensors weights"]).await;
    scene.change(|hub| {
        drop(hub.files.insert("model.safetensors.index.json", index("../two.safetensors")))
    });
    scene.fails(NAME, &["plain file names"]).await;
    scene.change(|hub| {
        drop(hub.files.insert("model.safetensors.index.json", index("two.safetensors")))
    });
    let shards = harness_hub::weights(&scene.get(NAME).await.unwrap()).unwrap();
    assert_eq!(Vec::from_iter(shards.iter().map(|it| fs::read(it).unwrap())), [[1], [2]]);
    assert_eq!(fs::read(scene.get("maker/tiny@c1/q8/tiny.gguf").await.unwrap()).unwrap(), [3]);
}
