//! The `pagelift` program.

// What the commands share.
mod census;
mod choices;
mod datasets;
mod interrupt;
#[cfg(feature = "encryption")]
mod keys;
mod layout;
mod options;
mod output;
mod timing;
mod write;

// The commands.
mod bench;
mod doctor;
mod generate;
mod inspect;
mod read;
mod rewrite;
mod sweep;

use std::io;
use std::process::ExitCode;
use std::sync::Once;

use clap::Parser;
use pagelift_device::cuda::KernelCache;

/// The CPU reader spends much of its time in the system allocator's page faults otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Reads Parquet straight into Arrow buffers on the GPU.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 on success, 1 for a failure, 2 for bad usage, 130 if interrupted."
)]
enum Command {
    /// Read files onto the device, and report, show or save them
    Read(read::Arguments),
    /// Time a read and each of its stages
    Bench(bench::Arguments),
    /// Show files' pages, the scratch that they need, and what would slow a GPU read
    Inspect(inspect::Arguments),
    /// Time a sample of data in many layouts, and recommend one
    Sweep(sweep::Arguments),
    /// Copy a Parquet file with another page size, row group size or codec
    Rewrite(rewrite::Arguments),
    /// Write seeded test data
    Generate(generate::Arguments),
    /// Show the driver, cards and NVRTC, and how to mend what is missing; fill the kernel cache
    Doctor,
}

/// A pause of some seconds would otherwise look like a hang.
fn announce_compiling() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| eprintln!("compiling kernels for this card; later runs use the cache"));
}

fn main() -> ExitCode {
    KernelCache::on_compile(announce_compiling);
    let result = match Command::parse() {
        Command::Read(arguments) => read::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Sweep(arguments) => sweep::run(&arguments),
        Command::Rewrite(arguments) => rewrite::run(&arguments),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Doctor => doctor::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading the output, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => interrupt::report(&error),
    }
}
