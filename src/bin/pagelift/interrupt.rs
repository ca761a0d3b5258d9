//! Removes temporary files when a signal ends the program. `pagelift-pack` uses this file too.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, thread};

use signal_hook::consts::{
    SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
};
use signal_hook::iterator::Signals;

/// As a shell reports SIGINT.
const EXIT_CODE: i32 = 130;
/// Other threads may still add files to a folder while it is being removed.
const TRIES: usize = 10;

/// All that have been made; those that are gone or renamed do no harm. A signal's thread keeps the
/// lock to the end, so that no more are made.
static TEMPORARY: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn lock() -> MutexGuard<'static, Vec<PathBuf>> {
    TEMPORARY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes a temporary file or folder that a signal removes too.
pub fn temporary<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut paths = lock();
    if paths.is_empty() {
        watch()?;
    }
    create().inspect(|made| paths.push(made.as_ref().to_owned()))
}

fn watch() -> io::Result<()> {
    let ending = [SIGINT, SIGTERM, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ];
    let mut signals =
        Signals::new(ending.into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)))?;
    let clean_up = move || {
        signals.forever().next();
        let paths = lock();
        for path in paths.iter() {
            (0..TRIES).find(|_| {
                fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_ok()
                    || !path.exists()
            });
        }
        // The terminal may be gone.
        let _ = io::Write::write_all(&mut io::stderr(), b"error: interrupted\n");
        signal_hook::low_level::exit(EXIT_CODE)
    };
    thread::Builder::new().spawn(clean_up).map(drop)
}

/// As `nohup` leaves SIGHUP.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros are a valid action, and with a null new one the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Prints the error that ends a program, unless a signal is the cause of it.
pub fn report(error: &anyhow::Error) -> ExitCode {
    drop(lock());
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
