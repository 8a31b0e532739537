//! The suite for providers of `memory-store`.

use harness_sdk::futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::memory::{Change, Entry, Item, Kind, MemoryStore};
use harness_seams::scope::TENANT;
use harness_seams::vectors::pack;

use super::tenants::{HOSTILE, Tenants};
use super::{Case, Report, assert_fails, judge};

const CASES: &[Case<Tenants>] = cases! {
    round_trip: "an entry comes back as it was put, and takes the place of any with its id",
    workspaces: "`load` gives the entries of one workspace and those of none, or all",
    stale_revision: "a change from a past revision is a `conflict`, and changes nothing",
    one_winner: "of changes from one revision, exactly one is made",
    isolation: "no user reads or changes another's entries, in the same tenant or another",
    users: "`users` names those of the tenant who have an entry, and is `denied` to one of them",
    no_identity: "a tenant with no user, or with an empty name, is `denied`",
};

/// Tests the provider that `cx` reaches. Its scope must have no tenant.
pub async fn check(cx: &Context) -> Report {
    judge("memory-store", &[CASES], async |_| Ok(Tenants::new(cx))).await
}

fn entry(id: &str, workspace: &str) -> Entry {
    Entry::new(Item::new(id, Kind::Fact, "text").workspace(workspace))
}

async fn change(store: &MemoryStore, put: &[Entry], remove: &[&str]) {
    let revision = store.load(None).await.unwrap().revision;
    store
        .commit(Change::new(revision, put, Vec::from_iter(remove.iter().map(|id| id.to_string()))))
        .await
        .unwrap();
}

async fn entries(store: &MemoryStore, workspace: Option<&str>) -> Vec<Entry> {
    let mut all = store.load(workspace.map(String::from)).await.unwrap().entries;
    all.sort_by(|one, other| one.item.id.cmp(&other.item.id));
    all
}

/// Blobs are equal only if they are the same one.
fn plain(entries: &[Entry]) -> Vec<(Entry, Option<Vec<u8>>)> {
    entries
        .iter()
        .map(|it| (it.clone().vector(None), it.vector.as_deref().map(Vec::from)))
        .collect()
}

async fn round_trip(tenants: Tenants) {
    let store: MemoryStore = tenants.of("a");
    let item = Item::new(HOSTILE, Kind::Gotcha, format!("{HOSTILE}\0"))
        .importance(0.3)
        .pinned(true)
        .session("s");
    let item = item
        .workspace(HOSTILE)
        .entities(["漢".into()])
        .created(1_u64)
        .updated(u64::MAX)
        .uses(7_u32);
    let both =
        [entry("a", "").pending(true), Entry::new(item).model("m").vector(pack(&[0.6, -0.8]))];
    change(&store, &both, &[]).await;
    assert_eq!(plain(&entries(&store, None).await), plain(&both));
    change(&store, &[entry(HOSTILE, "w")], &["a", "absent"]).await;
    assert_eq!(entries(&store, None).await, [entry(HOSTILE, "w")]);
}

async fn workspaces(tenants: Tenants) {
    let (store, all) = (
        tenants.of("a"),
        [entry("a", ""), entry("b", "/w"), entry("c", "/w/in"), entry("d", "/W")],
    );
    change(&store, &all, &[]).await;
    assert_eq!(entries(&store, None).await, all);
    assert_eq!(entries(&store, Some("/w")).await, all[..2]);
    assert_eq!(entries(&store, Some("%")).await, all[..1]);
}

async fn stale_revision(tenants: Tenants) {
    let store: MemoryStore = tenants.of("a");
    let first = store.load(None).await.unwrap().revision;
    change(&store, &[entry("a", "/w")], &[]).await;
    assert_ne!(store.load(Some("/other".into())).await.unwrap().revision, first);
    assert_fails(
        store.commit(Change::new(first, [entry("b", "")], ["a".to_owned()])).await,
        code::CONFLICT,
    );
    assert_eq!(entries(&store, None).await, [entry("a", "/w")]);
    change(&store, &[], &["a"]).await;
    assert_fails(store.commit(Change::new(first, [entry("b", "")], [])).await, code::CONFLICT);
}

async fn one_winner(tenants: Tenants) {
    let store: MemoryStore = tenants.of("a");
    for round in 1..=3 {
        let revision = store.load(None).await.unwrap().revision;
        let tries = (0..6)
            .map(|n| store.commit(Change::new(revision, [entry(&format!("{round}-{n}"), "")], [])));
        let lost = Vec::from_iter(join_all(tries).await.into_iter().filter_map(Result::err));
        assert!(lost.len() == 5 && lost.iter().all(|error| error.is(code::CONFLICT)), "{lost:?}");
        assert_eq!(entries(&store, None).await.len(), round);
    }
}

async fn isolation(tenants: Tenants) {
    let (own, kept) = (tenants.of("a"), [entry("a", ""), entry("b", "")]);
    change(&own, &kept, &[]).await;
    let colleagues = ["Ada", "ada ", "%", HOSTILE].map(|user| tenants.user("a", user));
    for other in tenants.strangers().into_iter().chain(colleagues) {
        assert_eq!(entries(&other, None).await, []);
        change(&other, &[entry("a", "/theirs")], &["b"]).await;
    }
    assert_eq!(entries(&own, None).await, kept);
}

async fn users(tenants: Tenants) {
    for (tenant, user) in [("a", HOSTILE), ("a", "bo"), ("a", "Cy"), ("a", "gone"), ("b", "other")]
    {
        change(&tenants.user(tenant, user), &[entry("a", "")], &[]).await;
    }
    change(&tenants.user("a", "gone"), &[], &["a"]).await;
    let whole = tenants.root.narrow(&Scope::default().identity(TENANT, tenants.name("a"))).unwrap();
    assert_eq!(whole.service::<MemoryStore>().users(()).await.unwrap(), ["Cy", "bo", HOSTILE]);
    assert_fails(tenants.of::<MemoryStore>("a").users(()).await, code::DENIED);
}

async fn no_identity(tenants: Tenants) {
    let no_user =
        tenants.root.narrow(&Scope::default().identity(TENANT, tenants.name("a"))).unwrap();
    for store in [tenants.nameless::<MemoryStore>(), tenants.user("a", ""), no_user.service()] {
        assert_fails(store.load(None).await, code::DENIED);
        assert_fails(store.commit(Change::new(0_u64, [entry("a", "")], [])).await, code::DENIED);
    }
}
