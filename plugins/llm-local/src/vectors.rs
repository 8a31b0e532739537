//! Loops that the compiler vectorises for whichever processor runs them, and their threads.

use parking_lot::Mutex;

/// Runs `work` on each part of `all` with its number, on candle's threads.
pub fn in_parts(all: &mut [f32], length: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
    // The locks are never contended: they only let each thread have its own part.
    let parts = Vec::from_iter(all.chunks_mut(length).map(Mutex::new));
    candle_core::utils::barrier_pool().execute_chunked(parts.len(), |numbers| {
        numbers.for_each(|number| work(number, &mut parts[number].lock()));
    });
}

/// `work` and all that it calls must be `#[inline(always)]` to get the wider instructions.
#[inline(always)]
pub fn widely<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = pulp::x86::V3::try_new() {
        return simd.vectorize(work);
    }
    work()
}

/// Within two parts in a million, and with no branch or call.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    let x = x.clamp(-87.0, 88.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, SHIFT);
    let rest = (SHIFT - shifted).mul_add(std::f32::consts::LN_2, x);
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let mut series = 1.0_f32 / 720.0;
    for term in terms {
        series = series.mul_add(rest, term);
    }
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// Makes each of `gates` its SiLU, times its partner.
pub fn gate(gates: &mut [f32], partners: &[f32]) {
    widely(
        #[inline(always)]
        || {
            for (gate, partner) in gates.iter_mut().zip(partners) {
                *gate *= partner / (1.0 + exp(-*gate));
            }
        },
    );
}

#[test]
fn exp_is_close() {
    for x in (-2000..2000).map(|step| step as f32 / 100.0) {
        assert!((exp(x) / x.exp() - 1.0).abs() < 2e-6, "{x}");
    }
    assert!(exp(f32::NEG_INFINITY) < 1e-37);
}
