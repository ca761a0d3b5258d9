//! Leaves out the rows that metadata shows cannot pass a filter.

use std::ops::Range;

use super::choices::Pruning;
use super::indexes::Indexes;
use super::rows::RowSet;
use super::scan::{Scan, Unit};
use super::statistics::{Contents, StoredColumn};
use super::unify::Origin;
use crate::error::Result;
use crate::filter::{Domain, KeySet, Predicate, Test, key_at};

/// What a test of one column looks at in one unit.
enum Evidence<'a> {
    Known(Contents),
    Chunk(StoredColumn<'a>, Indexes<'a>),
}

impl Scan {
    /// `units` are of one file. The footer comes first, so that indexes are only read where it has
    /// left something.
    pub(super) fn prune(
        &self,
        predicate: &Predicate,
        pruning: Pruning,
        units: &[Unit],
    ) -> Result<Vec<Unit>> {
        let by_footer = Pruning { page_index: false, bloom_filters: false, ..pruning };
        let (mut units, mut ranges) = (self.narrow(predicate, units, by_footer)?, Vec::new());
        for unit in &units {
            let mut gather = |test: &Test| {
                if let Test::Values { column, keys, .. } = test
                    && let Evidence::Chunk(_, indexes) = self.evidence(unit, *column)
                {
                    ranges.extend(index_ranges(&indexes, keys, pruning));
                }
                Ok(())
            };
            predicate.fold(&mut gather, &|_, _| ())?;
        }
        if !ranges.is_empty() {
            let _hold = self.files[units[0].file_number].source().hold(ranges)?;
            units = self.narrow(predicate, &units, pruning)?;
        }
        Ok(units)
    }

    fn narrow(&self, predicate: &Predicate, units: &[Unit], pruning: Pruning) -> Result<Vec<Unit>> {
        let mut kept = Vec::new();
        for unit in units {
            let all = RowSet::all(unit.group.rows);
            let join = |parts: Vec<RowSet>, needs_all| match needs_all {
                true => parts.iter().fold(all.clone(), |rows, part| rows.intersection(part)),
                false => parts.iter().fold(RowSet::default(), |rows, part| rows.union(part)),
            };
            let possible =
                predicate.fold(&mut |test| self.possible_rows(unit, test, pruning), &join)?;
            let rows = unit.rows.intersection(&possible);
            kept.extend((!rows.is_empty()).then_some(Unit { rows, ..*unit }));
        }
        Ok(kept)
    }

    fn evidence(&self, unit: &Unit, column: usize) -> Evidence<'_> {
        let column = &self.columns[column];
        let key = |value: i64| match column.texts.get(value as usize) {
            Some(text) => text.clone().into_bytes(),
            None => Domain::Signed(size_of::<i64>()).key(&value.to_le_bytes()),
        };
        let contents =
            match (column.origins[unit.file_number], self.files[unit.file_number].as_parquet()) {
                (Origin::Missing, _) => Contents::only(None),
                (Origin::Partition(value), _) => Contents::only(value.map(key)),
                (Origin::Constant(place), _) => column
                    .constants
                    .as_ref()
                    .and_then(|constants| key_at(constants, place))
                    .map_or_else(Contents::anything, |key| Contents::only(Some(key))),
                (Origin::Stored(place), Some(file)) => {
                    let column = &file.columns[place];
                    let leaf = column.leaves[0].index;
                    match StoredColumn::new(&file.file, unit.group.index, column) {
                        Some(stored) => {
                            return Evidence::Chunk(
                                stored,
                                Indexes::of(&file.file, unit.group.index, leaf),
                            );
                        }
                        None => Contents::anything(),
                    }
                }
                (Origin::Stored(_) | Origin::RowIndex, _) => Contents::anything(),
            };
        Evidence::Known(contents)
    }

    fn possible_rows(&self, unit: &Unit, test: &Test, pruning: Pruning) -> Result<RowSet> {
        let rows = unit.group.rows;
        let all_if = |may_pass: bool| Ok(RowSet::all(if may_pass { rows } else { 0 }));
        let Test::Values { column, keys, passes_null } = test else { return all_if(true) };
        let may_pass = |contents: &Contents| {
            keys.overlaps(&contents.keys) || (*passes_null && contents.has_nulls)
        };
        let (stored, indexes) = match self.evidence(unit, *column) {
            Evidence::Known(contents) => return all_if(may_pass(&contents)),
            Evidence::Chunk(stored, indexes) => (stored, indexes),
        };
        let mut chunk = indexes
            .chunk
            .statistics()
            .filter(|_| pruning.statistics)
            .map_or_else(Contents::anything, |statistics| stored.chunk(statistics, rows));
        if !may_pass(&chunk) {
            return all_if(false);
        }
        if let Some(listed) = keys.keys().filter(|_| pruning.bloom_filters)
            && let Some(bloom) = indexes.bloom_filter()
        {
            let present =
                listed.filter(|key| chunk.keys.contains(key) && stored.may_hold(&bloom, key));
            chunk.keys = KeySet::of_keys(present.cloned().collect());
            if !may_pass(&chunk) {
                return all_if(false);
            }
        }
        if !pruning.page_index {
            return all_if(true);
        }
        let Some(index) = indexes.column_index()? else { return all_if(true) };
        let Some(map) =
            indexes.page_map()?.filter(|map| map.row_starts.len() as u64 == index.num_pages() + 1)
        else {
            return all_if(true);
        };
        let pages = map.row_starts.windows(2).map(|ends| ends[0]..ends[1]).enumerate();
        Ok(pages
            .filter(|(page, rows)| may_pass(&stored.page(&index, *page, rows.end - rows.start)))
            .map(|(_, rows)| rows)
            .collect())
    }
}

fn index_ranges(
    indexes: &Indexes,
    keys: &KeySet,
    pruning: Pruning,
) -> impl Iterator<Item = Range<u64>> + use<> {
    let bloom = keys.keys().filter(|_| pruning.bloom_filters).and_then(|_| indexes.bloom_range());
    let pages = indexes
        .column_index_range()
        .zip(indexes.offset_index_range())
        .filter(|_| pruning.page_index);
    pages.into_iter().flat_map(<[_; 2]>::from).chain(bloom)
}
