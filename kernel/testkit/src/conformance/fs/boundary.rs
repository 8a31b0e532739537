//! Grants, permits and bars.

use std::fmt::Debug;

use harness_sdk::prelude::*;
use harness_seams::claim::{self, Claim};
use harness_seams::fs::{Access, Fs, Glob, Grep, Kind, List, Remove, Resolve, Stat};
use harness_seams::scope::{self, permitting};

use crate::conformance::scene::{Scene, quoted};
use crate::conformance::{Case, assert_fails};

pub const CASES: &[Case<Scene>] = cases! {
    ways_out: "anything outside fails with `denied`, whether or not it exists, with its real `path`",
    links_inside: "links are followed, and the real path is judged",
    grants: "`readable` allows only reading, and a scope that grants nothing denies",
    granted_link: "grants are real paths: a link in the place of one grants nothing",
    permits: "a permit opens one real path, and counts only within `askable`",
    hidden: "what is hidden is denied, and searches and listings leave it out",
    protected: "what is protected can be read, and in no way changed or created",
    data_folder: "`$AGENT_DIR` begins a path in the folder that the scope's `data` names",
};

#[track_caller]
fn assert_denied<T: Debug>(outcome: Result<T>) {
    assert_fails(outcome, code::DENIED);
}

#[track_caller]
fn assert_outside<T: Debug>(outcome: Result<T>, real: &str) {
    assert_eq!(assert_fails(outcome, code::DENIED).details["path"], real, "the error's details");
}

async fn ways_out(scene: Scene) {
    // Its name starts with the workspace's.
    let (fs, other) = (&scene.fs, &*scene.path("../workspace-other"));
    scene.put(&[("../workspace-other/a.txt", "secret")]).await;
    let links = "ln -s ../workspace-other relative; ln -s relative chain; \
        ln -s relative/new.txt dangling; ln -s relative/a.txt file";
    scene.sh(&format!("{links}; ln -s {} absolute", quoted(other))).await;
    for folder in
        [other, "../workspace-other", "gone/../../workspace-other", "relative", "absolute", "chain"]
    {
        for name in ["a.txt", "new.txt", "new/deep.txt"] {
            let (path, real) = (format!("{folder}/{name}"), format!("{other}/{name}"));
            assert_outside(fs.read_text(&path).await, &real);
            assert_outside(fs.write_text(&path, "x").await, &real);
            assert_outside(fs.stat(Stat::new(&path)).await, &real);
            assert_outside(fs.remove(Remove::new(&path)).await, &real);
        }
        assert_outside(fs.list(List::new(folder)).await, other);
        assert_outside(fs.glob(Glob::new(format!("{folder}/*"))).await, other);
        assert_outside(fs.grep(Grep::new("s").path(folder)).await, other);
    }
    assert_outside(fs.write_text("dangling", "x").await, &format!("{other}/new.txt"));
    assert_outside(fs.read_text("file").await, &format!("{other}/a.txt"));
    assert_eq!(fs.grep(Grep::new("secret")).await.unwrap().items, []);
    assert_eq!(fs.remove(Remove::new("file")).await.unwrap().kind, Kind::Link);
    assert_eq!(scene.names(other).await, "a.txt");
    assert_eq!(scene.get("relative/a.txt").await, "secret");
}

async fn links_inside(scene: Scene) {
    let real = scene.path("src/deep/a.txt");
    scene.put(&[(&real, "old")]).await;
    let links = "ln -s src/deep deep; ln -s made/b.txt dangling; ln -s workspace ../door";
    scene.sh(&format!("{links}; ln -s {} absolute", quoted(&real))).await;
    for fs in [&scene.fs, &scene.scoped("../door", &[""], &[""]).service()] {
        for path in ["absolute", "deep/a.txt", "deep/../deep/a.txt", "../door/absolute"] {
            let resolved = fs.resolve(Resolve::new(path, Access::Write)).await.unwrap();
            assert_eq!((&resolved.path, resolved.outside), (&real, false));
            assert_eq!(fs.write_text(path, path).await.unwrap().path, real);
            assert_eq!(fs.read_text(path).await.unwrap(), path);
        }
        assert_eq!(fs.glob(Glob::new("*.txt")).await.unwrap().items, ["src/deep/a.txt"]);
    }
    let link = scene.fs.resolve(Resolve::new("absolute", Access::Remove)).await.unwrap();
    assert_eq!(link.path, scene.path("absolute"));
    scene.fs.write_text("dangling", "new").await.unwrap();
    assert_eq!(scene.sh("test -L absolute; test -L dangling; cat made/b.txt").await, "new");
}

async fn grants(scene: Scene) {
    let path = scene.path("../library/a.txt");
    scene.put(&[(&path, "a")]).await;
    scene.sh("ln -s ../library library").await;
    let fs: Fs = scene.scoped("", &["", "../library"], &[""]).service();
    assert_eq!(fs.read_text("library/a.txt").await.unwrap(), "a");
    assert_eq!(fs.glob(Glob::new("library/*")).await.unwrap().items, [path.as_str()]);
    assert_denied(fs.write_text(&path, "b").await);
    assert_denied(fs.remove(Remove::new(&path)).await);
    let fs: Fs = scene.scoped("", &[], &[]).service();
    assert_denied(fs.list(List::new("")).await);
    assert_denied(fs.write_text("a.txt", "a").await);
}

