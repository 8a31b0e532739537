//! Running the keeper's executable, which is embedded in this library.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use harness_sdk::prelude::*;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keeper"));

/// Calls `spawn` with a command for the keeper, which runs from memory if the system allows, else
/// from `cache`. It has no environment, since a variable could have it load a workspace's library.
pub fn run(cache: &Path, spawn: impl Fn(&mut Command) -> io::Result<Child>) -> Result<Child> {
    let spawn = |program: &Path| {
        let mut command = Command::new(program);
        // A name that a search for the harness, to kill it, won't find.
        command.arg0("keeper").env_clear().current_dir("/");
        spawn(command.stdout(Stdio::null()).stderr(Stdio::null()))
    };
    #[cfg(target_os = "linux")]
    if let Ok(child) = run_from_memory(spawn) {
        return Ok(child);
    }
    run_from_file(cache, spawn).map_err(|error| {
        Error::failed(format!("the command was not run: its keeper process can't start: {error}"))
            .at(cache.display())
            .remedy("that folder must be writable and allow programs to run; see HARNESS_HOME")
    })
}

#[cfg(target_os = "linux")]
fn run_from_memory(spawn: impl Fn(&Path) -> io::Result<Child>) -> io::Result<Child> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{MemfdFlags, memfd_create};

    let mut file = File::from(memfd_create("keeper", MemfdFlags::CLOEXEC)?);
    file.write_all(IMAGE)?;
    spawn(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))
}

fn run_from_file(cache: &Path, spawn: impl Fn(&Path) -> io::Result<Child>) -> io::Result<Child> {
    let path = install(&std::path::absolute(cache)?)?;
    // A process that another thread forked meanwhile holds the new file open until it execs.
    for _ in 0..50 {
        match spawn(&path) {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(2));
            }
            outcome => return outcome,
        }
    }
    spawn(&path)
}

fn install(cache: &Path) -> io::Result<PathBuf> {
    let version = BuildHasherDefault::<DefaultHasher>::new().hash_one(IMAGE);
    let path = cache.join(format!("keeper-{version:016x}"));
    if fs::read(&path).is_ok_and(|found| found == IMAGE) {
        return Ok(path);
    }
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    let draft = path.with_extension(format!("{:016x}", RandomState::new().hash_one(())));
    let mut file = File::options().write(true).create_new(true).mode(0o700).open(&draft)?;
    file.write_all(IMAGE).and_then(|()| fs::rename(&draft, &path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })?;
    Ok(path)
}
