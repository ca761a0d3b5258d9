//! The parsers on the host: page headers, footers, IPC messages, and the CPU device.

use arrow::array::RecordBatch;
use arrow::ipc::CompressionType;
use fastrand::Rng;
use pagelift::{Engine, Filter, Input};
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::Target;
use crate::support::craft::{self, Page};
use crate::support::files::{UnitRows, assert_survives, encode_ipc, save, table, write};
use crate::support::nested::{any_type, nested_column};
use crate::support::{builder, cpu_engine, engine};

pub const TARGETS: &[(&str, &dyn Target)] =
    &[("header", &Headers), ("parquet", &Parquet), ("ipc", &Ipc), ("cpu", &Cpu)];

fn small_table(seed: u64) -> RecordBatch {
    let mut rng = Rng::with_seed(seed);
    table(vec![nested_column(&any_type(seed as u32 % 3, &mut rng), 9, true, &mut rng)], true)
}

fn parquet_file(seed: u64) -> Vec<u8> {
    let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][seed as usize % 2];
    let properties = WriterProperties::builder()
        .set_writer_version(version)
        .set_write_page_header_statistics(true);
    std::fs::read(write(&small_table(seed), properties)).unwrap()
}

/// An input is the pages of a chunk of nine rows. No page fits the budget, so they are only planned.
struct Headers;

impl Target for Headers {
    fn seeds(&self) -> Vec<Vec<u8>> {
        (0..24).map(|seed| parquet_file(seed)[4..].iter().copied().take(300).collect()).collect()
    }

    fn check(&self, input: &[u8]) {
        thread_local!(static PLANNER: Engine = builder().scratch_budget(1).build().unwrap());
        let file = craft::file("optional binary x", Compression::SNAPPY, &[Page::raw(9, input)]);
        assert!(!PLANNER.with(|engine| assert_survives(engine.read([&file]))));
    }
}

struct Parquet;

impl Target for Parquet {
    fn seeds(&self) -> Vec<Vec<u8>> {
        (0..36).map(parquet_file).collect()
    }

    fn check(&self, input: &[u8]) {
        assert_survives(engine().read([&save(input)]).unit_rows(6));
    }
}

struct Ipc;

impl Target for Ipc {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let codecs =
            [None, None, None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];
        (0..60)
            .map(|seed| encode_ipc(&[small_table(seed)], codecs[seed as usize % 5], seed % 4 > 0))
            .collect()
    }

    fn check(&self, input: &[u8]) {
        Parquet.check(input);
    }
}

/// An input is a file of either format, which is read whole, from an offset and with a filter.
struct Cpu;

impl Target for Cpu {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let encodings = crate::pages::TARGETS.iter().flat_map(|(_, target)| target.files());
        [Parquet.seeds(), Ipc.seeds(), encodings.collect()].concat()
    }

    fn check(&self, input: &[u8]) {
        let read = cpu_engine().read([Input::bytes("input", input.to_vec())]).unit_rows(6);
        if assert_survives(read.clone()) {
            assert_survives(read.clone().offset(5).limit(100));
            assert_survives(read.limit(100).filter(Filter::column("c0").is_not_null()));
        }
    }
}
