//! One Parquet column of a batch: its pages, and the outputs that they fill.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};

use super::chunk_rows::ChunkRows;
use super::dictionary::stored_dictionary;
use super::format::Format;
use super::mask::RowMask;
use super::nested::NestedOutput;
use super::output::Output;
use super::page::PagePlan;
use super::wave::WaveBuilder;
use crate::abi::decode::Conversion;
use crate::error::Result;
use crate::schema::value_type;

/// What a leaf array is made from. Its outputs are the next ones in the batch's list.
#[derive(Debug, Clone, Copy)]
pub enum Recipe {
    /// None: a top-level column of the null type needs none of its pages.
    Nulls,
    Values,
    /// The stored dictionary, then the stored indices.
    StoredDictionary,
    /// The values, from which a dictionary is then built.
    BuiltDictionary,
}

/// What the pieces of one leaf fill.
#[derive(Debug)]
pub enum Target {
    Flat(Output),
    Nested(NestedOutput),
}

#[derive(Debug)]
pub struct LeafPlanner {
    pub waves: WaveBuilder,
    pub targets: Vec<Target>,
    /// With one, all leaves are flat, and their parts have its rows.
    pub mask: Option<RowMask>,
}

impl LeafPlanner {
    pub fn new(wave_bytes: u64) -> Self {
        Self { waves: WaveBuilder::new(wave_bytes), targets: Vec::new(), mask: None }
    }

    /// Adds the outputs of a leaf of `column`. There is at least one part.
    pub fn add(
        &mut self,
        column: &str,
        leaf: &FieldRef,
        mut parts: Vec<ChunkRows>,
    ) -> Result<Recipe> {
        let values_type = value_type(leaf.data_type());
        if values_type.is_null() && parts[0].format.nesting.is_none() {
            return Ok(Recipe::Nulls);
        }
        let DataType::Dictionary(key_type, _) = leaf.data_type() else {
            return self.add_output(column, values_type, parts).map(|()| Recipe::Values);
        };
        let usable = |part: &ChunkRows| {
            stored_dictionary(&part.chunk, part.places(), key_type)
                .filter(|_| Arc::ptr_eq(&part.chunk, &parts[0].chunk))
        };
        let Some(stored) = parts.iter().map(usable).reduce(Option::and).flatten() else {
            // A dictionary of views is built from values that have offsets.
            let values_type = match values_type {
                DataType::Utf8View => &DataType::Utf8,
                DataType::BinaryView => &DataType::Binary,
                other => other,
            };
            for part in parts.iter_mut().filter(|part| part.format.conversion == Conversion::Views)
            {
                (part.format.conversion, part.format.value_bytes) =
                    (Conversion::Offsets, size_of::<i32>() as u32);
            }
            return self.add_output(column, values_type, parts).map(|()| Recipe::BuiltDictionary);
        };
        let ChunkRows { chunk, format, .. } = &parts[0];
        let flat = Format { nesting: None, ..format.clone() };
        let entries = PagePlan {
            output_rows: 0..stored.header.values,
            ..PagePlan::new(chunk, &stored, &flat)?
        };
        self.waves.add(self.targets.len(), &flat, entries)?;
        self.targets.push(Target::Flat(Output::new(
            column,
            values_type,
            &flat,
            stored.header.values,
            false,
        )));
        let keys = format.clone().keys(key_type.primitive_width().unwrap_or_default() as u32);
        parts.iter_mut().for_each(|part| part.format = keys.clone());
        self.add_output(column, key_type, parts).map(|()| Recipe::StoredDictionary)
    }

    pub fn add_output(
        &mut self,
        column: &str,
        data_type: &DataType,
        parts: Vec<ChunkRows>,
    ) -> Result<()> {
        let has_validity = parts.iter().any(|part| part.format.has_levels);
        let rank = |row: u32| self.mask.as_ref().map_or(row, |mask| mask.rank(row));
        let (mut next_row, mut ordinal) = (0, 0);
        for part @ ChunkRows { chunk, format, rows } in &parts {
            for place in part.places() {
                let page = &chunk.pages[place];
                if format.nesting.is_some() {
                    let mut plan = PagePlan::new(chunk, page, format)?;
                    plan.levels.as_mut().expect("it is nested").select(chunk, place, rows, ordinal);
                    ordinal += 1;
                    self.waves.add(self.targets.len(), format, plan)?;
                    continue;
                }
                let (rows, first_row) = (page.rows_among(rows), next_row);
                next_row += rows.len() as u32;
                let output_rows = rank(first_row)..rank(next_row);
                if output_rows.is_empty() {
                    continue;
                }
                let masked_rows = (output_rows.len() < rows.len()).then_some(first_row..next_row);
                let mut plan = PagePlan {
                    rows,
                    output_rows,
                    masked_rows,
                    ..PagePlan::new(chunk, page, format)?
                };
                plan.is_direct =
                    !has_validity && plan.masked_rows.is_none() && plan.has_arrow_layout(format);
                self.waves.add(self.targets.len(), format, plan)?;
            }
        }
        self.targets.push(match parts[0].format.nesting {
            Some(_) => Target::Nested(NestedOutput::new(column, data_type, parts)),
            None => Target::Flat(Output::new(
                column,
                data_type,
                &parts[0].format,
                rank(next_row),
                has_validity,
            )),
        });
        Ok(())
    }
}
