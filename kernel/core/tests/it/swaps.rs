//! A thousand swaps under load lose no call, and leave nothing behind.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use harness_fixture_churn::{Add, Ask, Churn, Echoes, PLUGIN, Ring};
use harness_kernel::load::{Loader, Source};
use harness_kernel::{Kernel, Row};
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use tokio::sync::Semaphore;

const SWAPS: u64 = 1000;
/// So many swaps share one copy of the library.
const PER_LIBRARY: u64 = 50;
const ALONE: &str = "HARNESS_TEST_ALONE";

#[derive(Debug, PartialEq)]
struct Census {
    tasks: usize,
    threads: usize,
    descriptors: usize,
}

impl Census {
    fn take() -> Self {
        let count = |folder| std::fs::read_dir(folder).unwrap().count();
        Self {
            tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
            threads: count("/proc/self/task"),
            descriptors: count("/proc/self/fd"),
        }
    }

    /// A thread is still listed for a moment after its work is done.
    async fn returns(&self) {
        let began = Instant::now();
        while Self::take() != *self {
            assert!(began.elapsed().as_secs() < 30, "{:?} was {self:?}", Self::take());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Each way into a plugin has a caller, so one that is held up does not rest the others.
const WAYS: usize = 6;

async fn call(cx: &Context, way: usize, number: u64, bell: &Bell) -> Result<()> {
    let churn = cx.service::<Churn>();
    match way {
        0 => assert_eq!(churn.echo(number).await?, number),
        1 => assert_eq!(churn.count(3).await?.try_collect::<Vec<_>>().await?, [0, 1, 2]),
        2 => assert_eq!(add(cx, number).await?, number + 1),
        3 => assert_eq!(cx.serial::<Ask>(&number).await?, Some(number)),
        4 => {
            cx.emit::<Ring>(&bell.handler).await?;
            cx.timeout(Duration::from_secs(60), bell.rings.acquire()).await??.forget();
        }
        _ => {
            let listed = cx.list::<Echoes>().await?;
            assert_eq!(listed.len(), 1);
            // Callers hold on to what they have listed, so swaps come between.
            for _ in 0..8 {
                assert_eq!(listed[0].item.call(cx, &number).await?, number);
            }
        }
    }
    Ok(())
}

async fn add(cx: &Context, number: u64) -> Result<u64> {
    cx.waterfall::<Add, _>(&number, async |_, number| Ok(number)).await
}

struct Bell {
    handler: Handler<(), ()>,
    rings: Arc<Semaphore>,
}

impl Bell {
    fn new(cx: &Context) -> Self {
        let rings = Arc::new(Semaphore::new(0));
        let rung = rings.clone();
        let handler = cx.handler(move |_, ()| {
            rung.add_permits(1);
            std::future::ready(Ok(()))
        });
        Self { handler, rings }
    }
}

/// Linked or loaded, exclusive or not, in every succession.
fn row(loader: &Loader, library: &Path, round: u64) -> Row {
    if round.is_multiple_of(PER_LIBRARY) {
        let built = std::env::current_exe().unwrap().with_file_name("libharness_fixture_churn.so");
        std::fs::copy(built, library).unwrap();
    }
    let source =
        if round % 3 == 1 { Source::Linked(&PLUGIN) } else { Source::Library(library.into()) };
    let mut row = Row::of("churn", loader.load(&source).unwrap());
    std::sync::Arc::make_mut(&mut row.manifest).exclusive = round % 5 < 2;
    row
}

async fn churn() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folders = Folders::new(scratch.path(), scratch.path(), scratch.path());
    let (loader, library) = (Loader::new(&folders, None, &[]), scratch.path().join("churn.so"));
    let kernel = Kernel::new(folders).await.unwrap();
    let (cx, mut empty) = (kernel.context(), Census::take());
    kernel
        .boot(vec![Row::of("churn", loader.load(&Source::Linked(&PLUGIN)).unwrap())])
        .await
        .unwrap();

    let (is_done, calls) =
        (Arc::new(AtomicBool::new(false)), Arc::new([const { AtomicU64::new(0) }; WAYS]));
    let bell = Arc::new(Bell::new(cx));
    let callers = Vec::from_iter((0..WAYS).map(|way| {
        let (cx, is_done, calls, bell) = (cx.clone(), is_done.clone(), calls.clone(), bell.clone());
        tokio::spawn(async move {
            while !is_done.load(SeqCst) {
                let number = calls[way].fetch_add(1, SeqCst);
                call(&cx, way, number, &bell).await.unwrap_or_else(|it| panic!("way {way}: {it}"));
            }
        })
    }));
    for round in 0..SWAPS {
        let row = row(&loader, &library, round);
        if round.is_multiple_of(7) {
            let failing = row.clone().config(json!({"fail": true}));
            assert!(kernel.swap(failing).await.unwrap_err().message.ends_with("on purpose"));
        }
        kernel.swap(row).await.unwrap();
    }
    is_done.store(true, SeqCst);
    futures::future::try_join_all(callers).await.unwrap();
    println!("calls: {calls:?}");
    assert!(calls.iter().all(|count| count.load(SeqCst) > 1));

    kernel.remove("churn").await.unwrap();
    assert_eq!(bell.rings.available_permits(), 0, "an event was observed twice");
    assert_eq!((add(cx, 0).await.unwrap(), cx.serial::<Ask>(&0).await.unwrap()), (0, None));
    assert!(cx.list::<Echoes>().await.unwrap().is_empty());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let copies = maps.lines().filter(|line| line.contains("r-xp") && line.contains("/plugin-"));
    let copies = copies.count();
    assert_eq!(copies as u64, SWAPS / PER_LIBRARY);
    // Not a swap's doing: each copy of tokio opens one pair of sockets for signals, for good.
    empty.descriptors += 2 * copies;
    empty.returns().await;
}

#[test]
fn a_thousand_swaps_lose_no_call_and_leak_nothing() {
    if std::env::var_os(ALONE).is_some() {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(3).thread_keep_alive(Duration::from_millis(50)).enable_all();
        return runtime.build().unwrap().block_on(churn());
    }
    // Other tests would disturb the counts.
    let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
    alone.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = alone.env(ALONE, "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{said}");
    assert!(output.status.success() && said.contains("1 passed"));
}
