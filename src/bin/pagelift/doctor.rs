//! `pagelift doctor`.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use indicatif::HumanBytes;
use pagelift::Engine;
use pagelift::internal::KERNELS;
use pagelift_device::Error;
use pagelift_device::cuda::{Card, KernelCache, Nvrtc, driver_version};
use rayon::prelude::*;

use crate::options::describe;

/// Each error of these probes says how to mend it.
fn show(name: &str, found: Result<String, &Error>) -> io::Result<()> {
    let text = found.unwrap_or_else(|error| match error {
        Error::Unavailable { reason, .. } => format!("missing: {reason}"),
        other => format!("failed: {other}"),
    });
    writeln!(io::stdout(), "{name:<13} {text}")
}

/// Compiles every module that the cache lacks, and describes the outcome.
fn fill(cache: &KernelCache) -> String {
    let modules = KERNELS.modules;
    if modules.iter().all(|module| cache.precompiled(module).is_some()) {
        return "not needed, since this build has compiled kernels for the card".into();
    }
    let Some(folder) = cache.folder.as_deref().map(Path::display) else {
        return "no folder for it; set PAGELIFT_CACHE to one".into();
    };
    if let Err(error) = modules.par_iter().try_for_each(|&module| cache.binary(module).map(drop)) {
        return format!("not filled, because {error}");
    }
    if modules.iter().all(|&module| cache.compiled(module).is_some()) {
        format!("filled, in {folder}")
    } else {
        format!("not filled; make {folder} writable, or set PAGELIFT_CACHE")
    }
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

    let cache = cards.first().map(|card| KernelCache::new(&KERNELS, card.architecture));
    show("kernel cache", Ok(cache.as_ref().map_or("not used without a card".into(), fill)))?;
    let engine = Engine::new()?;
    let why =
        engine.fallback_reason().map_or(String::new(), |reason| format!(", because {reason}"));
    Ok(show("auto takes", Ok(describe(&engine) + &why))?)
}
