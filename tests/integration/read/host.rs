//! Pages that the host has to open: Brotli and encryption.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::*;
use fastrand::Rng;
use pagelift::{Error, Fault, ReadBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::craft::{self, Page};
use crate::support::files::{UnitRows, assert_batches, assert_reads, save, table, write};
use crate::support::nested::{list, nested_column};
use crate::support::{cpu_engine, engine};

const VERSIONS: [WriterVersion; 2] = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];

fn sample() -> RecordBatch {
    let mut rng = Rng::with_seed(2);
    table(
        [Utf8, list(Int64), Float32]
            .map(|data_type| nested_column(&data_type, 900, true, &mut rng))
            .into(),
        true,
    )
}

/// All pages, and those of them that the host opened.
fn page_counts(read: ReadBuilder, expected: &RecordBatch) -> (u64, u64) {
    let mut reader = read.build().unwrap();
    assert_batches(&reader.by_ref().map(Result::unwrap).collect::<Vec<_>>(), expected);
    (reader.metrics().pages, reader.metrics().host_pages)
}

#[test]
fn brotli_pages_are_counted() {
    let table = sample();
    for version in VERSIONS {
        let properties =
            WriterProperties::builder().set_writer_version(version).set_dictionary_enabled(false);
        let file = write(
            &table,
            properties
                .set_compression(Compression::BROTLI(Default::default()))
                .set_column_compression("c2".into(), Compression::SNAPPY),
        );
        assert_eq!(page_counts(engine().read([&file]).unit_rows(500), &table), (3, 2));
    }
}

#[test]
fn lzo_is_named() {
    let file =
        craft::file("required int32 x", Compression::LZO, &[Page::v1(1, Encoding::PLAIN, &[0; 4])]);
    for engine in [engine(), cpu_engine()] {
        assert!(engine.read([&file]).read_all().unwrap_err().to_string().contains("LZO"));
    }
}

#[test]
fn encrypted_columns_need_their_keys() {
    let (table, footer_key, column_key) = (sample(), vec![1; 16], vec![2; 32]);
    let keys = |footer: &[u8], column: &[u8]| {
        let keys = FileDecryptionProperties::builder(footer.to_vec());
        if column.is_empty() { keys } else { keys.with_column_key("c0", column.to_vec()) }
            .build()
            .unwrap()
    };
    for (version, is_plaintext) in VERSIONS.into_iter().zip([true, false]) {
        let encryption = FileEncryptionProperties::builder(footer_key.clone())
            .with_column_key("c0", column_key.clone())
            .with_plaintext_footer(is_plaintext);
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(500));
        let file =
            write(&table, properties.with_file_encryption_properties(encryption.build().unwrap()));
        let good = keys(&footer_key, &column_key);
        assert_eq!(page_counts(engine().read([&file]).decryption(good.clone()), &table), (12, 4));
        for engine in [engine(), cpu_engine()] {
            let read = engine.read([&file]);
            assert_reads(read.clone().decryption(good.clone()), &table);
            assert_reads(
                read.clone().decryption(keys(&footer_key, &[])).columns(["c2"]),
                &table.project(&[2]).unwrap(),
            );
            let refused = [
                read.clone(),
                read.clone().decryption(keys(&footer_key, &[])),
                read.clone().decryption(keys(&footer_key, &[3; 32])),
                read.decryption(keys(&[3; 16], &column_key)),
            ];
            for (read, cause) in refused.into_iter().zip([
                "no key was given",
                "key is missing",
                "key is wrong",
                "ooter",
            ]) {
                let error = read.read_all().unwrap_err();
                assert!(
                    matches!(error, Error::Encrypted { .. }) && error.to_string().contains(cause),
                    "{error}"
                );
            }
        }

        let mut bytes = std::fs::read(&file).unwrap();
        bytes[90] ^= 1;
        let result = engine().read([&save(&bytes)]).decryption(good).read_all();
        assert!(
            matches!(result, Err(Error::Damaged { fault: Fault::NotAuthentic, .. })),
            "{result:?}"
        );
    }
}
