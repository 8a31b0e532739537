//! `harness plugins serve`: this process as one library's process. It reads no config, so it starts
//! quickly, and nothing there can keep it from starting.

use std::ffi::OsString;

use harness_kernel::load::{self, Linked, Loader};
use harness_kernel::user_folders;
use harness_sdk::Result;
use tokio::signal::unix::{SignalKind, signal};

/// The exit status, if `words` are this command. Any other form of it is left to the grammar.
pub fn intercept(words: &[OsString], linked: &[Linked]) -> Option<u8> {
    let words: Vec<&str> = words.iter().skip(1).map(|word| word.to_str()).collect::<Option<_>>()?;
    let (name, descriptor) = match words[..] {
        ["plugins", "serve", name] if !name.starts_with('-') => (name, None),
        ["plugins", "serve", name, "--fd", number] => (name, Some(number.parse().ok()?)),
        _ => return None,
    };
    Some(
        serve(name, descriptor, linked).map_or_else(|it| crate::report::failure(&it, None), |()| 0),
    )
}

fn serve(name: &str, descriptor: Option<i32>, linked: &[Linked]) -> Result<()> {
    crate::diagnostics::configure(&crate::diagnostics::Wishes::inherited())?;
    let folders = user_folders()?;
    let loader = Loader::new(&folders, crate::install_prefix().as_deref(), linked);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        // Beside its host, it gets the signals that are meant for that, which winds it up in order.
        for kind in
            descriptor.iter().flat_map(|_| [SignalKind::interrupt(), SignalKind::terminate()])
        {
            drop(signal(kind)?);
        }
        load::serve(&loader, name, folders, descriptor).await
    });
    runtime.shutdown_background();
    served
}
