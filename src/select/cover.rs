//! Rows that are still wanted, and the pages that they are in.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use parquet::basic::Type as Physical;

use crate::error::Result;
use crate::rows::RowSet;
use crate::scan::{Chunk, FileRows, Segment};

/// Rows that are decoded, because some of them are wanted.
#[derive(Debug, Clone)]
pub struct Cover {
    /// There are none in an IPC file.
    pub segments: Vec<Segment>,
    pub files: Vec<FileRows>,
    /// A bit for each of their rows.
    pub mask: BooleanBuffer,
}

impl Cover {
    pub fn new(segments: Vec<Segment>, mask: BooleanBuffer) -> Self {
        Self { files: segments.iter().map(FileRows::from).collect(), segments, mask }
    }

    /// The same rows, in row groups that fetch only the wanted pages of these columns from remote
    /// files, wherever that can save anything.
    pub fn skipping_pages(&self, columns: &[usize]) -> Self {
        let (parts, mut segments): (Vec<_>, _) = (self.parts().collect(), Vec::new());
        for own in parts.chunk_by(|a, b| a.0.shares_group(b.0)) {
            let wanted = own.iter().flat_map(|(segment, mask)| {
                let first = segment.rows.start;
                mask.set_slices().map(move |(start, end)| first + start as u64..first + end as u64)
            });
            let group = own[0].0.group.skipping_pages(columns, wanted);
            segments.extend(
                own.iter().map(|(segment, _)| Segment {
                    group: group.clone(),
                    rows: segment.rows.clone(),
                }),
            );
        }
        Self { segments, files: self.files.clone(), mask: self.mask.clone() }
    }

    /// Each segment with its part of the mask.
    fn parts(&self) -> impl Iterator<Item = (&Segment, BooleanBuffer)> {
        self.segments.iter().scan(0, |first, segment| {
            *first += segment.len() as usize;
            Some((
                segment,
                self.mask.slice(*first - segment.len() as usize, segment.len() as usize),
            ))
        })
    }

    /// For each segment, its rows in pages of these columns that have a wanted row. The column with
    /// the fewest pages decides. With no columns, a segment is kept whole or not at all.
    pub fn wanted_pages(&self, columns: &[usize]) -> Result<Vec<RowSet>> {
        let pages = |(Segment { group, rows }, mask): (&Segment, BooleanBuffer)| {
            let chunks =
                columns.iter().map(|&column| group.chunks(column)).collect::<Result<Vec<_>>>()?;
            let starts = chunks
                .into_iter()
                .flatten()
                .map(|chunk| chunk.row_starts.get().map_or(&[][..], Vec::as_slice));
            let inside = starts
                .min_by_key(|starts| starts.len())
                .into_iter()
                .flatten()
                .filter(|start| rows.contains(start));
            let ends: Vec<_> =
                [rows.start].into_iter().chain(inside.copied()).chain([rows.end]).collect();
            let has_wanted = |page: &Range<u64>| {
                mask.slice((page.start - rows.start) as usize, (page.end - page.start) as usize)
                    .has_true()
            };
            Ok(ends.windows(2).map(|ends| ends[0]..ends[1]).filter(has_wanted).collect())
        };
        self.parts().map(pages).collect()
    }

    /// Only the rows of [`Self::wanted_pages`].
    pub fn narrow(&self, pages: &[RowSet]) -> Self {
        let (mut segments, mut narrowed) = (Vec::new(), BooleanBufferBuilder::new(self.mask.len()));
        for ((Segment { group, rows }, mask), kept) in self.parts().zip(pages) {
            for range in kept.ranges() {
                narrowed.append_buffer(&mask.slice(
                    (range.start - rows.start) as usize,
                    (range.end - range.start) as usize,
                ));
                segments.push(Segment { group: group.clone(), rows: range.clone() });
            }
        }
        Self::new(segments, narrowed.finish())
    }

    /// These rows again, with the mask of those that [`Self::narrow`] gave for `pages`.
    pub fn widen(&self, pages: &[RowSet], narrow_mask: &BooleanBuffer) -> Self {
        let (mut mask, mut done) = (BooleanBufferBuilder::new(self.mask.len()), 0);
        for (segment, kept) in self.segments.iter().zip(pages) {
            let first = mask.len();
            for &Range { start, end } in kept.ranges() {
                mask.resize(first + (start - segment.rows.start) as usize);
                mask.append_buffer(&narrow_mask.slice(done, (end - start) as usize));
                done += (end - start) as usize;
            }
            mask.resize(first + segment.len() as usize);
        }
        Self { mask: mask.finish(), ..self.clone() }
    }

    /// About what a column takes once it is decoded, and on the way there.
    pub fn decoded_bytes(&self, column: usize) -> Result<u64> {
        let mut bytes = 0.0;
        for segment @ Segment { group, .. } in &self.segments {
            let (chunks, row) = (group.chunks(column)?, group.row_bytes(std::iter::once(column)));
            let strings = chunks
                .iter()
                .filter(|chunk| chunk.metadata().column_type() == Physical::BYTE_ARRAY);
            let text: f64 = strings.map(|chunk| text_bytes(chunk) / group.rows as f64).sum();
            // Strings and nested columns are joined from parts.
            let is_nested = group.file.columns[column].field.data_type().is_nested();
            bytes += segment.len() as f64
                * (2.0 * text + row.output * if is_nested { 2.5 } else { 1.05 });
        }
        Ok(bytes as u64)
    }
}

/// A guess, which takes each entry of a dictionary to be as common as any other.
fn text_bytes(chunk: &Chunk) -> f64 {
    let entry_bytes = chunk
        .dictionary
        .map_or(0, |page| page.header.uncompressed_bytes / page.header.values.max(1));
    let metadata = chunk.metadata();
    (metadata.uncompressed_size() as f64).max(metadata.num_values() as f64 * f64::from(entry_bytes))
}
