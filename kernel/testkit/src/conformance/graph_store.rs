//! The suite for providers of `graph-store`.

use harness_sdk::futures::future::try_join_all;
use harness_sdk::prelude::*;
use harness_seams::graph::{
    Around, Batch, Binding, Direction, Entity, GraphStore, Ids, Keyed, Lookup, Relation, Size,
    Space,
};

use super::tenants::{HOSTILE, Tenants};
use super::{Case, Report, assert_fails, judge};

const CASES: &[Case<Tenants>] = cases! {
    round_trip: "entities and relations come back as they were put, and no text is taken as syntax",
    replacing: "putting again replaces an entity with its keys, or a relation; a stand-in replaces nothing",
    finding: "`find` gives each entity once, and at most `limit` for a key; `closest` puts most keys first",
    neighbours: "`relations` keeps to the direction, the types and the limit, and gives each once",
    together: "writers that make one space at once lose nothing",
    isolation: "no tenant reads or changes another's space, whatever it names",
    bindings: "a binding lets a tenant read but not write or bind, until it or the space is removed",
};

/// Tests the provider that `cx` reaches. Its scope must have no tenant.
pub async fn check(cx: &Context) -> Report {
    judge("graph-store", &[CASES], async |_| Ok(Tenants::new(cx))).await
}

fn keyed(id: &str, keys: &[&str]) -> Keyed {
    Keyed::new(Entity::new(id, id), Vec::from_iter(keys.iter().map(|key| key.to_string())))
}

/// With a stand-in for each end.
fn linked(space: &str, relations: &[[&str; 3]]) -> Batch {
    let ends = std::collections::BTreeSet::from_iter(
        relations.iter().flat_map(|[from, _, to]| [*from, *to]),
    );
    let ends = Vec::from_iter(ends.into_iter().map(|id| keyed(id, &[id]).stand_in(true)));
    Batch::new(
        space,
        ends,
        Vec::from_iter(relations.iter().map(|[from, kind, to]| Relation::new(*from, *kind, *to))),
    )
}

fn around(space: &str, ids: &[&str]) -> Around {
    Around::new(space, Vec::from_iter(ids.iter().map(|id| id.to_string())), 100_usize)
}

async fn drawn(store: &GraphStore, around: Around) -> String {
    let mut all = Vec::from_iter(
        store.relations(around).await.unwrap().iter().map(|it| format!("{}>{}", it.from, it.to)),
    );
    all.sort();
    all.join(" ")
}

async fn find(store: &GraphStore, keys: &[&str], limit: usize) -> Vec<Entity> {
    store
        .find(Lookup::new("s", Vec::from_iter(keys.iter().map(|key| key.to_string())), limit))
        .await
        .unwrap()
}

async fn size(store: &GraphStore, space: &str) -> Size {
    store.size(space.into()).await.unwrap()
}

async fn round_trip(tenants: Tenants) {
    let (store, properties) =
        (tenants.of::<GraphStore>("a"), json!({ HOSTILE: [1, 2.5, null, { "a": "\0" }] }));
    let properties = properties.as_object().unwrap().clone();
    let entity = Entity::new(HOSTILE, HOSTILE).kind(HOSTILE).properties(properties.clone());
    let relation = Relation::new(HOSTILE, HOSTILE, "b").properties(properties);
    let entities = [Keyed::new(entity.clone(), [HOSTILE.to_owned()]), keyed("b", &[])];
    store.put(Batch::new(HOSTILE, entities, [relation.clone()])).await.unwrap();
    let ids = [HOSTILE, "absent", "%"].map(String::from);
    assert_eq!(
        store.entities(Ids::new(HOSTILE, ids.clone())).await.unwrap(),
        std::slice::from_ref(&entity)
    );
    assert_eq!(store.find(Lookup::new(HOSTILE, ids, 5_usize)).await.unwrap(), [entity]);
    assert_eq!(store.relations(around(HOSTILE, &[HOSTILE])).await.unwrap(), [relation]);
    assert_eq!(store.spaces(()).await.unwrap(), [Space::new(HOSTILE, true)]);
}

async fn replacing(tenants: Tenants) {
    let (store, mut batch) =
        (tenants.of::<GraphStore>("a"), linked("s", &[["a", "knows", "b"], ["a", "likes", "b"]]));
    store.put(batch.clone()).await.unwrap();
    let real = Entity::new("a", "Ada");
    store.put(Batch::new("s", [Keyed::new(real.clone(), ["ada".to_owned()])], [])).await.unwrap();
    batch.relations[0].properties.insert("since".into(), json!(2020));
    store.put(batch.clone()).await.unwrap();
    assert_eq!(
        (find(&store, &["ada"], 5).await, find(&store, &["a"], 5).await),
        (vec![real], vec![])
    );
    assert_eq!(
        store.relations(around("s", &["a"]).types(["knows".into()])).await.unwrap(),
        batch.relations[..1]
    );
    assert_eq!(size(&store, "s").await, Size::new(2_u64, 2_u64));
}

async fn finding(tenants: Tenants) {
    let store: GraphStore = tenants.of("a");
    store
        .put(Batch::new(
            "s",
            [keyed("a", &["x", "y"]), keyed("b", &["x"]), keyed("c", &["x"]), keyed("d", &["z"])],
            [],
        ))
        .await
        .unwrap();
    for (keys, limit, count) in
        [(&["x", "y"][..], 9, 3), (&["x", "z"], 2, 3), (&["X", ""], 9, 0), (&[], 9, 0)]
    {
        assert_eq!(find(&store, keys, limit).await.len(), count, "{keys:?}");
    }
    store.put(Batch::new("s", [keyed("e", &["x", "y", "z"])], [])).await.unwrap();
    let closest =
        store.closest(Lookup::new("s", ["z", "y", "x"].map(String::from), 2_usize)).await.unwrap();
    assert_eq!(closest, [Entity::new("e", "e"), Entity::new("a", "a")]);
}

