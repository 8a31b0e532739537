//! The suite for providers of `passages`.

use harness_sdk::futures::future::try_join_all;
use harness_sdk::prelude::*;
use harness_seams::passages::{
    Collection, Document, Keywords, Lookup, Passage, Passages, Replacement, Selection, Version,
};
use harness_seams::vectors::Match;

use super::tenants::{HOSTILE, Tenants};
use super::{Case, Report, assert_fails, judge};

const CASES: &[Case<Tenants>] = cases! {
    collections: "`create` gives one collection for a name, and a new id after `delete`",
    replacing: "`put` replaces whole documents, keeps the counts, and tells which passages went",
    ranking: "a rare word, and more of the words, rank higher; headings and CJK are searched",
    history: "scores depend only on the passages that are there, however they came to be",
    no_syntax: "no query is taken as syntax",
    together: "writers at once lose nothing",
    isolation: "no tenant reads or changes another's collection, or moves its scores",
};

/// Tests the provider that `cx` reaches. Its scope must have no tenant.
pub async fn check(cx: &Context) -> Report {
    judge("passages", &[CASES], async |_| Ok(Tenants::new(cx))).await
}

const NAME: &str = HOSTILE;

fn version(source: &str, texts: &[(u64, &str)]) -> Version {
    Version::new(
        source,
        "digest",
        Vec::from_iter(
            (0_u32..)
                .zip(texts)
                .map(|(at, (id, text))| Passage::new(*id, source, *text).position(at)),
        ),
    )
}

async fn put(store: &Passages, versions: &[Version]) -> Vec<u64> {
    store.create(NAME.into()).await.unwrap();
    store.put(Replacement::new(NAME, versions)).await.unwrap()
}

async fn search(store: &Passages, text: &str) -> Result<Vec<Match>> {
    store.search(Keywords::new(NAME, text, 3_usize)).await
}

async fn found(store: &Passages, text: &str) -> Vec<u64> {
    search(store, text).await.unwrap().iter().map(|it| it.id).collect()
}

async fn counts(store: &Passages) -> Vec<(u64, u64)> {
    store.collections(()).await.unwrap().iter().map(|it| (it.documents, it.passages)).collect()
}

async fn collections(tenants: Tenants) {
    let store: Passages = tenants.of("a");
    let (first, other) =
        (store.create(NAME.into()).await.unwrap(), store.create("a".into()).await.unwrap());
    assert_eq!(store.create(NAME.into()).await.unwrap(), first);
    let marked: Collection = first.clone().model("m").dimensions(3_u32);
    store.mark(marked.clone()).await.unwrap();
    assert_eq!(store.collections(()).await.unwrap(), [other, marked]);
    put(&store, &[version("a", &[(1, "walnut")])]).await;
    store.delete(NAME.into()).await.unwrap();
    assert_fails(search(&store, "walnut").await, code::NOT_FOUND);
    assert_ne!(store.create(NAME.into()).await.unwrap().id, first.id);
    assert!(found(&store, "walnut").await.is_empty());
}

async fn replacing(tenants: Tenants) {
    let (store, large) = (tenants.of::<Passages>("a"), i64::MAX as u64);
    put(
        &store,
        &[version(HOSTILE, &[(1, "walnut"), (large, "pecan")]), version("b", &[(3, "almond")])],
    )
    .await;
    let mut second = version(HOSTILE, &[(large, "pecan"), (4, "hazel")]);
    (second.digest, second.passages[0].page, second.passages[0].line) = ("new".into(), 2, 9);
    assert_eq!(put(&store, &[second.clone()]).await, [1]);
    assert_eq!(store.get(Lookup::new(NAME, [large, 1, 4])).await.unwrap(), second.passages);
    assert_eq!(
        (found(&store, "walnut hazel").await, counts(&store).await),
        (vec![4], vec![(2, 3)])
    );
    assert_eq!(
        store.ids(Selection::new(NAME).sources(vec!["b".into(), "%".into()])).await.unwrap(),
        [3]
    );
    assert!(store.ids(Selection::new(NAME).sources(Vec::new())).await.unwrap().is_empty());

    assert_eq!(put(&store, &[version("b", &[]), version("never", &[])]).await, [3]);
    assert_eq!(
        store.documents(Selection::new(NAME)).await.unwrap(),
        [Document::new(HOSTILE, "new", 2_u64)]
    );
    assert_eq!((found(&store, "almond").await, counts(&store).await), (vec![], vec![(1, 2)]));
}

