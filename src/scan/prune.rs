//! Leaves out the rows that metadata shows cannot pass a filter.

use std::ops::Range;

use super::choices::Pruning;
use super::dataset::{GroupRows, Origin, Scan};
use super::dictionary_page::DictionaryPage;
use super::indexes::Indexes;
use super::statistics::{Contents, StoredColumn};
use crate::error::Result;
use crate::filter::{KeySet, Predicate, Test};
use crate::rows::RowSet;
use crate::schema::{Binding, Child};

/// What a test of one column looks at in one row group.
enum Evidence<'a> {
    Known(Contents),
    Chunk(StoredColumn<'a>, Indexes<'a>, Option<DictionaryPage<'a>>),
}

impl Evidence<'_> {
    /// The dictionary page, unless the chunk's least or greatest value passes anyway.
    fn dictionary(&self, keys: &KeySet, pruning: Pruning) -> Option<&DictionaryPage<'_>> {
        let Self::Chunk(stored, indexes, dictionary) = self else { return None };
        let bounds =
            indexes.chunk.statistics().map(|own| [own.min_bytes_opt(), own.max_bytes_opt()]);
        let is_settled =
            bounds.into_iter().flatten().flatten().any(|bound| stored.may_be_in(bound, keys));
        dictionary.as_ref().filter(|_| pruning.dictionaries && !is_settled)
    }
}

impl Scan {
    /// `groups` are of one file. The footer comes first, so that indexes are only read where it has
    /// left something.
    pub(super) fn prune(
        &self,
        predicate: &Predicate,
        pruning: Pruning,
        groups: &[GroupRows],
    ) -> Result<Vec<GroupRows>> {
        let by_footer =
            Pruning { page_index: false, bloom_filters: false, dictionaries: false, ..pruning };
        let (mut groups, mut ranges) = (self.narrow(predicate, groups, by_footer)?, Vec::new());
        for wanted in &groups {
            let mut gather = |test: &Test| {
                if let Test::Values { column, keys, .. } = test
                    && let evidence @ Evidence::Chunk(_, indexes, _) =
                        &self.evidence(wanted, *column)
                {
                    ranges.extend(index_ranges(indexes, keys, pruning));
                    ranges.extend(
                        evidence.dictionary(keys, pruning).map(|page| page.file_range.clone()),
                    );
                }
                Ok(())
            };
            predicate.fold(&mut gather, &|_, _| ())?;
        }
        if !ranges.is_empty() {
            let _hold = self.files[groups[0].file_number].file.source().hold(ranges)?;
            groups = self.narrow(predicate, &groups, pruning)?;
        }
        Ok(groups)
    }

    fn narrow(
        &self,
        predicate: &Predicate,
        groups: &[GroupRows],
        pruning: Pruning,
    ) -> Result<Vec<GroupRows>> {
        let mut kept = Vec::new();
        for wanted in groups {
            let all = RowSet::all(wanted.group.rows);
            let join = |parts: Vec<RowSet>, needs_all| {
                if needs_all {
                    parts.iter().fold(all.clone(), |rows, part| rows.intersection(part))
                } else {
                    parts.iter().fold(RowSet::default(), |rows, part| rows.union(part))
                }
            };
            let possible =
                predicate.fold(&mut |test| self.possible_rows(wanted, test, pruning), &join)?;
            let rows = wanted.rows.intersection(&possible);
            kept.extend((!rows.is_empty()).then_some(GroupRows { rows, ..*wanted }));
        }
        Ok(kept)
    }

    fn evidence(&self, wanted: &GroupRows, column: usize) -> Evidence<'_> {
        let (depth, tested) = (self.columns[column].depth, &self.columns[column].tested().field);
        let (place, mut binding) = match self.origin(column, wanted.file_number) {
            Origin::Stored(place, binding) => (place, binding),
            Origin::Constant(value) if depth == 0 || value.is_none() => {
                return Evidence::Known(Contents::of_value(value));
            }
            _ => return Evidence::Known(Contents::anything()),
        };
        for _ in 0..depth {
            match binding {
                Binding::Nested(children) => match &children[0] {
                    Child::Decoded(_, inner) => binding = inner,
                    Child::Missing(default) => {
                        return Evidence::Known(Contents {
                            has_nulls: true,
                            ..Contents::of_value(default.as_ref())
                        });
                    }
                },
                Binding::Same | Binding::Leaf => break,
            }
        }
        let of_chunk = self.files[wanted.file_number].file.as_parquet().and_then(|file| {
            let (column, group) = (&file.columns[place], wanted.group.index);
            let (stored, leaf) = (
                StoredColumn::new(&file.file, group, column, tested.data_type())?,
                column.leaves[0].index,
            );
            Some(Evidence::Chunk(
                stored,
                Indexes::of(&file.file, group, leaf),
                DictionaryPage::of(file, group, leaf),
            ))
        });
        of_chunk.unwrap_or_else(|| Evidence::Known(Contents::anything()))
    }

    fn possible_rows(&self, wanted: &GroupRows, test: &Test, pruning: Pruning) -> Result<RowSet> {
        let rows = wanted.group.rows;
        let all_if = |may_pass: bool| Ok(RowSet::all(if may_pass { rows } else { 0 }));
        let Some(column) = test.column() else { return all_if(true) };
        let (may_pass, evidence) =
            (|contents: &Contents| contents.may_pass(test), self.evidence(wanted, column));
        let (stored, indexes, keys, passes_null) = match (&evidence, test) {
            (Evidence::Known(contents), _) => return all_if(may_pass(contents)),
            (Evidence::Chunk(stored, indexes, _), Test::Values { keys, passes_null, .. }) => {
                (stored, indexes, keys, passes_null)
            }
            _ => return all_if(true),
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
        if let Some(dictionary) = evidence.dictionary(keys, pruning)
            && !(*passes_null && chunk.has_nulls)
            && !dictionary.any(|entry| stored.may_be_in(entry, keys))?
        {
            return all_if(false);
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