async fn granted_link(scene: Scene) {
    scene.sh("mkdir ../other; echo secret > ../other/a.txt; ln -s ../other added").await;
    let fs: Fs = scene.scoped("", &["", "added"], &["", "added"]).service();
    assert_denied(fs.read_text("added/a.txt").await);
    assert_denied(fs.write_text("added/b.txt", "x").await);
}

async fn permits(scene: Scene) {
    scene.put(&[("../other/a.txt", "a"), ("../other/b.txt", "b")]).await;
    let claim = |kind, path| Claim::new(kind, scene.path(path)).beyond(true);
    let permits = permitting(&[
        claim(claim::Kind::Read, "../other/a.txt"),
        claim(claim::Kind::Write, "../other/new/c.txt"),
    ]);
    let within = |askable: &[&str]| -> Fs {
        scene.narrowed(permits.clone().grant(scope::ASKABLE, askable.to_vec())).service()
    };
    let fs = within(&["read", "write"]);
    assert!(fs.resolve(Resolve::new("../other/b.txt", Access::Read)).await.unwrap().outside);
    assert_eq!(fs.read_text("../other/a.txt").await.unwrap(), "a");
    fs.write_text("../other/new/c.txt", "c").await.unwrap();
    assert_eq!(fs.read_text("../other/new/c.txt").await.unwrap(), "c");
    assert_denied(fs.write_text("../other/a.txt", "x").await);
    assert_denied(fs.read_text("../other/b.txt").await);
    assert_denied(fs.list(List::new("../other")).await);

    let sibling = within(&[&format!("read{}", scene.path("../oth"))]);
    assert_denied(sibling.read_text("../other/a.txt").await);
    assert_denied(sibling.resolve(Resolve::new("../other/a.txt", Access::Read)).await);

    // What was approved is swapped for a link before it is used.
    scene.sh("ln -sf b.txt ../other/a.txt").await;
    assert_denied(fs.read_text("../other/a.txt").await);
}

async fn hidden(scene: Scene) {
    let files = ["vault/a.txt", "vault/open/b.txt", "src/key.pem", "src/c.txt", "keys.pem/d.txt"];
    scene.put(&files.map(|path| (path, "text"))).await;
    scene.sh("ln -s vault alias; ln -s key.pem src/innocent.txt").await;
    let bars = Scope::default()
        .grant(scope::READABLE, [scene.path(""), scene.path("vault/open")])
        .bar(scope::HIDDEN, [scene.path("alias")])
        .bar(scope::HIDDEN_GLOBS, ["/**/*.pem"]);
    let fs: Fs = scene.narrowed(bars).service();
    for path in ["vault/a.txt", "alias/a.txt", "src/key.pem", "src/innocent.txt", "keys.pem/d.txt"]
    {
        assert_denied(fs.read_text(path).await);
        assert_denied(fs.write_text(path, "x").await);
        assert_denied(fs.stat(Stat::new(path)).await);
        assert_denied(fs.grep(Grep::new("t").path(path)).await);
        assert_denied(fs.resolve(Resolve::new(path, Access::Read)).await);
    }
    assert_eq!(fs.glob(Glob::new("*")).await.unwrap().items, ["src/c.txt"]);
    assert_eq!(fs.grep(Grep::new("text")).await.unwrap().items.len(), 1);
    assert_eq!(fs.list(List::new("src")).await.unwrap().total, 1);
    assert_eq!(fs.glob(Glob::new("vault/open/*")).await.unwrap().items, ["vault/open/b.txt"]);

    let broken = scene.narrowed(Scope::default().bar(scope::HIDDEN_GLOBS, ["/["]));
    assert_denied(broken.service::<Fs>().read_text("src/c.txt").await);
}

async fn protected(scene: Scene) {
    let files = ["scripts/hooks/run", "meta/config", "pointer", "settings/team.toml"];
    scene.put(&files.map(|path| (path, "old"))).await;
    scene.sh("ln -s ../scripts/hooks meta/hooks; ln -s settings way").await;
    let paths = ["meta/hooks", "meta/config", "pointer/config", "absent", "way/team.toml"];
    let bars = Scope::default()
        .bar(scope::PROTECTED, paths.map(|path| scene.path(path)))
        .bar(scope::PROTECTED_GLOBS, ["/**/*.lock"]);
    let fs: Fs = scene.narrowed(bars).service();
    for path in
        files.into_iter().chain(["meta/hooks/run", "scripts/hooks/new", "absent/a", "a.lock"])
    {
        assert_denied(fs.write_text(path, "x").await);
    }
    for path in ["meta/hooks", "meta/config", "meta", "scripts/hooks/run", "way"] {
        assert_denied(fs.remove(Remove::new(path)).await);
    }
    assert_eq!(fs.read_text("meta/hooks/run").await.unwrap(), "old");
    fs.write_text("meta/config.txt", "x").await.unwrap();
    fs.write_text("way/other.toml", "x").await.unwrap();
}

async fn data_folder(scene: Scene) {
    scene.sh("mkdir ../data").await;
    let cx = scene.scoped("", &["", "../data"], &["", "../data"]);
    let cx = cx.narrow(&Scope::default().label(scope::DATA, scene.path("../data"))).unwrap();
    cx.service::<Fs>().write_text("$AGENT_DIR/note", "kept").await.unwrap();
    assert_eq!(scene.get("../data/note").await, "kept");
}
