//! The suite for providers of `records`.

use harness_sdk::futures::future::join_all;
use harness_sdk::prelude::*;
use harness_seams::records::{Increase, Put, Record, Records, path};

use super::tenants::{HOSTILE, Tenants};
use super::{Case, Report, assert_fails, judge};

const CASES: &[Case<Tenants>] = cases! {
    round_trip: "a value comes back as it was put, and takes the place of any at its path",
    below: "`list` and `remove` reach what is at or below a path, and nothing that only begins like it",
    one_winner: "of puts that are `if_absent`, exactly one stores",
    expiry: "a record that has expired is not there",
    sums: "no increase is lost",
    nul: "an empty path, or one with a NUL, is `invalid`",
};

/// Tests the provider that `cx` reaches.
pub async fn check(cx: &Context) -> Report {
    judge("records", &[CASES], async |_| Ok(Tenants::new(cx))).await
}

async fn round_trip(own: Tenants) {
    let (records, at): (Records, _) = (own.root.service(), path([&own.unique, HOSTILE, ""]));
    assert_eq!(records.get(at.clone()).await.unwrap(), None);
    for value in [json!({ "b": [1, 2.5], "a": format!("{HOSTILE}\0") }), json!(false)] {
        assert!(records.put(Put::new(at.clone(), value.clone())).await.unwrap());
        assert_eq!(records.list(at.clone()).await.unwrap(), [Record::new(at.clone(), value)]);
    }
}

async fn below(own: Tenants) {
    let (records, top): (Records, _) = (own.root.service(), own.unique.as_str());
    let all = [
        path([top, "%"]),
        path([top, "A"]),
        path([top, "a"]),
        path([top, "a", "漢"]),
        path([top, "ab"]),
    ];
    for at in all.iter().rev() {
        records.put(Put::new(at.clone(), 1)).await.unwrap();
    }
    let listed =
        async |at| Vec::from_iter(records.list(at).await.unwrap().into_iter().map(|it| it.path));
    assert_eq!(listed(path([top])).await, all);
    assert_eq!(listed(path([top, "%"])).await, all[..1]);
    assert_eq!(records.remove(path([top, "a"])).await.unwrap(), 2);
    assert_eq!(listed(path([top])).await, [&all[..2], &all[4..]].concat());
}

async fn one_winner(own: Tenants) {
    let (records, at): (Records, _) = (own.root.service(), path([&own.unique]));
    let stored =
        join_all((0..8).map(|n| records.put(Put::new(at.clone(), n).if_absent(true)))).await;
    let winners = Vec::from_iter(
        (0..).zip(stored).filter(|(_, it)| *it.as_ref().unwrap()).map(|(n, _)| json!(n)),
    );
    assert_eq!(winners, Vec::from_iter(records.get(at).await.unwrap()));
}

async fn expiry(own: Tenants) {
    let (records, at): (Records, _) = (own.root.service(), path([&own.unique]));
    records.put(Put::new(at.clone(), 1).lasts_s(0)).await.unwrap();
    assert_eq!(records.get(at.clone()).await.unwrap(), None);
    assert_eq!(records.list(at.clone()).await.unwrap(), []);
    assert!(records.put(Put::new(at.clone(), 2).if_absent(true).lasts_s(3600)).await.unwrap());
    assert_eq!(records.get(at).await.unwrap(), Some(json!(2)));
}

async fn sums(own: Tenants) {
    let (records, at): (Records, _) = (own.root.service(), path([&own.unique]));
    let increase = |n: usize| {
        Increase::new(at.clone(), [("all".into(), 0.5), (["even", "odd"][n % 2].into(), 1.0)])
    };
    join_all((0..20).map(|n| records.add(increase(n)))).await.into_iter().for_each(Result::unwrap);
    let sums = records.get(at).await.unwrap().unwrap();
    assert_eq!(["all", "even", "odd"].map(|key| sums[key].as_f64()), [Some(10.0); 3]);
}

async fn nul(own: Tenants) {
    let records: Records = own.root.service();
    assert_fails(records.get(path([&own.unique, "a\0b"])).await, code::INVALID);
    assert_fails(records.remove(Vec::new()).await, code::INVALID);
}
