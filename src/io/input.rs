//! What the caller names, and which rows of it.

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::Datum;
use bytes::Bytes;
use parquet::arrow::arrow_reader::RowSelection;
use roaring::RoaringTreemap;

use crate::error::{Error, Result};
use crate::io::{Backing, ByteSource, Url, is_cold};
use crate::rows::{RowSet, bitmap_of};
use crate::schema::Value;

/// A Hive partition's key and value.
pub type Partition = (String, Option<String>);

/// Which folders named `key=value` give their files a partition column.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitioning {
    /// Those below a folder that is read, and those that a pattern matches.
    #[default]
    Discovered,
    /// All in a file's path, also for files that are named one by one.
    Hive,
    /// None.
    None,
}

/// A row group, or an IPC record batch.
#[derive(Debug, Clone, Copy)]
pub struct GroupExtent {
    /// Among all of its file.
    pub index: usize,
    pub rows: u64,
    /// The rows of the file before it.
    pub first_row: u64,
}

/// A file, folder, glob pattern or URL to read. Any kind of path converts into one.
///
/// A folder stands for all files below it, in the order of their names, except those that start
/// with `.` or `_`. Its subfolders named `key=value` add partition columns, as do those that a
/// pattern matches. A path is only a pattern if nothing has that very name. The same holds in an
/// object store.
#[derive(Debug, Clone)]
pub struct Input {
    /// Without the secrets of a URL.
    pub(crate) path: PathBuf,
    pub(crate) has_secret: bool,
    pub(crate) backing: Backing,
    /// Whether a store or a file system has found it by its path, and could do so again.
    pub(crate) is_listed: bool,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) row_groups: Option<Vec<usize>>,
    pub(crate) byte_range: Option<Range<u64>>,
    /// Among the rows of the chosen row groups.
    pub(crate) rows: Option<Arc<RowSet>>,
    /// For a split: the size and the fingerprint that the file had when the scan was cut.
    pub(crate) known_as: Option<(u64, Option<String>)>,
    /// For a split: what the whole read called the file, where that is not its path.
    pub(crate) listed_as: Option<String>,
    /// The size that the caller knows it to have.
    pub(crate) size: Option<u64>,
    pub(crate) constants: Vec<(String, Value)>,
    /// For some columns, a value at or below all of theirs, and one at or above.
    pub(crate) bounds: Vec<(String, [Value; 2])>,
    /// By their numbers in the file. There is at least one.
    pub(crate) deleted: Option<Arc<RoaringTreemap>>,
}

impl Input {
    /// Whether all of its rows are read.
    pub(crate) fn is_whole(&self) -> bool {
        let has_all_groups = self.row_groups.is_none() && self.byte_range.is_none();
        has_all_groups && self.rows.is_none() && self.deleted.is_none()
    }

    fn new(path: &Path, backing: Backing) -> Self {
        let url = Url::parse(path);
        Self {
            path: url.as_ref().map_or_else(|| path.to_owned(), |url| url.to_string().into()),
            has_secret: url.as_ref().is_some_and(Url::has_secret),
            backing: match (backing, url) {
                (Backing::FileSystem, Some(url)) => Backing::Url(url),
                (backing, _) => backing,
            },
            is_listed: false,
            partitions: Vec::new(),
            row_groups: None,
            byte_range: None,
            rows: None,
            known_as: None,
            listed_as: None,
            size: None,
            constants: Vec::new(),
            bounds: Vec::new(),
            deleted: None,
        }
    }

