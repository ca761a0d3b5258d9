//! The options that several commands share.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pagelift::{DeviceChoice, Engine, EngineBuilder};

#[derive(Debug, clap::Args)]
pub struct Common {
    /// Parquet or Arrow IPC files, folders of them, patterns or URLs
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// auto, cuda, cuda:N, cpu or emulator
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Limit on scratch memory, in bytes or as 256MiB; 256MB means the same [default: 2GiB, or a
    /// quarter of free memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    pub scratch: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// Memory is sized in powers of two, so `256mb` and `256MiB` are the same.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let parsed = parse_size::Config::new().with_binary().parse_size(text.trim());
    parsed.map_err(|error| format!("{error}; expected a size such as 256MiB, 2GB or 1048576"))
}

impl Common {
    pub fn engine(&self) -> pagelift::Result<Engine> {
        engine(self.device, self.scratch)
    }
}

pub fn engine(device: DeviceChoice, scratch: Option<u64>) -> pagelift::Result<Engine> {
    let builder = Engine::builder().device(device);
    let engine = scratch.into_iter().fold(builder, EngineBuilder::scratch_budget).build()?;
    if let Some(reason) = engine.fallback_reason() {
        eprintln!("using the CPU, because {reason}");
    }
    Ok(engine)
}

pub fn cpu_engine() -> pagelift::Result<Engine> {
    engine(DeviceChoice::Cpu, None)
}

/// Such as `cuda:0 (NVIDIA H100 80GB HBM3)`.
pub fn describe(engine: &Engine) -> String {
    engine
        .gpu_name()
        .map_or_else(|| engine.device().to_string(), |name| format!("{} ({name})", engine.device()))
}

/// It is drawn only on a terminal.
pub fn progress(total: u64, unit: &str) -> anyhow::Result<ProgressBar> {
    let template = format!("{{wide_bar}} {{human_pos}}/{{human_len}} {unit} {{msg}}");
    let bar = ProgressBar::new(total).with_style(ProgressStyle::with_template(&template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
