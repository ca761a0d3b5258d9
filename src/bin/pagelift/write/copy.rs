//! Copies a file into another layout: with the kernels where they keep all that it has, and else with
//! the `parquet` crate.

use std::fs::File;
use std::io::Seek;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use pagelift::arrow::datatypes::SchemaRef;
use pagelift::internal::StoredFile;
use pagelift::parquet::basic::{Compression, Encoding};
use pagelift::parquet::file::properties::DEFAULT_BLOOM_FILTER_FPP;
use pagelift::write::{ColumnTemplate, Output, Template, Writer, Written};
use pagelift::{DeviceChoice, Engine, Error};

use super::kept::{Part, filled_groups, kept_codec, kept_column, kept_metadata, kept_sorting};
use super::transcode::transcode;
use crate::layout::Layout;

/// The name of the writer that needs no device.
pub const CRATE_WRITER: &str = "parquet-rs on cpu";

/// The name of pagelift's writer. It says so if the kernels have left the codec to the CPU.
pub fn device_writer(engine: &Engine, written: &Written) -> String {
    let help = if written.host_pages > 0 { ", compressed on cpu" } else { "" };
    format!("pagelift on {}{help}", engine.device())
}

pub struct Original<'a> {
    /// All parts have its Parquet schema.
    pub like: StoredFile<'a>,
    pub parts: Box<dyn Iterator<Item = Part> + 'a>,
    pub rows: u64,
    /// That of the batches which `feed` gives a writer: the parts' rows.
    pub schema: SchemaRef,
    pub feed: &'a dyn Fn(&mut Writer) -> pagelift::Result<()>,
}

impl Original<'_> {
    /// Fills an empty file, and returns the name of its writer. The bar counts rows.
    pub fn copy(
        mut self,
        engine: &Engine,
        layout: Layout,
        mut file: &File,
        bar: &ProgressBar,
    ) -> Result<String> {
        let first = self.parts.next();
        if engine.device() != DeviceChoice::Cpu {
            let error = match self.copy_on_device(engine, first.as_ref(), layout, file) {
                Ok(written) => return Ok(device_writer(engine, &written)),
                Err(error) => error,
            };
            // Only what is wrong with the file is worth another try, not a failing disk or card.
            if matches!(
                error.downcast_ref(),
                Some(Error::Io { .. } | Error::Device(_) | Error::Internal(_))
            ) {
                return Err(error);
            }
            bar.suspend(|| {
                eprintln!("{}: writing on the CPU, because {error:#}", self.like.path.display())
            });
            bar.reset();
            file.set_len(0).and_then(|()| file.rewind())?;
        }
        transcode(self.like, first.into_iter().chain(self.parts), self.rows, layout, file, bar)?;
        Ok(CRATE_WRITER.into())
    }

    fn copy_on_device(
        &self,
        engine: &Engine,
        first: Option<&Part>,
        layout: Layout,
        file: &File,
    ) -> Result<Written> {
        let chunks = first.map(|part| part.group.chunks()).transpose()?;
        let write = engine
            .write(Output::sink(file.try_clone()?), self.schema.clone())
            .like(template(self.like, layout)?)
            .page_bytes(layout.page_bytes)
            .dictionary_bytes(layout.page_bytes)
            .page_rows(u64::MAX)
            .row_group_rows(layout.group_rows.unwrap_or(u64::MAX))
            .page_checksums(chunks.iter().flatten().any(|chunk| chunk.has_crcs()));
        let mut writer = write.build()?;
        (self.feed)(&mut writer)?;
        Ok(writer.finish()?)
    }
}

fn template(like: StoredFile, layout: Layout) -> Result<Template> {
    ensure!(
        !like.has_lost_order,
        "its categories have lost their order, which a file of pagelift's would vouch for"
    );
    ensure!(
        !like.has_unmarked_categories,
        "no Arrow schema says which of its dictionaries are categories"
    );
    let (file, schema) = (like.metadata, like.metadata.file_metadata().schema_descr_ptr());
    let column = |leaf: usize| {
        let codecs =
            filled_groups(file).map(|group| kept_codec(layout, group.column(leaf).compression()));
        let (codecs, kept) = (codecs.collect::<Result<Vec<_>>>()?, kept_column(file, leaf));
        ensure!(
            codecs.iter().all(|codec| *codec == codecs[0]),
            "column {:?} has several codecs",
            schema.column(leaf).path().string()
        );
        Ok(ColumnTemplate {
            compression: codecs
                .first()
                .map_or(Compression::UNCOMPRESSED, |own| own.for_device().compression()),
            encoding: kept.encoding.unwrap_or(Encoding::PLAIN),
            has_dictionary: kept.has_dictionary,
            bloom_error_rate: kept.has_bloom_filter.then_some(DEFAULT_BLOOM_FILTER_FPP),
        })
    };
    let kept_groups = filled_groups(file).filter(|_| layout.group_rows.is_none());
    Ok(Template {
        columns: (0..schema.num_columns()).map(column).collect::<Result<_>>()?,
        key_value_metadata: kept_metadata(like)?,
        group_rows: kept_groups.map(|group| group.num_rows() as u64).collect(),
        sorting_columns: kept_sorting(file, layout),
        schema,
    })
}
