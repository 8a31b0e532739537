//! A file as the model saw it, with masks for its secrets.

use std::borrow::Cow;
use std::ops::Range;

use harness_seams::secrets::Masked;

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
    pub fn places(
        &self,
        given: &str,
        old: &str,
        search: impl Fn(&str, &str) -> Vec<usize>,
    ) -> Vec<usize> {
        let seen = search(&self.shown, given).into_iter().filter_map(|at| {
            let real = self.in_real(at)?..self.in_real(at + given.len())?;
            (self.real[real.clone()] == *old).then_some(real.start)
        });
        let mut places: Vec<usize> = seen.collect();
        if places.is_empty() && self.hides() {
            // The model may know a value, having written it, or have seen it masked otherwise.
            places = search(self.real, old);
            places.retain(|at| !self.is_inside(*at) && !self.is_inside(at + old.len()));
        }
        places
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
