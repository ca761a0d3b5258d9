//! The pages of a column chunk, as the `parquet` crate asks for them.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use parquet::column::page::{Page as CratePage, PageMetadata, PageReader};
use parquet::errors::ParquetError;

use super::regular::{Regular, data_page, dictionary_page};
use crate::abi::fault::Fault;
use crate::codec::Checksums;
use crate::error::{Error, Result, catch_panic};
use crate::format::encoding;
use crate::format::limits::MAX_UNPACKED_DELTAS;
use crate::scan::{Chunk, Page, open_on_host};

/// Keeps an error of ours while the crate passes on only its text.
#[derive(Debug, Clone, Default)]
pub struct Failure(Arc<Mutex<Option<Error>>>);

impl Failure {
    /// Runs the crate on pages that share this. Its own errors and panics name `chunk`.
    pub fn guard<T, E: ToString>(
        &self,
        chunk: &Chunk,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T> {
        let result = catch_panic(work).and_then(|result| result.map_err(|error| error.to_string()));
        result.map_err(|reason| match self.0.lock().take() {
            Some(error) => error,
            // The crate has no type for offsets that overflow.
            None if reason.contains("index overflow") => {
                Error::TooLarge { column: chunk.location(None).column }
            }
            None => Error::Unreadable { location: chunk.location(None), reason },
        })
    }
}

pub struct Pages {
    chunk: Arc<Chunk>,
    checksums: Checksums,
    failure: Failure,
    /// The rows in front of `places`. They come first, as one page that can only be skipped.
    rows_before: u64,
    dictionary: Option<Page>,
    /// Those in the chunk's list of the data pages still to come, and the first if it is open.
    places: Range<usize>,
    opened: Option<Regular>,
    /// The rows that have started so far, in a chunk whose headers do not tell.
    rows_seen: u64,
}

impl Pages {
    /// The pages of these rows, which are all of them unless the chunk's `row_starts` are known.
    pub fn new(
        chunk: &Arc<Chunk>,
        rows: &Range<u64>,
        checksums: Checksums,
        failure: &Failure,
    ) -> Result<Self> {
        let places = chunk.pages_with(rows);
        let mut pages = Self {
            chunk: chunk.clone(),
            checksums,
            failure: failure.clone(),
            rows_before: chunk.row_starts.get().map_or(0, |starts| starts[places.start]),
            dictionary: chunk.dictionary,
            places,
            opened: None,
            rows_seen: 0,
        };
        if chunk.is_repeated() && !pages.places.is_empty() {
            let first = open(chunk, pages.places.start, checksums)?;
            // The crate takes the end of an earlier row for a row.
            pages.rows_before = (pages.rows_before.checked_sub(first.continues_row.into()))
                .ok_or_else(|| {
                    chunk.damaged(Some(chunk.pages[pages.places.start].number), Fault::BadLevels)
                })?;
            pages.opened = Some(first);
        }
        Ok(pages)
    }

    /// Finds out from the levels where the rows of a chunk's pages start, unless that is known.
    pub fn survey(chunk: &Chunk, checksums: Checksums) -> Result<()> {
        if chunk.row_starts.get().is_some() {
            return Ok(());
        }
        let mut starts = vec![0];
        for place in 0..chunk.pages.len() {
            starts.push(starts[place] + open(chunk, place, checksums)?.rows);
        }
        if starts.last() != Some(&chunk.rows()) {
            return Err(chunk.damaged(None, Fault::RowCountMismatch));
        }
        chunk.row_starts.get_or_init(|| starts);
        Ok(())
    }

    fn next_page(&mut self) -> Result<Option<CratePage>> {
        let chunk = &*self.chunk;
        if self.rows_before > 0 {
            return Err(Error::Internal("rows were read that should have been skipped".into()));
        }
        if let Some(page) = self.dictionary.take() {
            let opened = open_on_host(chunk, &page, self.checksums)?;
            let regular = dictionary_page(chunk.metadata().column_descr(), &page, opened);
            return regular.map(Some).map_err(|fault| chunk.damaged(Some(page.number), fault));
        }
        let Some(place) = self.places.next() else { return Ok(None) };
        let Regular { page, rows, .. } =
            self.opened.take().map_or_else(|| open(chunk, place, self.checksums), Ok)?;
        self.rows_seen += rows;
        let is_expected = match chunk.row_starts.get() {
            Some(starts) => rows == starts[place + 1] - starts[place],
            None => self.rows_seen <= chunk.rows(),
        };
        if !is_expected {
            return Err(chunk.damaged(Some(chunk.pages[place].number), Fault::RowCountMismatch));
        }
        Ok(Some(page))
    }
}

fn open(chunk: &Chunk, place: usize, checksums: Checksums) -> Result<Regular> {
    let (page, source) = (&chunk.pages[place], &chunk.file.file.source);
    source.cancellation.check()?;
    let has_lengths = [encoding::DELTA_LENGTH_BYTE_ARRAY, encoding::DELTA_BYTE_ARRAY]
        .contains(&page.header.encoding);
    if has_lengths && u64::from(page.header.values) > MAX_UNPACKED_DELTAS {
        return Err(source.over_limit(format!(
            "a page has more than {MAX_UNPACKED_DELTAS} delta-encoded strings"
        )));
    }
    data_page(chunk, page, open_on_host(chunk, page, checksums)?)
        .map_err(|fault| chunk.damaged(Some(page.number), fault))
}

impl Iterator for Pages {
    type Item = Result<CratePage, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<CratePage>, ParquetError> {
        self.next_page()
            .map_err(|error| ParquetError::General(self.failure.0.lock().insert(error).to_string()))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        let (num_rows, num_levels) = match self.places.clone().next() {
            _ if self.rows_before > 0 => (Some(self.rows_before as usize), None),
            _ if self.dictionary.is_some() => (None, None),
            Some(place) => (None, Some(self.chunk.pages[place].header.values as usize)),
            None => return Ok(None),
        };
        Ok(Some(PageMetadata { num_rows, num_levels, is_dict: num_rows.or(num_levels).is_none() }))
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.rows_before) == 0 && self.dictionary.take().is_none() {
            self.opened = None;
            self.places.next();
        }
        Ok(())
    }
}
