//! The suite for providers of `vectors`. It expects an exact search.

use harness_sdk::futures::future::try_join_all;
use harness_sdk::prelude::*;
use harness_seams::vectors::{Batch, Point, Probe, Removal, Set, Vectors, dot, pack};

use super::tenants::{HOSTILE, Tenants};
use super::{Case, Report, assert_fails, judge};

const CASES: &[Case<Tenants>] = cases! {
    exact: "`nearest` gives the highest cosines, best first, also among near twins",
    replacing: "`put` replaces by id, and `remove` takes only those named",
    many_ids: "`ids` gives them all, however many",
    absent: "a set that does not exist is empty, and one that was cleared can be filled again",
    unfit: "a batch with an unfit vector is `invalid`, and none of it is stored",
    together: "writers that make one set at once lose nothing",
    isolation: "sets differ by tenant, name and size",
};

/// Tests the provider that `cx` reaches. Its scope must have no tenant.
pub async fn check(cx: &Context) -> Report {
    judge("vectors", &[CASES], async |_| Ok(Tenants::new(cx))).await
}

fn flat() -> Set {
    Set::new(HOSTILE, 2_u32)
}

fn at(id: u64, angle: f32) -> Point {
    Point::new(id, pack(&[angle.cos(), angle.sin()]))
}

async fn ids(store: &Vectors, set: Set) -> Vec<u64> {
    let mut ids = store.ids(set).await.unwrap();
    ids.sort_unstable();
    ids
}

async fn nearest(store: &Vectors, angle: f32, limit: usize) -> Vec<u64> {
    store
        .nearest(Probe::new(flat(), at(0, angle).vector, limit))
        .await
        .unwrap()
        .iter()
        .map(|it| it.id)
        .collect()
}

async fn exact(tenants: Tenants) {
    let (store, set, mut random) =
        (tenants.of::<Vectors>("a"), Set::new("s", 24_u32), fastrand::Rng::with_seed(7));
    // Half lie so close together that rounding each number to a byte would disorder them.
    let mut vector = |n: usize| {
        let raw = Vec::from_iter((0..24).map(|_| random.f32() - 0.5 + (n % 2 * 8) as f32));
        Vec::from_iter(raw.iter().map(|it| it / dot(&raw, &raw).sqrt()))
    };
    let all = Vec::from_iter((0..600).map(&mut vector).chain([vec![0.0; 24]]));
    let points =
        Vec::from_iter((0_u64..).zip(&all).map(|(id, vector)| Point::new(id, pack(vector))));
    store.put(Batch::new(set.clone(), points)).await.unwrap();
    for (n, limit) in [0_usize, 1, 10, 40, 100, 1000].into_iter().enumerate() {
        let query = vector(n);
        let mut best = Vec::from_iter(all.iter().map(|vector| dot(vector, &query)));
        best.sort_by(|one, other| other.total_cmp(one));
        let found = store.nearest(Probe::new(set.clone(), pack(&query), limit)).await.unwrap();
        assert_eq!(found.len(), limit.min(all.len()));
        for (it, expected) in found.iter().zip(best) {
            let own = dot(&all[it.id as usize], &query);
            assert!(
                (it.score - expected).abs() < 1e-5 && (own - expected).abs() < 1e-5,
                "{it:?} is not {expected}"
            );
        }
    }
}

async fn replacing(tenants: Tenants) {
    let (store, large) = (tenants.of::<Vectors>("a"), i64::MAX as u64);
    store.put(Batch::new(flat(), [at(0, 0.0), at(2, 1.0), at(large, 2.0)])).await.unwrap();
    store.put(Batch::new(flat(), [at(0, 3.0)])).await.unwrap();
    assert_eq!(nearest(&store, 0.0, 9).await, [2, large, 0]);
    for gone in [vec![], vec![2, 77]] {
        store.remove(Removal::new(flat(), gone)).await.unwrap();
    }
    assert_eq!(nearest(&store, 0.0, 9).await, [large, 0]);
    assert_eq!(ids(&store, flat()).await, [0, large]);
}

async fn many_ids(tenants: Tenants) {
    let (store, mut random) = (tenants.of::<Vectors>("a"), fastrand::Rng::with_seed(7));
    let mut all = Vec::from_iter((0..17_000).map(|_| random.u64(..) >> 1));
    for part in all.chunks(1000) {
        store
            .put(Batch::new(flat(), Vec::from_iter(part.iter().map(|id| at(*id, 1.0)))))
            .await
            .unwrap();
    }
    store.remove(Removal::new(flat(), all.split_off(16_500))).await.unwrap();
    all.sort_unstable();
    assert!(ids(&store, flat()).await == all, "some ids are lost, or there twice");
}

async fn absent(tenants: Tenants) {
    let store: Vectors = tenants.of("a");
    for id in [1, 2] {
        store.remove(Removal::new(flat(), [id])).await.unwrap();
        store.clear(flat()).await.unwrap();
        assert!(ids(&store, flat()).await.is_empty() && nearest(&store, 0.0, 5).await.is_empty());
        store.put(Batch::new(flat(), [at(id, 0.0)])).await.unwrap();
        assert_eq!(nearest(&store, 0.0, 5).await, [id]);
    }
}

async fn unfit(tenants: Tenants) {
    let store: Vectors = tenants.of("a");
    for vector in [&[1.0][..], &[1.0, 0.0, 0.0], &[f32::NAN, 0.0], &[3.0, 4.0]].map(pack) {
        assert_fails(
            store.put(Batch::new(flat(), [at(1, 0.0), Point::new(2_u64, vector.clone())])).await,
            code::INVALID,
        );
        assert_fails(store.nearest(Probe::new(flat(), vector, 1_usize)).await, code::INVALID);
    }
    assert!(ids(&store, flat()).await.is_empty());
}

async fn together(tenants: Tenants) {
    let store: Vectors = tenants.of("a");
    try_join_all((1..=6).map(|id| store.put(Batch::new(flat(), [at(id, 1.0), at(0, 0.0)]))))
        .await
        .unwrap();
    assert_eq!(ids(&store, flat()).await, [0, 1, 2, 3, 4, 5, 6]);
}

async fn isolation(tenants: Tenants) {
    let own: Vectors = tenants.of("a");
    own.put(Batch::new(flat(), [at(1, 0.0), at(2, 1.0)])).await.unwrap();
    for other in tenants.strangers::<Vectors>() {
        assert!(ids(&other, flat()).await.is_empty() && nearest(&other, 0.0, 5).await.is_empty());
        other.put(Batch::new(flat(), [at(1, 3.0)])).await.unwrap();
        other.remove(Removal::new(flat(), [2])).await.unwrap();
        other.clear(flat()).await.unwrap();
    }
    for set in [Set::new(HOSTILE, 3_u32), Set::new(HOSTILE.to_lowercase(), 2_u32)] {
        assert!(ids(&own, set).await.is_empty());
    }
    assert_fails(tenants.nameless::<Vectors>().ids(flat()).await, code::DENIED);
    assert_eq!(nearest(&own, 0.0, 5).await, [1, 2]);
}
