//! The `fs` suite: against this provider, and against one with faults put in.

use harness_sdk::prelude::*;
use harness_sdk::{Definition, NoConfig};
use harness_seams::fs::*;
use harness_seams::scope::{READABLE, ScopeExt, WORKSPACE, WRITABLE};
use harness_testkit::{Bench, conformance};

use crate::World;

#[tokio::test]
async fn it_keeps_the_contract() {
    let world = World::new().await;
    conformance::fs::check(world.bench.cx()).await.assert_passed();
    assert_eq!(world.names(""), [""; 0]);
}

/// Passes calls to a sound provider in another kernel, but for three faults.
struct Faulty(Context);

impl Faulty {
    fn sound(&self, cx: &Context) -> Fs {
        self.0.narrow(&cx.scope()).unwrap().service()
    }
}

#[async_trait]
impl FsProvider for Faulty {
    async fn write(&self, cx: Context, mut request: Write) -> Result<Written> {
        request.expect = Expect::Anything;
        self.sound(&cx).write(request).await
    }

    async fn list(&self, cx: Context, request: List) -> Result<Listing> {
        let scope = cx.scope();
        let unbarred = Scope::default()
            .label(WORKSPACE, scope.workspace()?)
            .grant(READABLE, scope.readable())
            .grant(WRITABLE, scope.writable());
        self.0.narrow(&unbarred)?.service::<Fs>().list(request).await
    }

    /// The third is that no cancel crosses.
    async fn grep(&self, cx: Context, request: Grep) -> Result<Found<FileMatches>> {
        self.sound(&cx).grep(request).await
    }

    async fn info(&self, cx: Context, (): ()) -> Result<Info> {
        self.sound(&cx).info(()).await
    }

    async fn resolve(&self, cx: Context, request: Resolve) -> Result<Resolved> {
        self.sound(&cx).resolve(request).await
    }

    async fn stat(&self, cx: Context, request: Stat) -> Result<Metadata> {
        self.sound(&cx).stat(request).await
    }

    async fn read(&self, cx: Context, request: Read) -> Result<Chunk> {
        self.sound(&cx).read(request).await
    }

    async fn remove(&self, cx: Context, request: Remove) -> Result<Removed> {
        self.sound(&cx).remove(request).await
    }

    async fn glob(&self, cx: Context, request: Glob) -> Result<Found<String>> {
        self.sound(&cx).glob(request).await
    }
}

#[tokio::test]
async fn the_suite_names_each_fault_and_its_clause() {
    let world = World::new().await;
    let faulty = Arc::new(Faulty(world.bench.kernel().context().clone()));
    let start = move |cx: Context, _| std::future::ready(cx.provide::<Fs>(faulty.clone()));
    let plugin = Definition::<NoConfig>::new("faulty").provides::<Fs>().start(start).build();
    let bench = Bench::rig().define(plugin).start().await.unwrap();
    let report = conformance::fs::check(bench.cx()).await;
    let failed = Vec::from_iter(report.failures().map(|verdict| verdict.case));
    assert_eq!(failed, ["preconditions", "racing_writers", "hidden", "cancelled_search"]);
    let told = "FAILED preconditions\n  contract: `write` fails with `conflict` if its precondition \
        does not hold\n  found: expected the error `conflict`, but got Ok(";
    assert!(report.to_string().contains(told), "{report}");
    report.except(&failed).assert_passed();
}
