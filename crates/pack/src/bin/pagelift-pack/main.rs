//! The `pagelift-pack` program.

// These two files are links to the `pagelift` program's. `cargo package` copies what they point to.
mod interrupt;
mod output;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use memmap2::{Mmap, MmapMut};
use pagelift::{DeviceChoice, Engine};
use pagelift_pack::{Codec, ElementType, Error, Passes, Plan, PlanBuilder};

use self::output::{keep_inputs, write_whole};

/// Of the output, which is written a part at a time.
const PART_BYTES: u64 = 512 << 20;

/// Compresses files on the GPU or the CPU, and decompresses them on either.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 on success, 1 for a failure, 2 for bad usage, 130 if interrupted."
)]
enum Command {
    /// Compress a file of bytes or of little-endian numbers
    Compress {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        settings: Settings,
    },
    /// Decompress a container or a zfp stream
    Decompress {
        #[command(flatten)]
        files: Files,
        /// Only these elements, from 0 and without B; either end may be left out
        #[arg(long, value_name = "A..B", value_parser = parse_range)]
        range: Option<Bounds>,
    },
}

#[derive(Debug, clap::Args)]
struct Files {
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// It appears whole or not at all, in place of any that exists other than IN
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// auto, cuda, cuda:N, cpu or emulator
    #[arg(long, default_value_t)]
    device: DeviceChoice,
}

#[derive(Debug, clap::Args)]
struct Settings {
    /// lz4, snappy, zstd, deflate, cascaded, bitplane or zfp
    #[arg(long, value_name = "NAME")]
    codec: Codec,
    /// u8 to u64, i8 to i64, f16, f32 or f64 [default: u8 for the first four codecs, f32 for zfp]
    #[arg(long = "type", value_name = "TYPE")]
    element_type: Option<ElementType>,
    /// bitplane: how far a float may move
    #[arg(long, value_name = "E", allow_negative_numbers = true)]
    error: Option<f64>,
    /// zfp: the bits for each value
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rate: Option<f64>,
    /// The array's sizes, of which X varies fastest [default: one dimension]
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_shape)]
    shape: Option<Shape>,
    /// cascaded: passes of run lengths and of deltas, and 1 or 0 for bit-packing [default: by a sample]
    #[arg(long, value_name = "R,D,B", value_parser = parse_passes)]
    passes: Option<Passes>,
    /// zstd: 1 to 22; deflate: 0 to 9. Only level 1 runs on a GPU, and is the default there
    #[arg(long)]
    level: Option<u32>,
}

type Shape = Vec<u64>;
type Bounds = (Option<u64>, Option<u64>);

fn parse_count(text: &str) -> Option<u64> {
    text.trim().replace('_', "").parse().ok()
}

fn parse_shape(text: &str) -> Result<Shape, &'static str> {
    text.split([',', 'x', 'X', '×'])
        .map(parse_count)
        .collect::<Option<_>>()
        .ok_or("expected sizes such as 512,512,64")
}

fn parse_passes(text: &str) -> Result<Passes, String> {
    match parse_shape(text).as_deref() {
        Ok(&[runs @ ..=2, deltas @ ..=2, packing @ ..=1]) => {
            Passes::new(runs as u32, deltas as u32, packing == 1).map_err(|error| error.to_string())
        }
        _ => Err("expected 0 to 2, 0 to 2, and 0 or 1, such as 2,1,1".into()),
    }
}

fn parse_range(text: &str) -> Result<Bounds, &'static str> {
    let end =
        |text: &str| if text.trim().is_empty() { Some(None) } else { parse_count(text).map(Some) };
    let bounds = text
        .split_once("..")
        .or(text.split_once(':'))
        .and_then(|(start, stop)| end(start).zip(end(stop)));
    let ascends = |(start, stop): &Bounds| stop.is_none() || start <= stop;
    bounds.filter(ascends).ok_or("expected elements such as 1000..2000, 1000.. or ..2000")
}

