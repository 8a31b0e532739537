//! A file as the model saw it, with masks for its secrets.

use std::borrow::Cow;
use std::ops::Range;

use harness_seams::secrets::Masked;

use super::document::MAX_CHANGES;

/// A file's plain form, and the same with its masks.
pub struct Veil<'a> {
    /// What the model saw.
    pub shown: Cow<'a, str>,
    real: &'a str,
    /// Each hidden part, in order: where it is in `real`, and where its mask is in `shown`.
    parts: Vec<(Range<usize>, Range<usize>)>,
}

impl<'a> Veil<'a> {
    /// `None` unless `masks` are parts of `real`, in order.
    pub fn new(real: &'a str, masks: &[Masked]) -> Option<Self> {
        if masks.is_empty() {
            return Some(Self { shown: real.into(), real, parts: Vec::new() });
        }
        let (mut shown, mut parts, mut at) = (String::new(), Vec::new(), 0);
        for Masked { start, end, mask, .. } in masks {
            shown.extend([real.get(at..*start)?, mask]);
            parts.push((*start..*end, shown.len() - mask.len()..shown.len()));
            at = real.get(*start..*end).map(|_| *end)?;
        }
        shown += &real[at..];
        Some(Self { shown: shown.into(), real, parts })
    }

    /// Whether anything is masked.
    pub fn hides(&self) -> bool {
        !self.parts.is_empty()
    }

    /// The places in the real text that the model means by `given`, which is `old` once its masks
    /// are undone. None of them starts or ends inside a hidden value.
    pub fn places(&self, given: &str, old: &str, wants_all: bool) -> Vec<usize> {
        let places = matches(&self.shown, given, wants_all, |at| {
            let real = self.in_real(at)?..self.in_real(at + given.len())?;
            (self.real[real.clone()] == *old).then_some(real.start)
        });
        if !places.is_empty() || !self.hides() {
            return places;
        }
        // The model may know a value, having written it, or have seen it masked otherwise.
        matches(self.real, old, wants_all, |at| {
            (!self.is_inside(at) && !self.is_inside(at + old.len())).then_some(at)
        })
    }

    /// How many of the hidden values `text` lacks.
    pub fn lost_in(&self, text: &str) -> usize {
        const MAX_CHECKED: usize = 100;
        let values = self.parts.iter().take(MAX_CHECKED).map(|(real, _)| &self.real[real.clone()]);
        values.filter(|value| !text.contains(value)).count()
    }

    /// `None` inside a mask.
    fn in_real(&self, place: usize) -> Option<usize> {
        match self.parts[..self.parts.partition_point(|(_, mask)| mask.start < place)].last() {
            Some((real, mask)) => Some(real.end + place.checked_sub(mask.end)?),
            None => Some(place),
        }
    }

    fn is_inside(&self, place: usize) -> bool {
        let earlier = &self.parts[..self.parts.partition_point(|(real, _)| real.start < place)];
        earlier.last().is_some_and(|(real, _)| place < real.end)
    }
}

/// What `place` makes of each match, up to one more than an edit may change.
fn matches(
    text: &str,
    wanted: &str,
    wants_all: bool,
    place: impl Fn(usize) -> Option<usize>,
) -> Vec<usize> {
    let found = text.match_indices(wanted).filter_map(|(at, _)| Some((at, place(at)?)));
    let (starts, mut places): (Vec<_>, Vec<_>) = found.take(MAX_CHANGES + 1).unzip();
    if let ([first], false) = (&starts[..], wants_all) {
        // A second match that overlaps the first is as much of a doubt.
        let next = text.ceil_char_boundary(first + 1);
        places.extend(text[next..].find(wanted).and_then(|distance| place(next + distance)));
    }
    places
}
