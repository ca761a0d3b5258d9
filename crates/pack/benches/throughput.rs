//! Prints the table of docs/pack.md.
//!
//!     pagelift generate lineitem --scale 10 --files 16 --out FOLDER
//!     PAGELIFT_NVCOMP=/path/to/libnvcomp.so.6 cargo bench --bench throughput -- FOLDER

#[path = "support/nvcomp.rs"]
mod nvcomp;
#[path = "../../../benches/support/nvcomp_types.rs"]
mod nvcomp_types;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use libloading::Library;
use pagelift::internal::{concat, synchronize};
use pagelift::{DeviceBuffer, DeviceChoice, Engine, StreamHandle, StringLayout};
use pagelift_pack::{Codec, ElementType, Plan};
use rayon::prelude::*;

use self::nvcomp::Peer;

const FIELD_SHAPE: [u64; 3] = [1024, 1024, 256];
const FIELD_ERROR: f64 = 1.0 / 8192.0;
const ZFP_RATES: [f64; 2] = [8.0, 16.0];
/// Of the rows, for the codecs that take bytes.
const BYTE_ROWS: u64 = 12_000_000;

#[derive(Parser)]
struct Arguments {
    folder: PathBuf,
    #[arg(long, value_delimiter = ',', default_value = "lz4,snappy,cascaded,bitplane,zfp")]
    codecs: Vec<Codec>,
    /// After one to warm up
    #[arg(long, default_value_t = 7)]
    runs: usize,
    /// Also print a row for each column
    #[arg(long)]
    columns: bool,
    /// Leave out the comparison of what comes back
    #[arg(long)]
    unchecked: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Input {
    name: String,
    element_type: ElementType,
    shape: Vec<u64>,
    raw: DeviceBuffer,
}

impl Input {
    fn flat(name: &str, element_type: ElementType, raw: DeviceBuffer) -> Self {
        Self { name: name.into(), element_type, shape: vec![raw.len() / element_type.bytes()], raw }
    }
}

/// The numeric columns one by one, with decimals in 64 bits; and all buffers end to end.
fn lineitem(engine: &Engine, folder: &PathBuf) -> (Vec<Input>, Input) {
    let read = engine.read([folder]).narrow_decimals(true).strings(StringLayout::Offsets);
    let columns = |read: pagelift::ReadBuilder| {
        let batches = read.read_all().unwrap();
        let whole = |(place, field): (usize, &pagelift::arrow::datatypes::FieldRef)| {
            let parts: Vec<_> =
                batches.iter().map(|batch| batch.columns()[place].clone()).collect();
            (field.name().clone(), concat(engine, field, &parts).unwrap())
        };
        batches[0].schema().fields().iter().enumerate().map(whole).collect::<Vec<_>>()
    };
    let numbers = columns(read.clone()).into_iter().filter_map(|(name, array)| {
        let element_type = if array.data_type().primitive_width()? == 4 {
            ElementType::I32
        } else {
            ElementType::I64
        };
        Some(Input::flat(&name, element_type, array.buffers()[0].clone()))
    });
    let mut bytes = Vec::new();
    for buffer in columns(read.limit(BYTE_ROWS)).iter().flat_map(|(_, array)| array.buffers()) {
        bytes.extend_from_slice(&buffer.to_host().unwrap());
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    (numbers.collect(), Input::flat("all", ElementType::U8, engine.upload(&bytes).unwrap()))
}

/// Two plane waves, from -1.5 to 1.5.
fn field(engine: &Engine) -> Input {
    let [width, height, _] = FIELD_SHAPE.map(|size| size as usize);
    let mut values = vec![0f32; FIELD_SHAPE.iter().product::<u64>() as usize];
    values.par_chunks_mut(width).enumerate().for_each(|(line, values)| {
        let (y, z) = ((line % height) as f64, (line / height) as f64);
        for (x, value) in values.iter_mut().enumerate() {
            let x = x as f64;
            *value = ((x / 61.0 + y / 47.0 + z / 37.0).sin()
                + (x / 23.0 - y / 89.0 + z / 53.0).cos() / 2.0) as f32;
        }
    });
    Input {
        shape: FIELD_SHAPE.into(),
        ..Input::flat(
            "field",
            ElementType::F32,
            engine.upload(bytemuck::cast_slice(&values)).unwrap(),
        )
    }
}

/// The raw and the packed bytes, and the seconds of each direction.
type Sums = (u64, u64, [f64; 2]);

struct Bench {
    arguments: Arguments,
    engine: Engine,
    library: Option<Library>,
}

impl Bench {
    /// The median, from the call until the card is idle.
    fn time(&self, queue: &mut dyn FnMut()) -> f64 {
        let mut run = || {
            let start = Instant::now();
            queue();
            synchronize(&self.engine).unwrap();
            start.elapsed().as_secs_f64()
        };
        let mut times: Vec<_> =
            (0..=self.arguments.runs).map(|_| run()).skip(self.arguments.runs.min(1)).collect();
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }

    fn ours(&self, codec: Codec, setting: f64, input: &Input) -> (u64, [f64; 2]) {
        let builder = Plan::builder(codec, input.element_type, input.shape.clone());
        let plan = if codec == Codec::Zfp { builder.rate(setting) } else { builder.error(setting) }
            .build(&self.engine)
            .unwrap();
        let buffers = [plan.max_compressed_size(), plan.raw_size(), plan.scratch_bytes()]
            .map(|bytes| self.engine.allocate(bytes).unwrap());
        let ([packed, copy, scratch], stream, mut last) =
            (buffers.each_ref().map(DeviceBuffer::span), StreamHandle::DEFAULT, None);
        let there = self.time(&mut || {
            // SAFETY: the buffers outlive the waits.
            last = Some(unsafe { plan.compress(input.raw.span(), packed, scratch, stream) })
        });
        let bytes = last.take().unwrap().unwrap().wait().unwrap();
        let back = self.time(&mut || {
            // SAFETY: the same.
            last = Some(unsafe { plan.decompress(packed, .., copy, scratch, stream) })
        });
        last.unwrap().unwrap().wait().unwrap();
        if !self.arguments.unchecked {
            let [before, after] = [&input.raw, &buffers[1]].map(|buffer| buffer.to_host().unwrap());
            let error = if codec == Codec::Zfp { 0.01 } else { setting as f32 };
            let is_close = || {
                before
                    .typed_data::<f32>()
                    .par_iter()
                    .zip(after.typed_data::<f32>())
                    .all(|(was, is)| (was - is).abs() <= error)
            };
            assert!(
                if setting == 0.0 { before == after } else { is_close() },
                "{codec} has changed {}",
                input.name
            );
        }
        (bytes, [there, back])
    }

    /// `setting` is zfp's rate, or the error.
    fn compare(&self, data: &str, codec: Codec, setting: f64, inputs: &[Input]) {
        let print = |data: &str, name: &str, (raw, packed, seconds): Sums| {
            let [there, back] = seconds.map(|seconds| raw as f64 / seconds / 1e9);
            println!(
                "| {data} | {:.2} | {name} | {:.2} | {there:.0} | {back:.0} |",
                raw as f64 / 1e9,
                raw as f64 / packed as f64
            );
        };
        let row = |name: &str, measure: &dyn Fn(&Input) -> (u64, [f64; 2])| {
            let add = |(raw, packed, [there, back]): Sums, input: &Input| {
                let (bytes, seconds) = measure(input);
                if self.arguments.columns && inputs.len() > 1 {
                    print(&input.name, name, (input.raw.len(), bytes, seconds));
                }
                (raw + input.raw.len(), packed + bytes, [there + seconds[0], back + seconds[1]])
            };
            print(data, name, inputs.iter().fold(Sums::default(), add));
        };
        row(&format!("`{codec}`"), &|input| self.ours(codec, setting, input));
        let Some(library) = &self.library else { return };
        for (place, peer) in Peer::all(codec, inputs[0].element_type, setting).iter().enumerate() {
            let measure = |input: &Input| {
                Peer::all(codec, input.element_type, setting)[place].measure(
                    library,
                    &self.engine,
                    &input.raw,
                    |queue| self.time(queue),
                )
            };
            row(&format!("nvCOMP {}", peer.name), &measure);
        }
    }
}

fn main() {
    let arguments = Arguments::parse();
    let engine = Engine::builder().device(DeviceChoice::Cuda(0)).build().unwrap();
    // SAFETY: the variable names NVIDIA's library.
    let library =
        std::env::var_os("PAGELIFT_NVCOMP").map(|path| unsafe { Library::new(path) }.unwrap());
    let bench = Bench { arguments, engine, library };
    let ((numbers, bytes), field) =
        (lineitem(&bench.engine, &bench.arguments.folder), [field(&bench.engine)]);
    let (bytes, field_bits) =
        ([bytes], [Input::flat("field", ElementType::I32, field[0].raw.clone())]);
    println!("{}\n", bench.engine.gpu_name().unwrap_or_default());
    println!(
        "| Data | GB | Codec | Ratio | Compress GB/s | Decompress GB/s |\n|---|---|---|---|---|---|"
    );
    for &codec in &bench.arguments.codecs {
        match codec {
            Codec::Cascaded => {
                bench.compare("Numeric columns", codec, 0.0, &numbers);
                bench.compare("Field, as integers", codec, 0.0, &field_bits);
            }
            Codec::Bitplane => {
                bench.compare("Numeric columns", codec, 0.0, &numbers);
                bench.compare("Field", codec, 0.0, &field);
                bench.compare("Field, within 2^-13", codec, FIELD_ERROR, &field);
            }
            Codec::Zfp => ZFP_RATES.into_iter().for_each(|rate| {
                bench.compare(&format!("Field, at rate {rate}"), codec, rate, &field)
            }),
            _ => {
                bench.compare("All columns", codec, 0.0, &bytes);
                bench.compare("Field", codec, 0.0, &field);
            }
        }
    }
}