impl Files {
    fn open(&self) -> Result<(Mmap, Engine)> {
        keep_inputs(&self.output, std::iter::once(&*self.input))?;
        let map = || {
            let file = File::open(&self.input)?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            // SAFETY: as with any program that maps its input, the file must not change meanwhile.
            Ok(unsafe { Mmap::map(&file) }?)
        };
        let input = map().with_context(|| format!("cannot read {}", self.input.display()))?;
        let engine = Engine::builder().device(self.device).build()?;
        engine
            .fallback_reason()
            .into_iter()
            .for_each(|reason| eprintln!("using the CPU, because {reason}"));
        Ok((input, engine))
    }
}

fn usage_error(message: impl std::fmt::Display) -> ! {
    Command::command().error(ErrorKind::ArgumentConflict, message).exit()
}

impl Settings {
    fn plan(&self, engine: &Engine, path: &Path, bytes: u64) -> Result<Plan> {
        let element_type = self.element_type.unwrap_or_else(|| match self.codec {
            Codec::Cascaded | Codec::Bitplane => {
                usage_error(format!("{} needs a --type, such as i32", self.codec))
            }
            Codec::Zfp => ElementType::F32,
            _ => ElementType::U8,
        });
        let shape = self.shape.clone().unwrap_or(vec![bytes / element_type.bytes()]);
        let expected =
            shape.iter().fold(element_type.bytes(), |all, &size| all.saturating_mul(size));
        ensure!(
            expected == bytes,
            "{} has {bytes} bytes, {}",
            path.display(),
            match self.shape {
                Some(_) => format!("but a shape of {shape:?} of {element_type} has {expected}"),
                None => format!("which is not a whole number of {element_type} elements"),
            }
        );
        let builder = Plan::builder(self.codec, element_type, shape);
        let builder = self.error.into_iter().fold(builder, PlanBuilder::error);
        let builder = self.rate.into_iter().fold(builder, PlanBuilder::rate);
        let builder = self.passes.into_iter().fold(builder, PlanBuilder::passes);
        match self.level.into_iter().fold(builder, PlanBuilder::level).build(engine) {
            Err(Error::InvalidArgument(message)) => usage_error(message),
            other => Ok(other?),
        }
    }
}

fn compress(files: &Files, settings: &Settings) -> Result<()> {
    let (input, engine) = files.open()?;
    let plan = settings.plan(&engine, &files.input, input.len() as u64)?;
    if let Some(reason) = plan.fallback_reason() {
        eprintln!("using the CPU, because {reason}");
    }
    let mut packed = MmapMut::map_anon(plan.max_compressed_size() as usize)?;
    let bytes = plan.compress_slice(&input, &mut packed)? as usize;
    write_whole(&files.output, true, |file| Ok(file.write_all(&packed[..bytes])?))
}

fn decompress(files: &Files, (start, end): Bounds) -> Result<()> {
    let (packed, engine) = files.open()?;
    let name = || files.input.display().to_string();
    let plan = Plan::from_header(&engine, &packed).with_context(name)?;
    let (mut start, end, width) =
        (start.unwrap_or(0), end.unwrap_or(plan.elements()), plan.element_type().bytes());
    ensure!(start.max(end) <= plan.elements(), "{} has only {} elements", name(), plan.elements());
    let mut part = vec![0; PART_BYTES.min((end - start) * width) as usize];
    write_whole(&files.output, true, |file| {
        while start < end {
            let stop = end.min(start + PART_BYTES / width);
            let bytes =
                plan.decompress_slice(&packed, start..stop, &mut part).with_context(name)?;
            file.write_all(&part[..bytes as usize])?;
            start = stop;
        }
        Ok(())
    })
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Compress { files, settings } => compress(&files, &settings),
        Command::Decompress { files, range } => decompress(&files, range.unwrap_or_default()),
    };
    result.map_or_else(|error| interrupt::report(&error), |()| ExitCode::SUCCESS)
}
