//! `pagelift rewrite`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{HumanBytes, HumanCount};
use pagelift::Input;
use pagelift::internal::StoredScan;

use crate::layout::{CodecChoice, GroupSize, Layout, parse_page_size};
use crate::options::{cpu_engine, progress};
use crate::output::{refuse_existing, write_whole};
use crate::write::{Part, row_bytes, transcode};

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
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (Arguments { input, output, force, .. }, engine) = (arguments, cpu_engine()?);
    let scan = StoredScan::open(&engine.read([input]))?;
    if !input.is_dir() {
        return rewrite(&scan, output, arguments);
    }
    let with_output = |path: &Path| {
        let own = output.join(path.strip_prefix(input)?);
        refuse_existing(&own, *force).with_context(|| format!("cannot write {}", own.display()))?;
        Ok((Input::file(path), own))
    };
    for (file, own) in
        scan.files().map(|file| with_output(file.path)).collect::<Result<Vec<_>>>()?
    {
        let folder = own.with_file_name("");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        rewrite(&StoredScan::open(&engine.read([file]))?, &own, arguments)?;
    }
    Ok(())
}

fn rewrite(scan: &StoredScan, output: &Path, arguments: &Arguments) -> Result<()> {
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
    let written = write_whole(output, *force, |to| {
        transcode(file, parts, rows, layout, to.as_file(), &progress(rows, "rows")?)?;
        Ok(to.as_file().metadata()?.len())
    })?;
    let (before, after) = (HumanBytes(file.bytes), HumanBytes(written));
    Ok(writeln!(
        io::stdout(),
        "{}: {} rows in {after}, from {before}",
        output.display(),
        HumanCount(rows)
    )?)
}
