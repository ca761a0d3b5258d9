//! The options of one write.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parquet::basic::{Compression, Encoding, ZstdLevel};

use super::groups::{GroupLimits, MAX_GROUP_ROWS};
use super::output::{Files, Output};
use super::partitions::Partitioner;
use super::plan::{Override, Plan};
use super::schedule::Schedule;
use super::template::Template;
use super::writer::Writer;
use crate::cancel::Cancellation;
use crate::encode::{Settings, likely_kernels};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::io::objects::Stores;
use crate::schema::without_range_index;

/// Every codec reads at or near its best speed with pages of this size.
const DEFAULT_PAGE_BYTES: u64 = 256 << 10;
/// Lists of floats hardly compress, so a reader's cost is in the number of their pages.
const DEFAULT_VECTOR_PAGE_BYTES: u64 = 1 << 20;
/// Pages of indices would otherwise be too few for a page index to prune, and to fill a card.
const DEFAULT_PAGE_ROWS: u64 = 1 << 17;
const DEFAULT_DICTIONARY_BYTES: u64 = 1 << 20;
/// Each row group repeats a column's categories, so very many of them are given up.
const DEFAULT_CATEGORY_BYTES: u64 = 16 << 20;
const DEFAULT_GROUP_ROWS: u64 = 1 << 20;
const DEFAULT_GROUP_BYTES: u64 = 512 << 20;
/// A page's header counts its bytes in 31 bits, and a page may miss its size.
const MAX_PAGE_BYTES: u64 = 1 << 30;
/// The bytes that may wait for their files on the CPU device. On a card they are half the budget.
const CPU_BACKLOG_BYTES: u64 = 64 << 20;

/// A write that has not started, from [`Engine::write`].
///
/// A method that takes a column also takes a field inside one, such as `event.user.id`, or its path in
/// the file, such as `tags.list.element`.
#[derive(Debug)]
#[must_use]
pub struct WriteBuilder {
    engine: Engine,
    output: Output,
    schema: SchemaRef,
    stores: Stores,
    settings: Settings,
    overrides: Vec<(String, Override)>,
    limits: GroupLimits,
    file_bytes: u64,
    partition_keys: Vec<String>,
    template: Option<Template>,
    has_page_index: bool,
    has_crcs: bool,
    cancellation: Cancellation,
}

impl Engine {
    /// Starts to describe a write of Parquet with this schema, whose metadata and field ids are
    /// stored too.
    pub fn write(&self, output: impl Into<Output>, schema: impl Into<SchemaRef>) -> WriteBuilder {
        WriteBuilder {
            engine: self.clone(),
            output: output.into(),
            schema: schema.into(),
            stores: self.stores().clone(),
            settings: Settings {
                compression: Compression::ZSTD(ZstdLevel::default()),
                encoding: Encoding::PLAIN,
                tries_dictionary: true,
                dictionary_bytes: DEFAULT_DICTIONARY_BYTES,
                category_bytes: DEFAULT_CATEGORY_BYTES,
                page_bytes: DEFAULT_PAGE_BYTES,
                vector_page_bytes: DEFAULT_VECTOR_PAGE_BYTES,
                page_rows: DEFAULT_PAGE_ROWS,
                has_statistics: true,
                bloom_error_rate: None,
            },
            overrides: Vec::new(),
            limits: GroupLimits {
                rows: DEFAULT_GROUP_ROWS,
                bytes: DEFAULT_GROUP_BYTES,
                file_rows: u64::MAX,
                first_groups: VecDeque::new(),
            },
            file_bytes: u64::MAX,
            partition_keys: Vec::new(),
            template: None,
            has_page_index: true,
            has_crcs: true,
            cancellation: Cancellation::new(),
        }
    }
}

impl WriteBuilder {
    /// The codec of all columns; zstd at level 1 by default. A card compresses Snappy, `LZ4_RAW`, and
    /// level 1 of zstd and of gzip. The CPU compresses any other, which counts in
    /// [`Written::host_pages`](super::Written::host_pages).
    pub fn compression(mut self, compression: Compression) -> Self {
        self.settings.compression = compression;
        self
    }

    /// The codec of one column.
    pub fn column_compression(self, column: impl Into<String>, compression: Compression) -> Self {
        self.with(column, Override::Compression(compression))
    }

    /// Writes a column as `PLAIN`, `DELTA_BINARY_PACKED` or `BYTE_STREAM_SPLIT`, without a dictionary.
    pub fn column_encoding(self, column: impl Into<String>, encoding: Encoding) -> Self {
        self.with(column, Override::Encoding(encoding))
    }

    /// Whether chunks get a dictionary where their values are few; they do by default. An ordered
    /// dictionary array always keeps its own.
    pub fn dictionary(mut self, is_tried: bool) -> Self {
        self.settings.tries_dictionary = is_tried;
        self
    }

    /// The same for one column.
    pub fn column_dictionary(self, column: impl Into<String>, is_tried: bool) -> Self {
        self.with(column, Override::Dictionary(is_tried))
    }

    /// The size of a dictionary past which a chunk has plain values. By default it is 1 MiB, and 16 MiB
    /// for the entries that a dictionary array has.
    pub fn dictionary_bytes(mut self, bytes: u64) -> Self {
        self.settings.dictionary_bytes = bytes.min(MAX_PAGE_BYTES);
        self.settings.category_bytes = self.settings.dictionary_bytes;
        self
    }

