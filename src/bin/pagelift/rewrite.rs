//! `pagelift rewrite`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{HumanBytes, HumanCount};
use pagelift::internal::StoredScan;
use pagelift::write::Writer;
use pagelift::{DeviceChoice, Engine, FooterCache, Input, ReadBuilder};

use crate::layout::{CodecChoice, GroupSize, Layout, parse_page_size};
use crate::options::{engine, progress};
use crate::output::{refuse_existing, write_whole};
use crate::write::{Original, Part, row_bytes};

/// A folder's footers are checked before any file is written, and used again for each.
const FOOTER_CACHE_BYTES: u64 = 256 << 20;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A Parquet file, or a local folder of them
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A file, or a folder for a folder. Each file appears whole or not at all
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Of data and dictionary pages, before compression
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_page_size)]
    page_size: u64,
    /// Rows, such as 1M, or a size before compression, such as 128MiB [default: as in IN]
    #[arg(long, value_name = "SIZE")]
    row_group: Option<GroupSize>,
    /// none, snappy, lz4, zstd, gzip or brotli; with a level, such as zstd:3 [default: as in IN]
    #[arg(long)]
    codec: Option<CodecChoice>,
    /// auto, cuda, cuda:N, cpu or emulator
    #[arg(long, default_value_t)]
    device: DeviceChoice,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (Arguments { input, output, force, .. }, engine) =
        (arguments, engine(arguments.device, None)?);
    let footers = FooterCache::new(FOOTER_CACHE_BYTES);
    let read = |input: Input| engine.read([input]).footers(&footers);
    if !input.is_dir() {
        refuse_summarised(output)?;
        return rewrite(&engine, read(input.into()), output, arguments);
    }
    let with_output = |path: &PathBuf| {
        let own = output.join(path.strip_prefix(input)?);
        refuse_existing(&own, *force).with_context(|| format!("cannot write {}", own.display()))?;
        refuse_summarised(&own)?;
        StoredScan::open(&read(Input::file(path)))?;
        Ok((Input::file(path), own))
    };
    let paths = StoredScan::paths(&read(input.into()))?;
    for (file, own) in paths.iter().map(with_output).collect::<Result<Vec<_>>>()? {
        let folder = own.with_file_name("");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        rewrite(&engine, read(file), &own, arguments)?;
    }
    Ok(())
}

/// A dataset's `_metadata` has the offsets of all its files' chunks, so replacing a file breaks it.
fn refuse_summarised(file: &Path) -> Result<()> {
    let Ok(file) = file.canonicalize() else { return Ok(()) };
    for folder in file.ancestors().skip(1) {
        let (summary, name) = (folder.join("_metadata"), file.strip_prefix(folder)?);
        let name = name.as_os_str().as_encoded_bytes();
        if fs::read(&summary).is_ok_and(|bytes| bytes.windows(name.len()).any(|own| own == name)) {
            bail!(
                "cannot replace {}: {} would still describe the old file; delete that, or write \
                 to another folder",
                file.display(),
                summary.display()
            );
        }
    }
    Ok(())
}

fn rewrite(engine: &Engine, read: ReadBuilder, output: &Path, arguments: &Arguments) -> Result<()> {
    let scan = StoredScan::open(&read)?;
    let Arguments { input, page_size, row_group, codec, force, .. } = arguments;
    let [file] = scan.files().collect::<Vec<_>>()[..] else {
        bail!(
            "{}: this is several files, and rewrite takes one, or a local folder",
            Input::file(input).name().display()
        );
    };
    let group_rows = row_group.map(|size| size.rows(row_bytes(file.metadata).iter().sum()));
    let layout = Layout { page_bytes: *page_size, group_rows, codec: *codec };
    let rows = scan.groups().map(|group| group.rows()).fold(0, u64::saturating_add);
    let parts = scan.groups().map(|group| Part { rows: group.rows(), group });
    let bar = progress(rows, "rows")?;
    let feed = |writer: &mut Writer| {
        for batch in read.clone().build()? {
            let batch = batch?;
            writer.write(&batch)?;
            bar.inc(batch.num_rows() as u64);
        }
        Ok(())
    };
    let original = Original {
        like: file,
        parts: Box::new(parts),
        rows,
        schema: scan.schema().clone(),
        feed: &feed,
    };
    let (writer, written) = write_whole(output, *force, |to| {
        let writer = original.copy(engine, layout, to.as_file(), &bar)?;
        Ok((writer, to.as_file().metadata()?.len()))
    })?;
    bar.finish_and_clear();
    let (before, after) = (HumanBytes(file.bytes), HumanBytes(written));
    Ok(writeln!(
        io::stdout(),
        "{}: {} rows in {after}, from {before}, by {writer}",
        output.display(),
        HumanCount(rows)
    )?)
}
