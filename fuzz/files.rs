//! The parsers on the host: page headers, footers and IPC messages.

use arrow::array::RecordBatch;
use arrow::ipc::CompressionType;
use fastrand::Rng;
use pagelift::Engine;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::Target;
use crate::support::craft::{self, Page};
use crate::support::files::{assert_survives, encode_ipc, save, table, write};
use crate::support::nested::{any_type, nested_column};
use crate::support::{builder, engine};

pub const TARGETS: &[(&str, &dyn Target)] =
    &[("header", &Headers), ("parquet", &Parquet), ("ipc", &Ipc)];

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
        assert_survives(engine().read([&save(input)]).batch_rows(6));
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
