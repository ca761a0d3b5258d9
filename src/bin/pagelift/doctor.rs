//! `pagelift doctor`.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanBytes;
use pagelift::Engine;
use pagelift::internal::KERNELS;
use pagelift_device::Error;
use pagelift_device::cuda::{Card, KernelCache, Nvrtc, driver_version};

use crate::options::describe;

/// Each error of these probes says how to mend it.
fn show(name: &str, found: Result<String, &Error>) -> io::Result<()> {
    let text = found.unwrap_or_else(|error| match error {
        Error::Unavailable { reason, .. } => format!("missing: {reason}"),
        other => format!("failed: {other}"),
    });
    writeln!(io::stdout(), "{name:<13} {text}")
}

pub fn run() -> Result<()> {
    let driver = driver_version();
    show("driver", driver.as_ref().map(|(major, minor)| format!("CUDA {major}.{minor}")))?;
    let cards: Vec<_> = (0..).map_while(|ordinal| Card::find(ordinal).ok()).collect();
    for (ordinal, card) in cards.iter().enumerate() {
        show(
            &format!("cuda:{ordinal}"),
            Ok(format!(
                "{}, sm_{}, {}",
                card.model,
                card.architecture,
                HumanBytes(card.memory_bytes)
            )),
        )?;
    }
    if let Err(error) = Card::find(0) {
        show(
            "card",
            if driver.is_ok() {
                Err(&error)
            } else {
                Ok("none can be seen without the driver".into())
            },
        )?;
    }

    let nvrtc = Nvrtc::find(driver.map_or(u32::MAX, |(major, _)| major))
        .and_then(|nvrtc| Ok((nvrtc.version()?, nvrtc.path)));
    show(
        "NVRTC",
        nvrtc
            .as_ref()
            .map(|((major, minor), path)| format!("{major}.{minor} at {}", path.display())),
    )?;

    // This compiles the kernels if it can, so the cache is looked at afterwards.
    let engine = Engine::new()?;
    let cache = cards.first().map(|card| KernelCache::new(KERNELS.sources, card.architecture));
    let state = match cache.as_ref().map(|cache| (&cache.folder, cache.has_all(KERNELS.modules))) {
        None => "not used without a card".into(),
        Some((None, _)) => "no folder for it; set PAGELIFT_CACHE to one".into(),
        Some((Some(folder), true)) => format!("filled, in {}", folder.display()),
        Some((Some(folder), false)) => format!(
            "empty; it needs NVRTC, and {} or PAGELIFT_CACHE to be writable",
            folder.display()
        ),
    };
    show("kernel cache", Ok(state))?;
    let why =
        engine.fallback_reason().map_or(String::new(), |reason| format!(", because {reason}"));
    Ok(show("auto takes", Ok(describe(&engine) + &why))?)
}
