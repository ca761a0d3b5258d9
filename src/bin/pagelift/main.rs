//! The `pagelift` program.

mod bench;
mod choices;
mod doctor;
#[cfg(feature = "encryption")]
mod keys;
mod options;
mod read;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// The CPU reader spends much of its time in the system allocator's page faults otherwise.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Reads Parquet straight into Arrow buffers on the GPU.
#[derive(Debug, Parser)]
#[command(version, after_help = "Exit codes: 0 on success, 1 for a failed read, 2 for bad usage.")]
enum Command {
    /// Read files onto the device, and report, show or save them
    Read(read::Arguments),
    /// Time a read and each of its stages
    Bench(bench::Arguments),
    /// Show the driver, cards, NVRTC and kernel cache, and how to mend what is missing
    Doctor,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Read(arguments) => read::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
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
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
