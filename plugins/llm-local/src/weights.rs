//! Reads a model's tensors, under GGUF's names. Safetensors are quantised to 8 bits on the way.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom};
use std::path::Path;

use candle_core::quantized::gguf_file::{self, Content};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use harness_hub::{Progress, memory};
use harness_sdk::prelude::*;

use crate::network::Network;
use crate::shape::{Shape, unsupported};
use crate::template::Template;
use crate::vocabulary::Vocabulary;

/// Takes the place of a downloaded model's safetensors. Its rows keep their order.
const CONVERTED: &str = "q8-v1.tensors";
const MAX_HEAD_BYTES: u64 = 64 << 20;
/// Within a layer.
const NAMES: [(&str, &str); 12] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
    ("shared_mlp.output_linear", "ffn_down"),
];

pub type Tensors = HashMap<String, QTensor>;

/// One tensor of a safetensors file.
#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// `path` is a folder or a GGUF file.
pub fn load(cx: &Context, path: &Path) -> Result<(Network, Vocabulary)> {
    if path.is_file() {
        let (content, file) = open_gguf(path)?;
        let shape = Shape::of_gguf(&content)?;
        let vocabulary = Vocabulary::of_gguf(&content)?;
        return Ok((Network::new(shape, read_gguf(cx, &content, file)?)?, vocabulary));
    }
    let shape = vetted(path)?;
    std::thread::scope(|threads| {
        let vocabulary = threads.spawn(|| Vocabulary::of_folder(path));
        let tensors = match path.join(CONVERTED) {
            file if file.exists() => {
                open_gguf(&file).and_then(|(content, file)| read_gguf(cx, &content, file))
            }
            _ => quantise(cx, path),
        };
        let vocabulary =
            vocabulary.join().map_err(|_| Error::failed("tokenizer.json is damaged"))??;
        Ok((Network::new(shape, tensors?)?, vocabulary))
    })
}

/// Whether the model of which a folder has the first files could run here.
pub fn vet(folder: &Path) -> Result<()> {
    vetted(folder)?;
    if folder.join("tokenizer.json").exists() {
        Template::new(Vocabulary::of_folder(folder)?)?;
    }
    Ok(())
}

fn vetted(folder: &Path) -> Result<Shape> {
    let config = harness_hub::json(folder, "config.json")?;
    let shape = Shape::of_config(&config)?;
    memory::require(
        shape.quantised_bytes(config["vocab_size"].as_u64().unwrap_or(0)),
        "the model",
    )?;
    Ok(shape)
}

/// Leaves a download at half its size, and quick to load.
pub fn convert(cx: &Context, path: &Path) -> Result<()> {
    if path.is_file() {
        let (content, _) = open_gguf(path)?;
        Shape::of_gguf(&content)?;
        return Template::new(Vocabulary::of_gguf(&content)?).map(drop);
    }
    let (tensors, converted) = (quantise(cx, path)?, path.join(CONVERTED));
    let write = || -> Result<()> {
        let mut file = BufWriter::new(File::create(&converted)?);
        gguf_file::write(
            &mut file,
            &[],
            &Vec::from_iter(tensors.iter().map(|(name, it)| (&**name, it))),
        )?;
        Ok(file.into_inner()?.sync_all()?)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&converted);
        error
            .recode(memory::NO_ROOM)
            .at(converted.display())
            .remedy("make room there, and run it again")
    })?;
    Network::new(Shape::of_config(&harness_hub::json(path, "config.json")?)?, tensors)?;
    Ok(harness_hub::weights(path)?.iter().try_for_each(fs::remove_file)?)
}

fn open_gguf(path: &Path) -> Result<(Content, BufReader<File>)> {
    let mut file = BufReader::new(File::open(path)?);
    let content = Content::read(&mut file)
        .map_err(|cause| Error::failed(format!("it is no GGUF file of a known form: {cause}")))?;
    Ok((content, file))
}

fn read_gguf(cx: &Context, content: &Content, mut file: BufReader<File>) -> Result<Tensors> {
    let bytes = content.tensor_infos.values().map(|info| {
        let count = info.shape.dims().iter().map(|it| *it as f64).product::<f64>();
        match info.ggml_dtype {
            // These are widened as they are loaded.
            GgmlDType::F16 | GgmlDType::BF16 => count * 6.0,
            kind => count * kind.type_size() as f64 / kind.block_size() as f64,
        }
    });
    let (total, largest) =
        bytes.fold((0.0, 0.0_f64), |(total, largest), it| (total + it, largest.max(it)));
    if total > 3.0 * file.get_ref().metadata()?.len() as f64 {
        return Err(Error::failed("it is shorter than its head says"));
    }
    memory::require((total + largest) as u64, "the model")?;
    let read = content.tensor_infos.keys().map(|name| match cx.is_cancelled() {
        true => Err(Error::cancelled()),
        false => Ok((name.clone(), content.tensor(&mut file, name, &Device::Cpu)?)),
    });
    read.collect()
}

