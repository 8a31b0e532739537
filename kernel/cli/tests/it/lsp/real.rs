//! Real servers, from their presets, in the sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use super::Agent;
use crate::abi::debian::unpack_compiler;
use crate::support::{CommandExt, Project, assert_has};

const PYRIGHT: &str = "pyright@1.1.414";
const TYPESCRIPT: [&str; 2] = ["typescript-language-server@5.3.0", "typescript@5.9.3"];

/// A folder in the build, which `install` fills the first time.
fn installed(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !folder.exists() {
        let staged = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        install(staged.path());
        fs::rename(staged.keep(), &folder).unwrap();
    }
    folder
}

fn from_npm(packages: &[&str]) -> PathBuf {
    installed(&packages.join("+"), |folder| {
        let mut npm = Command::new("npm");
        npm.args(["install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"]);
        npm.arg(folder).args(packages).ran().expect(0);
    })
}

/// Unpacked and not installed, since the package conflicts with rustup.
fn from_debian() -> PathBuf {
    const PACKAGE: &str = "rust-web-analyzer";
    installed(PACKAGE, |folder| {
        let packages = [PACKAGE, "rust-web-src"];
        Command::new("apt-get").arg("download").args(packages).current_dir(folder).ran().expect(0);
        for archive in Vec::from_iter(folder.read_dir().unwrap().map(|it| it.unwrap().path())) {
            let script = "dpkg --fsys-tarfile \"$1\" | tar -x --wildcards $2";
            let is_source = archive.to_string_lossy().contains("rust-web-src");
            let part = if is_source { "./usr/src/*/library" } else { "./usr/bin" };
            let mut unpack = Command::new("sh");
            unpack
                .args(["-fc", script, "sh"])
                .arg(&archive)
                .arg(part)
                .current_dir(folder)
                .ran()
                .expect(0);
            fs::remove_file(archive).unwrap();
        }
        // With it, the server would want the library's own dependencies, and there is no network.
        fs::remove_file(library(folder).join("Cargo.toml")).unwrap();
    })
}

fn library(install: &Path) -> PathBuf {
    install.join("usr/src").read_dir().unwrap().next().unwrap().unwrap().path().join("library")
}

/// `programs` go first on `PATH`. The installs are added because the sandbox has its own /tmp.
fn agent(project: &Project, programs: &[PathBuf], env: &[(&str, PathBuf)]) -> Agent {
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths(programs.iter().cloned().chain(env::split_paths(&path))).unwrap();
    Agent::with(project, |command| {
        command.env("PATH", path).envs(env.iter().cloned());
        command.args(["--set", "lsp.wait_ms=60000", "--add-dir"]).arg(env!("CARGO_TARGET_TMPDIR"));
    })
}

#[test]
#[ignore = "installs pyright with npm, and needs a sandbox"]
fn pyright() {
    let (install, project) = (from_npm(&[PYRIGHT]), Project::new());
    project.write("my app/pyproject.toml", "");
    project.write(
        "my app/cart.py",
        "def total(prices: list[int]) -> int:\r\n    return sum(prices)\r\n",
    );
    project.write("my app/other.py", "from cart import total\n");
    let main = "my app/main.py";
    project
        .write(main, "from cart import total\n\nold: int = ''\nprint('😀😀😀😀😀', total([1]))\n");
    let mut agent = agent(&project, &[install.join("node_modules/.bin")], &[]);
    let definition = agent.ask("definition", main, 4, "total");
    assert_eq!(definition, "my app/cart.py:1: def total(prices: list[int]) -> int:");
    assert_has(&agent.ask("references", main, 4, "total"), &["main.py:4:", "other.py:1:"]);
    assert_has(&agent.ask("hover", main, 4, "total"), &["prices: list[int]"]);
    assert_eq!(agent.ask("symbols", ".", 1, "total").lines().next(), Some(&*definition));

    let errors = agent.edit(main, "old: int", "missing()\nold: int");
    assert_eq!(errors, "my app/main.py:3: \"missing\" is not defined");
    let errors = agent.edit("my app/cart.py", "prices: list[int]", "prices: list[int], tax: int");
    assert_eq!(errors, "my app/main.py:5: Argument missing for parameter \"tax\"");

    assert_has(
        &agent.edit(main, "missing()", "import extra"),
        &["\"extra\" could not be resolved"],
    );
    agent.call("bash", json!({"command": "echo 'x = 1' > 'my app/extra.py'"}));
    let all = agent.diagnostics(main);
    assert!(all.contains("main.py:4:") && !all.contains("extra"), "{all}");
}

