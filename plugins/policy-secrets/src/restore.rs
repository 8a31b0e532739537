//! The `secrets` service. It keeps no table of masks: each is worked out anew from the file.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use harness_masks::form::{self, ID_DIGITS};
use harness_sdk::prelude::*;
use harness_seams::secrets::{Masked, SecretsProvider, Unmask};

use crate::detect;
use crate::masker::{Masker, Pass, merged};

/// A larger file is searched on a thread of its own.
const QUICK_BYTES: usize = 256 << 10;
/// This many of a mask's digits are not there by chance.
const TELLING_DIGITS: usize = 8;

pub struct Restorer(pub Arc<Masker>);

#[async_trait]
impl SecretsProvider for Restorer {
    async fn unmask(&self, cx: Context, request: Unmask) -> Result<Vec<String>> {
        self.run(&cx, request, unmask).await
    }

    async fn locate(&self, cx: Context, request: Unmask) -> Result<Vec<Masked>> {
        self.run(&cx, request, locate).await
    }
}

impl Restorer {
    async fn run<T: Send + 'static>(
        &self,
        cx: &Context,
        request: Unmask,
        work: fn(&Pass, &Unmask, &str) -> Result<T>,
    ) -> Result<T> {
        let (pass, is_quick) = (self.0.pass(cx).await?, request.original.len() <= QUICK_BYTES);
        let job = move || work(&pass, &request, str::from_utf8(&request.original)?);
        if is_quick { job() } else { cx.blocking(job).await }
    }
}

fn locate(pass: &Pass, request: &Unmask, original: &str) -> Result<Vec<Masked>> {
    let is_exempt = pass.masker.exempt.has(Path::new(&request.path), &pass.anchors);
    let finds = merged(if is_exempt { pass.find_own(original) } else { pass.find(original) });
    let masked = |it: &detect::Find| {
        Ok(Masked::new(it.range.start, it.range.end, pass.masker.mask(original, it)?))
    };
    finds.iter().map(masked).collect()
}

fn unmask(pass: &Pass, request: &Unmask, original: &str) -> Result<Vec<String>> {
    // More than `locate` gives: a page or a command's output may have shown other masks.
    let mut finds = pass.find(original);
    finds.extend(merged(finds.clone()));
    if request.texts.iter().any(|text| form::find(text).next().is_some()) {
        finds.extend(detect::encoded_lines(original));
    }
    let mut values = HashMap::new();
    for find in &finds {
        values.insert(pass.masker.mask(original, find)?, &original[find.range.clone()]);
    }
    request.texts.iter().map(|text| restore(text, original, &values)).collect()
}

fn restore(text: &str, original: &str, values: &HashMap<String, &str>) -> Result<String> {
    let (mut restored, mut rest, mut at) = (String::new(), String::new(), 0);
    for range in form::find(text) {
        let mask = &text[range.clone()];
        let Some(value) = values.get(mask) else { continue };
        if value.contains(char::REPLACEMENT_CHARACTER) {
            let cause = format!("the value behind `{mask}` has bytes that are not valid text");
            return Err(refusal(cause).remedy("edit around it, with the mask in neither text"));
        }
        restored.extend([&text[at..range.start], value]);
        rest.extend([&text[at..range.start], "\n"]);
        at = range.end;
    }
    restored += &text[at..];
    rest += &text[at..];
    match form::stray(&rest, original).or_else(|| remnant(&rest, original, values)) {
        None => Ok(restored),
        Some(stray) => Err(refusal(format!(
            "`{stray}` is a mask, or part of one, that stands for nothing in this file"
        ))
        .remedy(
            "copy each mask whole, as `read_file` shows it for this file; a hidden value can't be \
             moved to another file, so leave a placeholder there and tell the user",
        )),
    }
}

/// What is left of one of the file's own masks, where more damage counts than elsewhere.
fn remnant<'a>(text: &'a str, original: &str, values: &HashMap<String, &str>) -> Option<&'a str> {
    if values.is_empty() {
        return None;
    }
    let ids = values.keys().filter_map(|mask| form::id(mask));
    let ends = ids.flat_map(|id| [&id[..TELLING_DIGITS], &id[ID_DIGITS - TELLING_DIGITS..]]);
    let ends: HashSet<&str> = ends.collect();
    let numbers = text.split(|it: char| !it.is_ascii_hexdigit()).filter(|number| {
        (TELLING_DIGITS..=ID_DIGITS).contains(&number.len()) && {
            let number = number.to_ascii_lowercase();
            ends.contains(&number[..TELLING_DIGITS])
                || ends.contains(&number[number.len() - TELLING_DIGITS..])
        }
    });
    let openings = text.match_indices('[').filter_map(|(at, _)| {
        let opening =
            text.get(at..at + "[masked".len()).filter(|it| it.eq_ignore_ascii_case("[masked"))?;
        let rest = &text[at + opening.len()..];
        let is_name = rest.starts_with(|it: char| it.is_alphanumeric() || it == '_');
        let length = rest.find(|it: char| !it.is_ascii_alphanumeric() && !"-:".contains(it));
        (!is_name).then(|| &text[at..at + opening.len() + length.unwrap_or(rest.len())])
    });
    numbers.chain(openings).find(|remnant| !original.contains(remnant))
}

fn refusal(cause: String) -> Error {
    Error::new(code::INVALID, format!("Nothing changed: {cause}"))
}