async fn neighbours(tenants: Tenants) {
    let store: GraphStore = tenants.of("a");
    store
        .put(linked(
            "s",
            &[
                ["a", "REPORTS_TO", "b"],
                ["c", "knows", "a"],
                ["a", "knows", "a"],
                ["b", "knows", "d"],
            ],
        ))
        .await
        .unwrap();
    for (asked, expected) in [
        (around("s", &["a"]), "a>a a>b c>a"),
        (around("s", &["a", "b"]), "a>a a>b b>d c>a"),
        (around("s", &["a"]).direction(Direction::Out), "a>a a>b"),
        (around("s", &["a"]).direction(Direction::In), "a>a c>a"),
        (around("s", &["a"]).types(["reportsto".into(), HOSTILE.into()]), "a>b"),
        (around("s", &["a"]).except(["knows".into()]), "a>b"),
        (around("s", &["absent"]), ""),
    ] {
        assert_eq!(drawn(&store, asked.clone()).await, expected, "{asked:?}");
    }
    assert_eq!(
        store.relations(Around::new("s", ["a".to_owned()], 2_usize)).await.unwrap().len(),
        2
    );
}

async fn together(tenants: Tenants) {
    let store: GraphStore = tenants.of("a");
    try_join_all(
        ["a", "b", "c", "d"]
            .map(|id| store.put(linked("s", &[[id, "r", "hub"], ["hub", "r", "end"]]))),
    )
    .await
    .unwrap();
    assert_eq!(
        (store.spaces(()).await.unwrap().len(), size(&store, "s").await),
        (1, Size::new(6_u64, 5_u64))
    );
}

async fn assert_unreachable(store: &GraphStore, space: &str) {
    assert_eq!(store.spaces(()).await.unwrap(), []);
    assert_fails(store.size(space.into()).await, code::NOT_FOUND);
    assert_fails(store.find(Lookup::new(space, ["a".to_owned()], 5_usize)).await, code::NOT_FOUND);
    assert_fails(
        store.closest(Lookup::new(space, ["a".to_owned()], 5_usize)).await,
        code::NOT_FOUND,
    );
    assert_fails(store.entities(Ids::new(space, ["a".to_owned()])).await, code::NOT_FOUND);
    assert_fails(store.relations(around(space, &["a"])).await, code::NOT_FOUND);
    assert_fails(store.delete(space.into()).await, code::NOT_FOUND);
}

async fn isolation(tenants: Tenants) {
    let own: GraphStore = tenants.of("a");
    own.put(linked("s", &[["a", "r", "b"]])).await.unwrap();
    own.put(linked("second", &[["a", "r", "c"]])).await.unwrap();
    for other in tenants.strangers::<GraphStore>() {
        assert_unreachable(&other, "s").await;
        other.put(linked("s", &[["a", "r", "theirs"]])).await.unwrap();
        assert_eq!(
            (drawn(&other, around("s", &["a", "b"])).await, find(&other, &["b"], 5).await),
            ("a>theirs".into(), vec![])
        );
        other.delete("s".into()).await.unwrap();
    }
    assert_fails(tenants.nameless::<GraphStore>().spaces(()).await, code::DENIED);
    assert_eq!(drawn(&own, around("s", &["a"])).await, "a>b");
}

async fn bindings(tenants: Tenants) {
    let (owner, name) = (tenants.root.service::<GraphStore>(), &tenants.unique);
    let (reader, rival) = (tenants.of::<GraphStore>("a"), tenants.of::<GraphStore>("b"));
    let to = |tenant: &str| Binding::new(name, tenants.name(tenant));
    assert_fails(owner.bind(to("a")).await, code::NOT_FOUND);
    owner.put(linked(name, &[["a", "r", "b"]])).await.unwrap();
    for _ in 0..2 {
        owner.bind(to("a")).await.unwrap();
    }
    assert!(
        owner
            .spaces(())
            .await
            .unwrap()
            .contains(&Space::new(name, true).tenants([tenants.name("a")]))
    );
    assert_eq!(reader.spaces(()).await.unwrap(), [Space::new(name, false)]);
    assert_eq!(drawn(&reader, around(name, &["a"])).await, "a>b");
    assert_fails(reader.put(linked(name, &[["a", "r", "c"]])).await, code::DENIED);
    assert_fails(reader.delete(name.clone()).await, code::DENIED);
    assert_fails(reader.bind(to("c")).await, code::DENIED);
    assert_fails(owner.bind(Binding::new(name, "")).await, code::DENIED);

    rival.put(linked(name, &[["a", "r", "theirs"]])).await.unwrap();
    assert_fails(owner.bind(to("b")).await, code::CONFLICT);
    for tenant in ["a", "b"] {
        owner.bind(to(tenant).remove(true)).await.unwrap();
    }
    assert_unreachable(&reader, name).await;

    owner.bind(to("a")).await.unwrap();
    owner.delete(name.clone()).await.unwrap();
    owner.put(linked(name, &[["x", "r", "y"]])).await.unwrap();
    assert_unreachable(&reader, name).await;
    assert_eq!(
        (size(&owner, name).await, size(&rival, name).await),
        (Size::new(2_u64, 1_u64), Size::new(2_u64, 1_u64))
    );
    owner.delete(name.clone()).await.unwrap();
}