    /// The size that a page aims for before compression. It holds whole rows. The default is
    /// 256 KiB, and 1 MiB for floats in lists.
    pub fn page_bytes(mut self, bytes: u64) -> Self {
        self.settings.page_bytes = bytes.min(MAX_PAGE_BYTES);
        self.settings.vector_page_bytes = self.settings.page_bytes;
        self
    }

    /// The most rows of a page; 131,072 by default.
    pub fn page_rows(mut self, rows: u64) -> Self {
        self.settings.page_rows = rows.min(i32::MAX as u64);
        self
    }

    /// The rows of a row group. By default it ends at 1,048,576 rows, or at 512 MiB of Arrow data.
    pub fn row_group_rows(mut self, rows: u64) -> Self {
        (self.limits.rows, self.limits.bytes) = (rows.min(MAX_GROUP_ROWS), u64::MAX);
        self
    }

    /// The most rows of each file of a folder.
    pub fn file_rows(mut self, rows: u64) -> Self {
        self.limits.file_rows = rows;
        self
    }

    /// Ends each file of a folder with the row group that brings it to this size.
    pub fn file_bytes(mut self, bytes: u64) -> Self {
        self.file_bytes = bytes;
        self
    }

    /// Gives a folder a subfolder `key=value` for each value of these columns, in place of storing them.
    pub fn partition_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.partition_keys = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Whether chunks and pages have bounds and null counts; they do by default.
    pub fn statistics(mut self, has_statistics: bool) -> Self {
        self.settings.has_statistics = has_statistics;
        self
    }

    /// The same for one column.
    pub fn column_statistics(self, column: impl Into<String>, has_statistics: bool) -> Self {
        self.with(column, Override::Statistics(has_statistics))
    }

    /// Gives each chunk of a column a bloom filter, which lets about this share of absent values pass.
    pub fn bloom_filter(self, column: impl Into<String>, error_rate: f64) -> Self {
        self.with(column, Override::BloomFilter(error_rate))
    }

    /// Whether files have column and offset indexes; they do by default.
    pub fn page_index(mut self, has_page_index: bool) -> Self {
        self.has_page_index = has_page_index;
        self
    }

    /// Whether pages have a CRC; they do by default.
    pub fn page_checksums(mut self, has_crcs: bool) -> Self {
        self.has_crcs = has_crcs;
        self
    }

    /// As [`ReadBuilder::storage_options`](crate::ReadBuilder::storage_options).
    #[cfg(feature = "cloud")]
    pub fn storage_options(
        mut self,
        options: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.stores
            .options
            .0
            .extend(options.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// Lets another thread stop the write, which then leaves the output as it was.
    pub fn cancellation(mut self, cancellation: &Cancellation) -> Self {
        self.cancellation = cancellation.clone();
        self
    }

    /// Makes the output a copy of a file, with its Parquet schema. It needs a card or the emulator.
    #[doc(hidden)]
    pub fn like(mut self, template: Template) -> Self {
        self.limits.first_groups =
            template.group_rows.iter().copied().filter(|&rows| rows > 0).collect();
        self.template = Some(template);
        self
    }

    fn with(mut self, column: impl Into<String>, change: Override) -> Self {
        self.overrides.push((column.into(), change));
        self
    }

    /// Checks the options. For a single local file, it also creates the hidden one that is written to.
    pub fn build(self) -> Result<Writer> {
        let Self { engine, output, schema, settings, limits, file_bytes, .. } = self;
        if [settings.page_bytes, settings.page_rows, limits.rows, limits.file_rows, file_bytes]
            .contains(&0)
        {
            return Err(Error::InvalidArgument(
                "a page, a row group and a file need a size above zero".into(),
            ));
        }
        let needs_folder =
            !self.partition_keys.is_empty() || limits.file_rows.min(file_bytes) < u64::MAX;
        if needs_folder && !output.is_folder {
            return Err(Error::InvalidArgument(
                "partitions and limits on files need an `Output::folder`".into(),
            ));
        }
        if self.template.is_some() && engine.scratch_limits().is_none() {
            return Err(Error::InvalidArgument(
                "the cpu device chooses its own Parquet schema".into(),
            ));
        }
        let partitioner = Partitioner::new(&schema, &self.partition_keys)?;
        let stored = &*partitioner.stored_schema;
        let in_parts = output.is_folder.then(|| without_range_index(stored)).flatten();
        let mut overrides = self.overrides;
        overrides.retain(|(column, _)| !self.partition_keys.contains(column));
        let plan = Arc::new(Plan::new(
            in_parts.as_ref().unwrap_or(stored),
            settings,
            &overrides,
            self.template.as_ref(),
            [self.has_page_index, self.has_crcs],
        )?);
        // The writer stops its own work with this, and not that of the caller's other writes.
        let cancellation = self.cancellation.child();
        let files = Files::new(
            plan.clone(),
            output,
            self.stores,
            file_bytes,
            engine.scratch_limits().map_or(CPU_BACKLOG_BYTES, |(budget, _)| budget / 2),
            cancellation.clone(),
        )?;
        if let Some(device) = engine.kernel_device() {
            device.prepare(&likely_kernels(&plan.leaves));
        }
        let schedule = Schedule::new(engine.clone(), plan, files, cancellation.clone());
        Ok(Writer::new((engine, schema), partitioner, limits, schedule, cancellation))
    }
}
