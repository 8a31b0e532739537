//! Chooses the next token.

use harness_sdk::prelude::*;

/// With a temperature, the choice is among this many.
const LIKELIEST: usize = 40;
const LONGEST_CYCLE: usize = 64;
/// A cycle that has filled this many tokens will not end.
const STUCK: usize = 256;

pub fn choose(logits: &[f32], temperature: f32) -> Result<u32> {
    if logits.iter().any(|logit| !logit.is_finite()) {
        return Err(Error::failed("the model computes no numbers, so its weights are damaged")
            .remedy("copy or download it again"));
    }
    let by_logit = |one: &(u32, f32), other: &(u32, f32)| other.1.total_cmp(&one.1);
    let all = (0..).zip(logits.iter().copied());
    let best = all.clone().min_by(by_logit).unwrap_or_default();
    if temperature <= 0.0 {
        return Ok(best.0);
    }
    let mut likeliest = Vec::from_iter(all);
    if likeliest.len() > LIKELIEST {
        likeliest.select_nth_unstable_by(LIKELIEST, by_logit);
        likeliest.truncate(LIKELIEST);
    }
    let weight = |logit: f32| ((logit - best.1) / temperature).exp();
    let mut left = fastrand::f32() * likeliest.iter().map(|(_, logit)| weight(*logit)).sum::<f32>();
    let chosen = likeliest.into_iter().find(|(_, logit)| {
        left -= weight(*logit);
        left <= 0.0
    });
    Ok(chosen.unwrap_or(best).0)
}

/// Whether the answer has been going round in a circle.
pub fn is_stuck(written: &[u32]) -> bool {
    let last = written.last_chunk::<STUCK>();
    last.is_some_and(|last| (1..=LONGEST_CYCLE).any(|cycle| last[cycle..] == last[..STUCK - cycle]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temperature_draws_by_likelihood() {
        fastrand::seed(7);
        let logits = [0.0, 3_f32.ln(), -50.0];
        assert_eq!(choose(&logits, 0.0).unwrap(), 1);
        let drawn = Vec::from_iter((0..1000).map(|_| choose(&logits, 1.0).unwrap()));
        assert!(
            (700..800).contains(&drawn.iter().filter(|it| **it == 1).count())
                && !drawn.contains(&2)
        );
        assert!(choose(&[0.0, f32::NAN], 0.0).is_err());
    }

    #[test]
    fn only_a_long_cycle_is_stuck() {
        let cycle = |count: u32| Vec::from_iter((1000..1100).chain((0..count).map(|at| at % 7)));
        assert!(is_stuck(&cycle(256)) && !is_stuck(&cycle(255)));
    }
}