async fn ranking(tenants: Tenants) {
    let store = tenants.of("a");
    let texts = [
        (1, "common bread"),
        (2, "rare bread"),
        (3, "common rare"),
        (4, "common salt"),
        (5, "退款政策如下"),
        (6, "fees"),
    ];
    let mut all = version(
        "a",
        &Vec::from_iter(texts.into_iter().chain((7..15).map(|id| (id, "filler text")))),
    );
    all.passages[5].heading = "Parking".into();
    put(&store, &[all]).await;
    assert_eq!(found(&store, "Common, or RARE?").await[..2], [3, 2]);
    assert_eq!(found(&store, "filler").await.len(), 3);
    assert_eq!((found(&store, "退款").await, found(&store, "parking").await), (vec![5], vec![6]));
}

async fn history(tenants: Tenants) {
    let (worn, fresh, mut random) = (tenants.of("a"), tenants.of("b"), fastrand::Rng::with_seed(7));
    let mut latest = std::collections::BTreeMap::new();
    for round in 0..80 {
        let (source, count) =
            (random.u8(..20).to_string(), if round % 20 == 0 { 200 } else { random.u64(..5) });
        let mut text =
            || String::from_iter((0..random.usize(1..9)).map(|_| format!("w{} ", random.u8(..30))));
        let passages =
            Vec::from_iter((0..count).map(|n| Passage::new(round * 1000 + n, &source, text())));
        latest.insert(source.clone(), Version::new(&source, "", passages));
        put(&worn, &[latest[&source].clone()]).await;
    }
    put(&fresh, &Vec::from_iter(latest.into_values())).await;
    for text in ["w1", "w2 w3", "w29 w7 w11"] {
        let all = async |store: &Passages| {
            let mut found = store.search(Keywords::new(NAME, text, 1000_usize)).await.unwrap();
            found.sort_by_key(|it| it.id);
            found
        };
        let expected = all(&fresh).await;
        assert!(!expected.is_empty() && all(&worn).await == expected, "{text}");
    }
}

async fn no_syntax(tenants: Tenants) {
    let store = tenants.of("a");
    put(&store, &[version("a", &[(1, "walnut"), (2, "pecan")])]).await;
    for (query, ids) in [
        (HOSTILE, &[][..]),
        ("", &[]),
        ("*", &[]),
        ("wal*", &[]),
        ("NOT \"walnut", &[1]),
        ("title:walnut\0 NEAR(", &[1]),
    ] {
        assert_eq!(found(&store, query).await, ids, "{query}");
    }
}

async fn together(tenants: Tenants) {
    let store: Passages = tenants.of("a");
    let write = async |id: u64| {
        store.create(NAME.into()).await?;
        store
            .put(Replacement::new(
                NAME,
                [version(&id.to_string(), &[(id, "own")]), version("shared", &[(id + 10, "new")])],
            ))
            .await
    };
    try_join_all((0..6).map(write)).await.unwrap();
    assert_eq!((counts(&store).await, found(&store, "new").await.len()), (vec![(7, 7)], 1));
}

async fn isolation(tenants: Tenants) {
    let own = tenants.of("a");
    put(&own, &[version("a", &[(1, "walnut"), (2, "pecan"), (3, "hazel")])]).await;
    let before = search(&own, "walnut").await.unwrap();
    for other in tenants.strangers::<Passages>() {
        assert_eq!(counts(&other).await, []);
        assert_fails(search(&other, "walnut").await, code::NOT_FOUND);
        assert_fails(other.delete(NAME.into()).await, code::NOT_FOUND);
        put(&other, &[version("a", &[(1, "theirs"), (4, "walnut walnut")])]).await;
        assert_eq!(other.get(Lookup::new(NAME, [2])).await.unwrap(), []);
    }
    assert_fails(tenants.nameless::<Passages>().collections(()).await, code::DENIED);
    assert_eq!((search(&own, "walnut").await.unwrap(), counts(&own).await), (before, vec![(1, 3)]));
}