/// One tensor at a time, so that the whole is never in memory at full size.
fn quantise(cx: &Context, folder: &Path) -> Result<Tensors> {
    let (files, mut tensors) = (harness_hub::weights(folder)?, Tensors::new());
    let total = files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    let mut progress = Progress::new(cx, "quantising the model".into(), total);
    for path in files {
        let mut file = File::open(&path)?;
        let (entries, start) = entries(&mut file)
            .map_err(|error| error.context(path.file_name().unwrap_or_default().display()))?;
        for (name, Entry { dtype, shape, data_offsets: (from, to) }) in entries {
            if cx.is_cancelled() {
                return Err(Error::cancelled());
            }
            let dtype = match dtype.as_str() {
                "BF16" => DType::BF16,
                "F16" => DType::F16,
                "F32" => DType::F32,
                other => {
                    return Err(unsupported(&format!("its weights are of the type {other:.20}")));
                }
            };
            let expected =
                shape.iter().try_fold(dtype.size_in_bytes(), |all, it| all.checked_mul(*it));
            if expected != Some((to - from) as usize) {
                return Err(Error::failed(format!(
                    "the tensor `{name:.100}` has the wrong length"
                )));
            }
            memory::require((to - from) * 4, "quantising the model")?;
            let mut bytes = vec![0; (to - from) as usize];
            file.seek(SeekFrom::Start(start + from)).and_then(|_| file.read_exact(&mut bytes))?;
            let tensor = Tensor::from_raw_buffer(&bytes, dtype, &shape, &Device::Cpu)?;
            drop(bytes);
            for (name, tensor) in renamed(&name, tensor)? {
                let fits = matches!(tensor.dims(), [_, columns] if columns % GgmlDType::Q8_0.block_size() == 0);
                tensors.insert(
                    name,
                    QTensor::quantize(
                        &tensor,
                        if fits { GgmlDType::Q8_0 } else { GgmlDType::F32 },
                    )?,
                );
            }
            progress.advance_blocking(to - from);
        }
    }
    Ok(tensors)
}

/// Its tensors, each within the file, and where their bytes start.
fn entries(file: &mut File) -> Result<(Vec<(String, Entry)>, u64)> {
    let damaged = |why: &str| Error::failed(format!("it is no whole safetensors file: {why}"));
    let (mut length, size) = ([0; 8], file.metadata()?.len());
    file.read_exact(&mut length).map_err(|_| damaged("it is empty"))?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEAD_BYTES.min(size - 8) {
        return Err(damaged("it has no head"));
    }
    let head = serde_json::from_reader(BufReader::new(file.take(length)));
    let mut head: serde_json::Map<String, Value> =
        head.map_err(|_| damaged("its head is not JSON"))?;
    head.shift_remove("__metadata__");
    let entries = head.into_iter().map(|(name, entry)| match Entry::deserialize(entry) {
        Ok(entry) if (entry.data_offsets.0..=size - 8 - length).contains(&entry.data_offsets.1) => {
            Ok((name, entry))
        }
        Ok(_) => Err(damaged("it is shorter than its head says")),
        Err(_) => Err(damaged("its head is malformed")),
    });
    Ok((entries.collect::<Result<_>>()?, 8 + length))
}

fn renamed(name: &str, tensor: Tensor) -> Result<Vec<(String, Tensor)>> {
    let unknown = || unsupported(&format!("it has a tensor `{name:.100}`"));
    let (stem, kind) = name.rsplit_once('.').ok_or_else(unknown)?;
    let layer = stem.strip_prefix("model.layers.").and_then(|rest| rest.split_once('.'));
    let new = match (stem, layer) {
        ("model.embed_tokens", _) => "token_embd".into(),
        ("model.norm", _) => "output_norm".into(),
        ("lm_head", _) => "output".into(),
        _ if kind == "inv_freq" => return Ok(Vec::new()),
        (_, Some((number, "shared_mlp.input_linear"))) => {
            let names = ["ffn_gate", "ffn_up"].map(|it| format!("blk.{number}.{it}.{kind}"));
            // Copied, since quantising reads a view's storage from its start.
            let halves = tensor.chunk(2, 0)?.into_iter().map(|half| half.force_contiguous());
            return Ok(names.into_iter().zip(halves.collect::<Result<Vec<_>, _>>()?).collect());
        }
        (_, Some((number, part))) => {
            format!(
                "blk.{number}.{}",
                NAMES.iter().find(|(old, _)| *old == part).ok_or_else(unknown)?.1
            )
        }
        _ => return Err(unknown()),
    };
    Ok(vec![(format!("{new}.{kind}"), tensor)])
}