    /// All of a Parquet file, or of an Arrow IPC file or stream. Its contents say which it is.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), Backing::FileSystem)
    }

    /// A file in host memory. Errors call it `name`.
    pub fn bytes(name: impl AsRef<Path>, bytes: impl Into<Bytes>) -> Self {
        Self::new(name.as_ref(), Backing::Memory(bytes.into()))
    }

    /// A file that the caller's own I/O reads. Errors call it `name`.
    pub fn source(name: impl AsRef<Path>, source: Arc<dyn ByteSource>) -> Self {
        Self::new(name.as_ref(), Backing::Remote(source))
    }

    /// One object of a store. If it is no longer as `meta` describes, the read fails. A `meta`
    /// with no tag and a time of 1970 describes only its size.
    #[cfg(feature = "object_store")]
    pub fn object(
        store: Arc<dyn object_store::ObjectStore>,
        meta: object_store::ObjectMeta,
    ) -> Self {
        // Another store may have an object of the same name.
        let (name, scope) = (meta.location.to_string(), format!("{store} {} ", meta.last_modified));
        Self::source(name, Arc::new(crate::io::objects::Object::new(store, meta, &scope)))
    }

    /// What errors call it: its path, or its URL without any password or signature.
    pub fn name(&self) -> &Path {
        &self.path
    }

    /// Reads only these row groups, or IPC record batches, of each file, in this order.
    #[must_use]
    pub fn row_groups(mut self, row_groups: impl IntoIterator<Item = usize>) -> Self {
        self.row_groups = Some(row_groups.into_iter().collect());
        self
    }

    /// Reads only the row groups that start in these bytes of each file. Ranges that cover a file
    /// once therefore cover its rows once.
    #[must_use]
    pub fn byte_range(mut self, range: Range<u64>) -> Self {
        self.byte_range = Some(range);
        self
    }

    /// Reads only these rows of each file, counted across its chosen row groups. Rows after the
    /// selection's end are left out.
    #[must_use]
    pub fn row_selection(mut self, selection: &RowSelection) -> Self {
        let mut end = 0u64;
        let ranges = selection.iter().filter_map(|selector| {
            let start = end;
            end = end.saturating_add(selector.row_count as u64);
            (!selector.skip).then_some(start..end)
        });
        self.rows = Some(Arc::new(ranges.collect()));
        self
    }

    /// Says that the path or URL is one file of this many bytes, so that a store is not asked for
    /// its size, and nothing in the name is a wildcard. The read fails if it has another size.
    #[must_use]
    pub fn size(mut self, bytes: u64) -> Self {
        self.size = Some(bytes);
        self
    }

    /// Gives a column one value in all rows of each file, whatever the file stores under that name.
    ///
    /// The value is an Arrow scalar, or an array of one row. It is cast to the column's type, and
    /// text is parsed. Filters prune by it, with a read schema before the file is opened.
    #[must_use]
    pub fn constant(mut self, column: impl Into<String>, value: impl Datum) -> Self {
        let column = column.into();
        self.constants.retain(|(earlier, _)| *earlier != column);
        self.constants.push((column, Value::new(value)));
        self
    }

    /// Promises that a column has no value outside these bounds in each file, as a table's log may
    /// know. With a read schema, a file that they rule out for the filter is not opened.
    ///
    /// Nulls and NaNs are outside any bounds, and a string may also go on after the greatest.
    #[must_use]
    pub fn bounds(
        mut self,
        column: impl Into<String>,
        least: impl Datum,
        greatest: impl Datum,
    ) -> Self {
        self.bounds.push((column.into(), [Value::new(least), Value::new(greatest)]));
        self
    }

    /// Leaves out these rows of each file too, by their numbers in the whole file, in any order.
    #[must_use]
    pub fn deleted_rows(self, positions: impl IntoIterator<Item = u64>) -> Self {
        self.deletion_vector(bitmap_of(positions))
    }

    /// The same, as the Roaring bitmap in which Delta Lake and Iceberg keep them.
    #[must_use]
    pub fn deletion_vector(mut self, mut rows: RoaringTreemap) -> Self {
        if let Some(earlier) = &self.deleted {
            rows |= &**earlier;
        }
        self.deleted = (!rows.is_empty()).then(|| Arc::new(rows));
        self
    }

    /// Its value in a column of file names.
    pub(crate) fn listed_name(&self) -> Cow<'_, str> {
        self.listed_as.as_deref().map_or_else(|| self.path.to_string_lossy(), Cow::from)
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.backing, Backing::Url(_) | Backing::Remote(_))
    }

    /// Whether it is a file whose footer has to come from the disk.
    pub(crate) fn is_cold(&self) -> bool {
        matches!(self.backing, Backing::FileSystem) && is_cold(&self.path)
    }

    /// The row groups to read. `groups` has the rows of each of the file's, and where it starts.
    pub(crate) fn choose(
        &self,
        groups: impl Iterator<Item = (u64, u64)>,
    ) -> Result<Vec<GroupExtent>> {
        let (mut all, mut first_row) = (Vec::new(), 0u64);
        for (index, (rows, offset)) in groups.enumerate() {
            all.push((GroupExtent { index, rows, first_row }, offset));
            first_row = first_row.saturating_add(rows);
        }
        let refuse = |reason| Error::InvalidArgument(format!("{}: {reason}", self.path.display()));
        if let Some(last) =
            self.deleted.as_deref().and_then(RoaringTreemap::max).filter(|&last| last >= first_row)
        {
            return Err(refuse(format!("row {last} is deleted, but there are only {first_row}")));
        }
        let find = |&index: &usize| {
            all.get(index).copied().ok_or_else(|| {
                refuse(format!("there is no row group {index}; it has {}", all.len()))
            })
        };
        let mut chosen = self
            .row_groups
            .as_ref()
            .map_or(Ok(all.clone()), |indices| indices.iter().map(find).collect())?;
        chosen.retain(|(_, offset)| {
            self.byte_range.as_ref().is_none_or(|range| range.contains(offset))
        });
        let rows = chosen.iter().map(|(group, _)| group.rows).fold(0, u64::saturating_add);
        match self.rows.as_ref().map(|selected| selected.hull().end) {
            Some(end) if end > rows => {
                Err(refuse(format!("row {} is selected, but there are only {rows}", end - 1)))
            }
            _ => Ok(chosen.into_iter().map(|(group, _)| group).collect()),
        }
    }
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::file(path)
    }
}
