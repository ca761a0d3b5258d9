//! Finds the categories of column chunks, so that a rewrite can keep them and their order.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use pagelift::bytes::Bytes;
use pagelift::internal::{Categories, StoredChunk, merge_orders, split_entries};
use pagelift::parquet::basic::Type as Physical;

/// Those of the chunks that become one. `None` unless each has a dictionary of categories that
/// holds all its values.
pub fn categories_of(chunks: &[&StoredChunk]) -> Result<Option<Categories>> {
    let column = chunks[0].metadata().column_descr_ptr();
    if column.physical_type() == Physical::BOOLEAN
        || !chunks.iter().all(|chunk| chunk.has_categories && chunk.has_only_indices())
    {
        return Ok(None);
    }
    let (mut numbers, mut entries, mut lists) = (HashMap::new(), Vec::new(), Vec::new());
    for chunk in chunks {
        let mut pages = chunk.page_reader()?;
        let dictionary = chunk.guard(|| pages.get_next_page())?;
        let own = dictionary.and_then(|page| split_entries(&column, &page));
        let number = |entry: Bytes| {
            *numbers.entry(entry.clone()).or_insert_with(|| {
                entries.push(entry);
                entries.len() as u64 - 1
            })
        };
        let own =
            own.with_context(|| format!("the dictionary of column {} is damaged", column.path()))?;
        lists.push(own.into_iter().map(number).collect());
    }
    match merge_orders(&lists, entries.len()) {
        Some(order) => {
            entries = order.into_iter().map(|number| entries[number as usize].clone()).collect()
        }
        None => ensure!(
            chunks.len() == 1 || !chunks[0].is_ordered,
            "row groups have the categories of column {} in different orders, so they cannot be joined; leave --row-group out",
            column.path()
        ),
    }
    Ok(Some(Categories::new(column, entries)))
}
