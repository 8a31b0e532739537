//! The supervisor: the order of a reload, its checks, and what it leaves alone.

use std::fs;
use std::path::PathBuf;

use harness_fixture_churn::Churn;
use harness_kernel::compose::{Composition, Layers, Shelf, Stock};
use harness_kernel::load::{LibHeader, Loader};
use harness_kernel::{Assembly, Recipe, State, Supervisor};
use harness_sdk::abi::{self, abi_stable::std_types::RResult};
use harness_sdk::host::{Booted, Host, Reload};
use harness_sdk::prelude::*;
use harness_sdk::protocol::Folders;
use tempfile::TempDir;

use crate::support::{Diary, plugin};

/// By hand, since `plugin!` can be used only once in a crate.
static USER: LibHeader = {
    extern "C" fn open() -> RResult<abi::Plugin, abi::Failure> {
        RResult::ROk(plugin("user").needs::<Churn>().needs::<Host>().build())
    }
    extern "C" fn forward_logs(_: abi::Log) {}
    struct User;
    impl abi::Export for User {
        const ROOT: abi::Root = abi::Root { forward_logs, open };
    }
    abi::header::<User>()
};

struct Rig {
    host: Supervisor,
    profile: PathBuf,
    _folder: TempDir,
}

impl Rig {
    async fn new(rows: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let (path, profile) = (folder.path(), folder.path().join("profile.toml"));
        fs::write(&profile, format!("[plugins]\n{rows}")).unwrap();
        let folders = Folders::new(path, path, path);
        let linked = [("churn", &harness_fixture_churn::PLUGIN), ("user", &USER)];
        let loader = Loader::new(&folders, None, &linked);
        let layers = Layers { profile: profile.display().to_string(), ..Layers::default() };
        let composition = Composition::new(&Shelf::new(Stock::default(), path), &layers).unwrap();
        let assembly = Assembly::new(composition, &loader);
        let recipe = Recipe::new(&Shelf::new(Stock::default(), path), layers, loader);
        let host = Supervisor::new(recipe, &assembly, folders).await.unwrap();
        Self { host, profile, _folder: folder }
    }

    async fn booted(rows: &str) -> Self {
        let rig = Self::new(rows).await;
        rig.host.boot(None).await.unwrap();
        rig
    }

    fn cx(&self) -> &Context {
        self.host.kernel().context()
    }

    async fn reload(&self, rows: &str) -> Result<Vec<String>> {
        fs::write(&self.profile, format!("[plugins]\n{rows}")).unwrap();
        let changes = self.cx().service::<Host>().reload(Reload::new()).await?;
        Ok(changes.iter().map(|change| format!("{:?} {}", change.fate, change.row)).collect())
    }

    async fn runs(&self, id: &str) -> bool {
        self.host.kernel().state(id).await == Some(State::Active)
    }
}

#[tokio::test]
async fn providers_start_first_and_stop_last() {
    let rig = Rig::booted("").await;
    assert_eq!(
        rig.reload("user = {}\nchurn = {}").await.unwrap(),
        ["Started churn", "Started user"]
    );
    assert_eq!(rig.reload("").await.unwrap(), ["Stopped user", "Stopped churn"]);
}

#[tokio::test]
async fn a_service_moves_to_another_row_under_a_pinned_dependent() {
    let rig = Rig::booted("user = {}\nchurn = {}").await;
    rig.host.pin("user");
    let failing = "user = {}\nnew = { use = 'churn', config.fail = true }";
    assert_eq!(rig.reload(failing).await.unwrap(), ["Kept new"]);
    assert!(rig.runs("churn").await);
    let changes = rig.reload("user = {}\nnew.use = 'churn'").await.unwrap();
    assert_eq!(changes, ["Started new", "Stopped churn"]);
    assert_eq!(rig.reload("").await.unwrap(), ["Kept user", "Kept new"]);
    assert!(rig.runs("user").await && rig.runs("new").await);
}

#[tokio::test]
async fn no_row_stops_while_one_that_may_replace_it_has_failed() {
    let rig = Rig::booted("user = {}\nchurn = {}").await;
    fs::write(rig.profile.with_file_name("half.so"), "\x7fELF").unwrap();
    assert_eq!(
        rig.reload("churn = {}\nnew.use = 'half.so'").await.unwrap(),
        ["Kept new", "Kept user"]
    );
    assert_eq!(rig.reload("churn = {}").await.unwrap(), ["Stopped user"]);
}

#[tokio::test]
async fn a_busy_row_waits_for_a_later_reload() {
    let rig = Rig::booted("churn = {}").await;
    let mut numbers = rig.cx().service::<Churn>().count(9).await.unwrap();
    assert_eq!(rig.reload("churn.config.fail = false").await.unwrap(), ["Kept churn"]);
    assert!(rig.reload("churn.config.fail = false").await.unwrap().is_empty());
    assert_eq!(numbers.try_next().await.unwrap(), Some(0));
    drop(numbers);
    assert_eq!(rig.reload("churn.config.fail = false").await.unwrap(), ["Swapped churn"]);
}

#[tokio::test]
async fn an_objection_fails_a_boot_and_undoes_a_reload() {
    let diary = Diary::default();
    let object_to_churn = |rig: &Rig| {
        let diary = diary.clone();
        let check = move |cx: Context, ()| {
            diary.note("asked");
            async move {
                let has_churn = cx.service::<Churn>().echo(0).await.is_ok();
                if has_churn { Err(Error::config("not that")) } else { Ok(None) }
            }
        };
        rig.cx().answer::<Booted, _>(0, check).unwrap();
    };
    let rig = Rig::new("churn = {}").await;
    object_to_churn(&rig);
    assert_eq!(rig.host.boot(None).await.unwrap_err().message, "not that");

    let rig = Rig::booted("").await;
    object_to_churn(&rig);
    diary.take();
    for _ in 0..2 {
        assert_eq!(rig.reload("churn = {}\nuser = {}").await.unwrap_err().message, "not that");
        assert!(!rig.runs("churn").await && !rig.runs("user").await);
    }
    assert!(rig.reload("").await.unwrap().is_empty());
    assert_eq!(diary.take(), ["asked"]);
}

#[tokio::test]
async fn a_few_rows_can_grow_to_the_whole_profile() {
    let rig = Rig::new("user = {}\nchurn = {}").await;
    assert!(rig.host.reload(Reload::new()).await.unwrap_err().is(code::UNAVAILABLE));
    rig.host.boot(Some("churn")).await.unwrap();
    assert!(rig.host.reload(Reload::new()).await.unwrap().is_empty());
    assert_eq!(rig.host.reload(Reload::new().whole_profile(true)).await.unwrap().len(), 1);
    assert!(rig.host.reload(Reload::new()).await.unwrap().is_empty());
    assert!(rig.runs("user").await);
    let about = rig.cx().service::<Host>().about(()).await.unwrap();
    assert_eq!(
        about.files,
        ["config.toml", "plugins", "profile.toml"].map(|it| rig.profile.with_file_name(it))
    );
}
