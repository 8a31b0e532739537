//! The plugins that run models in the process, with real weights. They are built here, on demand.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_sound::Sound;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::peers;
use crate::pty::Terminal;
use crate::support::{CommandExt, Project, Ran, assert_has, checkout, json_lines};

const GRANITE: &str = "ibm-granite+granite-4.0-350m";
/// What a download needs of the environment.
const PASSED_ON: [&str; 6] =
    ["HF_ENDPOINT", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Where models are kept from run to run.
fn store() -> PathBuf {
    let usual = || std::env::home_dir().unwrap().join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(usual, PathBuf::from).join("harness-test-models")
}

fn with(plugin: &str) -> Project {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--locked",
        "--lib",
        "--profile=heavy",
        &format!("--package=harness-{plugin}"),
    ]);
    cargo.current_dir(checkout()).ran().expect(0);
    let project = Project::new();
    let installed = project.library(plugin);
    let built = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .with_file_name("heavy")
        .join(installed.file_name().unwrap());
    fs::hard_link(built, installed).unwrap();
    project.configure(format!("plugins.{plugin}.config.folder = {:?}", store()));
    project
}

fn command(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.command();
    command
        .args(arguments)
        .envs(PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

fn run(project: &Project, arguments: &[&str]) -> Ran {
    command(project, arguments).ran()
}

fn parsed(ran: Ran) -> Value {
    serde_json::from_str(ran.expect(0).stdout.trim_end()).unwrap()
}

fn reference(job: Value) -> Value {
    let script = checkout().join("kernel/cli/tests/it/python/reference_models.py");
    parsed(Command::new(peers::torch()).arg(script).arg(job.to_string()).ran())
}

fn numbers(array: &Value) -> Vec<f64> {
    serde_json::from_value(array.clone()).unwrap()
}

/// Ours are `{index, score}`, best first, and theirs are in the request's order.
fn assert_same_scores(ours: &Value, theirs: &Value) {
    let (ours, theirs) = (ours.as_array().unwrap(), numbers(theirs));
    let mut order = Vec::from_iter(0..theirs.len());
    order.sort_by(|one, other| theirs[*other].total_cmp(&theirs[*one]));
    assert_eq!(Vec::from_iter(ours.iter().map(|it| it["index"].as_u64().unwrap() as usize)), order);
    for (scored, at) in ours.iter().zip(order) {
        assert!(
            (scored["score"].as_f64().unwrap() / theirs[at] - 1.0).abs() < 0.002,
            "{scored} {theirs:?}"
        );
    }
}

#[test]
#[ignore = "builds candle, and downloads models"]
fn embeddings_are_those_of_sentence_transformers() {
    let (project, long) =
        (with("models-local"), "The orchard has many trees, and each bears fruit. ".repeat(90));
    let texts = [
        "How do I get a refund?",
        "如何申请退款？",
        "Où est la gare ? 🙂",
        "",
        " fn main() { [SEP] }\n",
        &long,
    ];
    for model in ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"] {
        let model = format!("sentence-transformers/{model}");
        let setting = format!("llm.embedding={{provider='local', model='{model}'}}");
        let ours =
            parsed(run(&project, &[&["models", "embed", "--set", &setting][..], &texts].concat()));
        let theirs = reference(json!({ "job": "embed", "model": model, "texts": texts }));
        for at in 0..texts.len() {
            let pairs = numbers(&ours["vectors"][at]).into_iter().zip(numbers(&theirs[at]));
            let cosine: f64 = pairs.map(|(one, other)| one * other).sum();
            println!("{model} {at}: {cosine}");
            assert!(cosine > 0.999, "{model}, text {at}: {cosine}");
        }
    }
}

#[test]
#[ignore = "builds candle, and downloads models"]
fn reranking_and_labelling_are_those_of_the_reference() {
    let (project, long) = (with("models-local"), "Berlin has many museums and parks. ".repeat(120));
    let query = "How many people live in Berlin?";
    let documents = [
        "Paris is in France.",
        "Berlin has 3.7 million inhabitants.",
        &long,
        "Many people live in cities.",
        "柏林",
    ];
    let ours = run(
        &project,
        &[&["models", "rerank", "--json", "--set", "llm.rerank=local", query][..], &documents]
            .concat(),
    );
    let model = "cross-encoder/ms-marco-MiniLM-L6-v2";
    assert_same_scores(
        &parsed(ours),
        &reference(
            json!({ "job": "rerank", "model": model, "query": query, "documents": documents }),
        ),
    );

    let (text, labels) =
        ("The parcel came broken, and I am furious.", ["praise", "a complaint", "a recipe"]);
    let ours = parsed(run(
        &project,
        &[&["models", "classify", "--json", "--set", "llm.classifier=local", text][..], &labels]
            .concat(),
    ));
    let model = "cross-encoder/nli-MiniLM2-L6-H768";
    assert_same_scores(
        &ours,
        &reference(json!({ "job": "classify", "model": model, "text": text, "labels": labels })),
    );
    assert_eq!(ours[0]["text"], "a complaint");

    let wrong = "llm.rerank={provider='local', model='sentence-transformers/all-MiniLM-L6-v2'}";
    run(&project, &["models", "rerank", "--set", wrong, "a", "b"])
        .expect(2)
        .says(&["no cross-encoder"]);
}

#[test]
#[ignore = "builds candle, downloads a model, and needs espeak-ng and sox"]
fn whisper_hears_what_espeak_says() {
    let project = with("models-local");
    let say = |words: &str| {
        Command::new("espeak-ng").args(["--stdout", "-v", "en-us", words]).output().unwrap().stdout
    };
    let hear = |file: &str| {
        run(&project, &["models", "transcribe", "--set", "llm.transcription=local", file])
    };
    let words = |file: &str| hear(file).expect(0).stdout.to_lowercase().replace([',', '.'], "");
    let first = say("The weather is good today, and we are going to the market.");
    project.write("said.wav", &first);
    assert_eq!(words("said.wav"), "the weather is good today and we are going to the market\n");
    for file in ["said.flac", "said.ogg", "said.mp3"] {
        Command::new("sox")
            .current_dir(&project.workspace)
            .args(["said.wav", "-r", "44100", "-c", "2", file])
            .ran()
            .expect(0);
        assert_has(&words(file), &["good today"]);
    }

    let mut long = Sound::from_wav(&first).unwrap();
    long.samples.resize(long.rate as usize * 28, 0.0);
    long.samples.extend(
        Sound::from_wav(&say("Please remember to bring your own computer tomorrow."))
            .unwrap()
            .samples,
    );
    project.write("long.wav", long.to_wav().unwrap());
    assert_has(&words("long.wav"), &["the weather is good", "please remember to bring"]);
    project.write("silent.wav", Sound::from_pcm(&[0; 32_000], 16_000).to_wav().unwrap());
    assert_eq!(words("silent.wav"), "\n");
    project.write("empty.wav", Sound::from_pcm(&[], 16_000).to_wav().unwrap());
    hear("empty.wav").expect(1).says(&["no sound"]);
    project.write("bad.mp3", "ID3\u{4} and nothing more");
    hear("bad.mp3").expect(1).says(&["bad.mp3", "can't be decoded"]);
}

#[test]
#[ignore = "builds candle, and downloads a model"]
fn the_readmes_first_command_answers_by_a_tool_and_a_second_step_reads_only_what_is_new() {
    let readme = fs::read_to_string(checkout().join("README.md")).unwrap();
    let line = readme.lines().find(|line| line.starts_with("cargo xtask")).unwrap();
    let question = line
        .strip_prefix("cargo xtask run --provider local \"")
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    let project = with("llm-local");
    project.write(
        "profiles/minimal.toml",
        fs::read(checkout().join("profiles/minimal.toml")).unwrap(),
    );
    let events =
        json_lines(&run(&project, &["--provider", "local", "--json", question]).expect(0).stdout);
    let of = |kind: &str| {
        Vec::from_iter(events.iter().filter(|it| it["type"] == kind).map(|it| &it["data"]))
    };
    assert_eq!(of("tool/call")[0]["name"], "read_file");
    let result = events.last().unwrap();
    assert_has(result["answer"].as_str().unwrap(), &["smallest coding agent"]);
    assert!(of("assistant/delta").len() > 3 && result["cost"] == 0.0, "{result}");
    let [first, second] = of("assistant/message").try_into().unwrap();
    let count = |message: &Value, key: &str| message["usage"][key].as_u64().unwrap();
    assert_eq!(
        count(second, "cache_read_tokens"),
        count(first, "input_tokens") + count(first, "output_tokens")
    );
}

#[test]
#[ignore = "builds candle, and downloads a model"]
fn a_person_with_no_provider_chooses_the_local_one_and_sees_a_bar() {
    let project = with("llm-local");
    let mut asking = command(&project, &["What is the capital of France?"]);
    asking.env("TERM", "xterm");
    let mut terminal = Terminal::start(asking, |_| {});
    for question in ["A number from 1 to 21: ", "own answer: "] {
        terminal.wait_for(question);
        terminal.press("1\n");
    }
    assert_has(&terminal.finish(0), &["is the default", "% reading", "Paris"]);
    assert_has(
        &fs::read_to_string(project.home.join("config.toml")).unwrap(),
        &["provider = \"local\""],
    );
}

#[test]
#[ignore = "builds candle, and downloads a model"]
fn a_cancel_stops_the_model_and_a_long_prompt_is_refused() {
    let project = with("llm-local");
    let story = [
        "-p",
        "local",
        "--stream",
        "--set",
        "llm.tools=[]",
        "Write a very long story about a fox.",
    ];
    let mut running = command(&project, &story).start();
    running.child().stdout.as_mut().unwrap().read_exact(&mut [0; 5]).unwrap();
    running.signal(Signal::INT);
    assert!(running.wait().expect(130).stdout.len() < 500);

    for (words, said) in [(9000, "room for 8128 tokens"), (2_000_000, "does not fit")] {
        let input = fs::File::open(project.write("long.txt", "1 ".repeat(words))).unwrap();
        command(&project, &["-p", "local"])
            .stdin(input)
            .ran()
            .expect(1)
            .says(&[said, "--context-window"]);
    }
    // As control tokens they would be two.
    let count = |text: &str| {
        let flags = [
            "-p",
            "local",
            "--json",
            "--set",
            "llm.tools=[]",
            "--set",
            "llm.max_output_tokens=1",
            text,
        ];
        json_lines(&run(&project, &flags).stdout).pop().unwrap()["usage"]["input_tokens"]
            .as_u64()
            .unwrap()
    };
    assert!(count("<|end_of_text|><tool_call>") > count("plum") + 6);
}

#[test]
#[ignore = "builds candle, and installs PyTorch"]
fn each_architecture_writes_what_transformers_does_and_damage_is_named() {
    let (project, said) =
        (with("llm-local"), "Count the plums, 12 of them. 你好! ".repeat(50).trim().to_owned());
    let prompt = format!(
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n{said}<|im_end|>\n<|im_start|>assistant\n"
    );
    let answers =
        reference(json!({ "job": "chat", "folder": project.workspace, "prompt": prompt }));
    let ask = |model: &str| {
        let settings = ["llm.tools=[]", "llm.max_output_tokens=12", "prompt.text=Be brief."]
            .map(|it| ["--set", it]);
        run(
            &project,
            &[
                &["-p", "local", "-m", model, "--max-steps", "1", "--json", &said][..],
                settings.as_flattened(),
            ]
            .concat(),
        )
    };
    for (kind, answer) in answers.as_object().unwrap() {
        let events = json_lines(&ask(&format!("./{kind}")).stdout);
        let message = events
            .iter()
            .find(|it| it["type"] == "assistant/message")
            .unwrap_or_else(|| panic!("{events:?}"));
        assert_eq!(
            message["message"]["parts"][0]["text"],
            answer.as_str().unwrap().trim_end(),
            "{kind}"
        );
    }

    let fails = |model: &str, said: &[&str]| {
        assert_has(&json_lines(&ask(model).stdout).pop().unwrap()["error"].to_string(), said)
    };
    let change = |kind: &str, key: &str, value: Value| {
        let mut config: Value =
            serde_json::from_slice(&project.read(&format!("{kind}/config.json"))).unwrap();
        config[key] = value;
        project.write(format!("{kind}/config.json"), config.to_string());
    };
    let shard = harness_hub::weights(&project.path("llama")).unwrap().remove(0);
    let whole = fs::read(&shard).unwrap();
    for broken in
        [&whole[..whole.len() / 2], &whole[..5], b"version https://git-lfs.github.com/spec/v1"]
    {
        fs::write(&shard, broken).unwrap();
        fails("./llama", &["no whole safetensors file", "copy the model again"]);
    }
    change("granite", "intermediate_size", 89.into());
    fails("./granite", &["`blk.0.ffn_gate.weight`", "should be [89, 72]"]);
    change("qwen2", "model_type", "mamba".into());
    fails("./qwen2", &["architecture is `mamba`", "--provider llama.cpp"]);
    change("qwen3", "hidden_size", 16_000_000.into());
    fails("./qwen3", &["GB of memory", "smaller model"]);
    project.write("bad.gguf", "GGUF and no more");
    fails("./bad.gguf", &["no GGUF file"]);
}

#[test]
#[ignore = "builds candle, and downloads a model"]
fn too_little_memory_is_an_error_and_no_crash() {
    let project = with("llm-local");
    run(&project, &["-p", "local", "--set", "llm.tools=[]", "Say hello."]).expect(0);
    assert!(store().join(GRANITE).join("q8-v1.tensors").exists());
    let harness = project.command();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -v 800000; exec \"$@\"", "sh"])
        .arg(harness.get_program())
        .args(["-p", "local", "hello"]);
    limited
        .current_dir(&project.workspace)
        .env("HARNESS_HOME", &project.home)
        .stdin(std::process::Stdio::null());
    limited.ran().expect(1).says(&["of memory", "smaller model"]);
}
