//! Damaged files give values or an error that blames the file, and the engine goes on.

use arrow::datatypes::DataType;
use fastrand::Rng;
use pagelift::{Error, Fault};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::ColumnChunkMetaDataBuilder;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::files::{UnitRows, assert_reads, assert_survives, column, save, table, write};
use crate::support::{cpu_engine, craft, engine, seed};

#[test]
fn mutated_files() {
    let mut rng = Rng::with_seed(seed());
    let layouts = [
        (DataType::Int64, Some(Encoding::DELTA_BINARY_PACKED), Compression::UNCOMPRESSED),
        (DataType::Boolean, Some(Encoding::RLE), Compression::UNCOMPRESSED),
        (DataType::Utf8, Some(Encoding::PLAIN), Compression::UNCOMPRESSED),
        (DataType::Utf8View, Some(Encoding::DELTA_BYTE_ARRAY), Compression::UNCOMPRESSED),
        (DataType::Binary, Some(Encoding::DELTA_LENGTH_BYTE_ARRAY), Compression::SNAPPY),
        (DataType::Decimal128(30, 2), Some(Encoding::DELTA_BYTE_ARRAY), Compression::UNCOMPRESSED),
        (
            DataType::Float64,
            Some(Encoding::BYTE_STREAM_SPLIT),
            Compression::ZSTD(Default::default()),
        ),
        (DataType::Float32, Some(Encoding::ALP), Compression::UNCOMPRESSED),
        (DataType::Float64, Some(Encoding::ALP), Compression::UNCOMPRESSED),
        (DataType::Utf8, None, Compression::UNCOMPRESSED),
        (DataType::Int32, None, Compression::LZ4_RAW),
    ];
    let mut refused = 0;
    for (data_type, encoding, compression) in layouts {
        let table = table(
            vec![column(&data_type, 300, true, &mut rng), column(&data_type, 300, false, &mut rng)],
            true,
        );
        let version =
            if rng.bool() { WriterVersion::PARQUET_1_0 } else { WriterVersion::PARQUET_2_0 };
        let properties =
            WriterProperties::builder().set_writer_version(version).set_compression(compression);
        let good = write(
            &table,
            properties
                .set_dictionary_enabled(encoding.is_none())
                .set_encoding(encoding.unwrap_or(Encoding::PLAIN)),
        );
        let original = std::fs::read(&good).unwrap();
        for _ in 0..60 {
            let mut bytes = original.clone();
            for _ in 0..rng.usize(1..4) {
                let reach = bytes.len() >> rng.u8(..5);
                bytes[rng.usize(..reach)] = rng.u8(..);
            }
            refused += usize::from(!assert_survives(engine().read([&save(&bytes)])));
        }
        assert_reads(engine().read([&good]), &table);
    }
    assert!(refused > 100, "only {refused} mutations were noticed");
}

#[test]
fn what_is_not_parquet_is_named() {
    let cases: [(&[u8], &str); 7] = [
        (b"FEA1 and so on", "Feather version 1"),
        (b"", "the file is empty"),
        (b"a,b\n1,2\n3,4\n5,6\n", "not a Parquet file"),
        (b"PAR1 and then the download stopped", "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PAR1\xff\xff\xff\x7fPAR1", "the footer's length"),
        (b"PAR1\xff\xff\x02\x00\x00\x00PAR1", "the footer is invalid"),
    ];
    for engine in [engine(), cpu_engine()] {
        let message = |path: &std::path::Path| engine.read([path]).build().unwrap_err().to_string();
        for (bytes, cause) in cases {
            assert!(message(&save(bytes)).contains(cause), "{cause}");
        }
        assert!(
            message(tempfile::tempdir().unwrap().path()).contains("the folder has no data files")
        );

        assert!(message("no such.parquet".as_ref()).starts_with("no such.parquet: No such file"));
    }
}

#[test]
fn negative_offsets_and_sizes_in_the_footer() {
    type Change = fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder;
    let changes: [Change; 3] = [
        |chunk| chunk.set_data_page_offset(-4),
        |chunk| chunk.set_dictionary_page_offset(Some(-4)),
        |chunk| chunk.set_total_compressed_size(-1),
    ];
    for change in changes {
        let file = craft::file_with(
            "required int32 x",
            &[craft::Page::v1(1, Encoding::PLAIN, &[0; 4])],
            change,
        );
        for engine in [engine(), cpu_engine()] {
            assert!(matches!(
                engine.read([&file]).read_all(),
                Err(Error::Damaged { fault: Fault::PageOutOfBounds, .. })
            ));
        }
    }
}

#[test]
fn a_file_that_changes_during_a_read() {
    let table = table(vec![column(&DataType::Int64, 3000, false, &mut Rng::with_seed(0))], false);
    let file = write(&table, WriterProperties::builder());
    let mut reader = engine().read([&file]).unit_rows(1000).read_ahead(0).build().unwrap();
    reader.next().unwrap().unwrap();
    std::fs::write(&file, b"gone").unwrap();
    assert!(
        reader.next().unwrap().unwrap_err().to_string().contains("changed while it was being read")
    );
    assert!(reader.next().is_none());
}
