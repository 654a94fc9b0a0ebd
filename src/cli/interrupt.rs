//! Ending cleanly on Ctrl-C and its kin.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Holds off an interrupt for as long as the result lives.
pub fn defer() -> MutexGuard<'static, ()> {
    static BUSY: Mutex<()> = Mutex::new(());
    watch();
    BUSY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, a signal ends the process only once no LLVM program or half-written file is left.
pub fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(start_watcher);
}

fn start_watcher() {
    let heeded = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&it| !is_ignored(it));
    let Ok(mut signals) = Signals::new(heeded) else { return };
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _quiet = (defer(), crate::driver::llvm::stop_all());
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    });
}

/// `nohup` and background jobs ask for a signal to be ignored, and a handler would undo that.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action makes the call only read.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
