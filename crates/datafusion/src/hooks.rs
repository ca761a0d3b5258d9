//! Finds the scans that rely on DataFusion's own reader, and have to stay with it.

use std::fmt::{self, Write};

use datafusion::datasource::physical_plan::{ParquetFileReaderFactory, ParquetSource};
use datafusion_datasource::file::FileSource;
use datafusion_datasource::file_scan_config::FileScanConfig;

/// The factory that DataFusion's format gives each of its scans.
const USUAL_FACTORY: &str = "CachedParquetFileReaderFactory";

pub fn has_hooks(config: &FileScanConfig, source: &ParquetSource) -> bool {
    let crypto = &source.table_parquet_options().crypto;
    let mut files = config.file_groups.iter().flat_map(|group| group.iter());
    config.expr_adapter_factory.is_some()
        || files.any(|file| !file.extensions.is_empty())
        || source
            .parquet_file_reader_factory()
            .is_some_and(|factory| name_of(&**factory) != USUAL_FACTORY)
        || !source.table_schema().virtual_columns().is_empty()
        || source.filter().is_some()
        || crypto.file_decryption.is_some()
        || crypto.factory_id.is_some()
}

/// A factory cannot be downcast, but its `Debug` starts with the name of its type.
fn name_of(factory: &dyn ParquetFileReaderFactory) -> String {
    /// It stops after one piece, since the rest may print a whole store.
    struct FirstPiece(String);

    impl Write for FirstPiece {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.0 = piece.into();
            Err(fmt::Error)
        }
    }

    let mut name = FirstPiece(String::new());
    let _ = write!(name, "{factory:?}");
    name.0
}
