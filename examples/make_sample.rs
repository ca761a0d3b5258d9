//! Writes datasets/lineitem.parquet: TPC-H lineitem at scale 0.001, from the `tpchgen` crate.
//!
//!     cargo run --example make_sample

use std::error::Error;
use std::fs::File;

use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

fn main() -> Result<(), Box<dyn Error>> {
    let batches =
        LineItemArrow::new(LineItemGenerator::new(0.001, 1, 1)).collect::<Result<Vec<_>, _>>()?;
    let properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let file = File::create(concat!(env!("CARGO_MANIFEST_DIR"), "/datasets/lineitem.parquet"))?;
    let mut writer = ArrowWriter::try_new(file, batches[0].schema(), Some(properties.build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.close()?;
    Ok(())
}
