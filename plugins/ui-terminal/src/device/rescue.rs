//! Restores the terminal however the process ends: by a return, an `exit`, a crash or a signal.

#![expect(unsafe_code, reason = "signal handlers and `atexit` have no safe form")]

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::termios::{OptionalActions, Termios, tcsetattr};

use super::modes::{LEAVE, write};

/// The launcher handles SIGINT and SIGTERM, and the device SIGHUP.
const FATAL: [c_int; 11] = [
    libc::SIGABRT,
    libc::SIGALRM,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGQUIT,
    libc::SIGSEGV,
    libc::SIGTRAP,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGXCPU,
];

/// Null unless there is something to restore. It is leaked, since a handler can't free memory.
static BEFORE: AtomicPtr<Termios> = AtomicPtr::new(null_mut());

pub fn arm(before: Termios) {
    static INSTALLED: Once = Once::new();
    BEFORE.store(Box::leak(Box::new(before)), Ordering::SeqCst);
    INSTALLED.call_once(|| {
        // SAFETY: the functions make only system calls, and no library is ever unloaded.
        unsafe { libc::atexit(at_exit) };
        for signal in FATAL {
            let flags = libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_ONSTACK;
            let before = swap(signal, &action(on_fatal as *const () as usize, flags));
            if before.sa_sigaction == libc::SIG_IGN {
                swap(signal, &before);
            }
        }
    });
}

/// Says whether there was anything to restore.
pub fn restore() -> bool {
    // SAFETY: a pointer that is not null came from `Box::leak`, and is never written through.
    let Some(before) = (unsafe { BEFORE.swap(null_mut(), Ordering::SeqCst).as_ref() }) else {
        return false;
    };
    write(LEAVE);
    let _ = tcsetattr(rustix::stdio::stdin(), OptionalActions::Now, before);
    true
}

/// As `system` does, so that Ctrl-C in a child that has the terminal ends only the child.
pub fn ignoring_interrupts<T>(run: impl FnOnce() -> T) -> T {
    // A child would inherit `SIG_IGN`, but not a handler.
    let deaf = action(on_ignored as *const () as usize, libc::SA_RESTART);
    let before = [libc::SIGINT, libc::SIGQUIT].map(|signal| (signal, swap(signal, &deaf)));
    let ran = run();
    for (signal, old) in &before {
        // This discards one that no thread has taken yet.
        swap(*signal, &action(libc::SIG_IGN, 0));
        swap(*signal, old);
    }
    ran
}

extern "C" fn on_ignored(_: c_int) {}

extern "C" fn at_exit() {
    if restore() {
        // The shell's prompt is to come below all that was drawn.
        write("\r\n\x1b[J");
    }
}

extern "C" fn on_fatal(signal: c_int) {
    at_exit();
    // SAFETY: it is safe in a handler, and the default action is back.
    unsafe { libc::raise(signal) };
}

fn action(handler: libc::sighandler_t, flags: c_int) -> libc::sigaction {
    // SAFETY: all zeros is the default action, with no signal blocked.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    action
}

fn swap(signal: c_int, new: &libc::sigaction) -> libc::sigaction {
    let mut before = action(libc::SIG_DFL, 0);
    // SAFETY: both point to whole actions, and `new` is ours or one that this call gave.
    unsafe { libc::sigaction(signal, new, &raw mut before) };
    before
}
