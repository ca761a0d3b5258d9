//! Ctrl-C as an error, so that temporary files are removed on the way out. `pagelift-pack` uses
//! this file too.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// As a shell reports SIGINT.
const EXIT_CODE: u8 = 130;

static IS_RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// From now on the first signal only makes [`check`] fail. A second one ends the process.
pub fn watch() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, EXIT_CODE.into(), IS_RAISED.clone())?;
        flag::register(signal, IS_RAISED.clone())?;
    }
    Ok(())
}

pub fn check() -> Result<(), Interrupted> {
    if IS_RAISED.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// Prints the error that ends a program.
pub fn report(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    if error.is::<Interrupted>() { EXIT_CODE.into() } else { ExitCode::FAILURE }
}