#[test]
#[ignore = "installs pyright with npm, and needs a sandbox"]
fn pyright_on_another_machine() {
    let (install, project) = (from_npm(&[PYRIGHT]), Project::new());
    let far = crate::guidance::go_remote(&project);
    project.write(far.join("cart.py"), "def total() -> int:\n    return 1\n");
    project.write(far.join("main.py"), "from cart import total\n\nprint(total())\n");
    let mut agent = agent(&project, &[install.join("node_modules/.bin")], &[]);
    assert_eq!(agent.ask("definition", "main.py", 3, "total"), "cart.py:1: def total() -> int:");
    let errors = agent.edit("cart.py", "total()", "total(tax: int)");
    assert_eq!(errors, "main.py:3: Argument missing for parameter \"tax\"");
}

#[test]
#[ignore = "installs typescript-language-server with npm, and needs a sandbox"]
fn typescript() {
    let (install, project) = (from_npm(&TYPESCRIPT), Project::new());
    project.write("tsconfig.json", r#"{"compilerOptions": {"lib": ["es5"]}}"#);
    project.write("cart.ts", "export function total(price: number) { return price }\n");
    project.write("main.ts", "import { total } from './cart'\nconst old: number = ''\ntotal(1)\n");
    let mut agent = agent(&project, &[install.join("node_modules/.bin")], &[]);
    assert_has(&agent.ask("definition", "main.ts", 3, "total"), &["cart.ts:1: export function"]);
    let errors = agent.edit("main.ts", "const old", "missing()\nconst old");
    assert_eq!(errors, "main.ts:2: Cannot find name 'missing'.");
}

#[test]
#[ignore = "downloads Debian's rust-web-analyzer with apt, and needs a sandbox"]
fn rust_analyzer() {
    // It has the libraries that the server is linked to.
    let compiler = unpack_compiler();
    let (install, project) = (from_debian(), Project::new());
    project.write("Cargo.toml", "[package]\nname = 'shop'\nedition = '2024'\n");
    project.write("src/cart.rs", "pub fn total(prices: &[u32]) -> u32 {\n    prices[0]\n}\n");
    let main = "src/main.rs";
    project.write(
        main,
        "mod cart;\n\nfn main() {\n    let _old: u8 = ();\n    cart::total(&[1]);\n}\n",
    );
    let variables = [
        ("LD_LIBRARY_PATH", compiler.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH))),
        ("RUST_SRC_PATH", library(&install)),
    ];
    // The toolchain itself, since rustup's stand-ins look for it in the user's home.
    let programs = [install.join("usr/bin"), Path::new(env!("CARGO")).parent().unwrap().into()];
    let mut agent = agent(&project, &programs, &variables);
    let definition = agent.ask("definition", main, 5, "cart::total");
    assert_eq!(definition, "src/cart.rs:1: pub fn total(prices: &[u32]) -> u32 {");
    assert_has(&agent.ask("references", "src/cart.rs", 1, "total"), &["src/main.rs:5:"]);

    let errors = agent.edit(
        main,
        "fn main() {",
        "fn main() {\n    let _count: u32 = true; println!(\"{}\", 1);",
    );
    assert_eq!(errors, "src/main.rs:4: expected u32, found bool");
    let errors = agent.edit("src/cart.rs", "&[u32])", "&[u32], _tax: u32)");
    assert_eq!(errors, "src/main.rs:6: expected 2 arguments, found 1");
    let errors = agent.edit(main, "true;", "1; String::from(missing);");
    assert_eq!(errors, "src/main.rs:4: no such value in this scope (`missing`)");
    assert_has(&agent.diagnostics(main), &["src/main.rs:5:"]);
    agent.talk.finish();
    assert_eq!(project.workspace.read_dir().unwrap().count(), 2, "it left something behind");
}
