//! The output arrays of a batch, and the waves that fill them.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::dictionary;
use super::format::{Format, value_type};
use super::output::Output;
use super::page::PagePlan;
use super::wave::{Wave, WaveBuilder, dictionary_for};
use crate::abi::fault::Fault;
use crate::array::{DeviceArray, DeviceBatch};
use crate::device::{Arena, Stream};
use crate::error::{Location, Result};
use crate::plan::{BatchPlan, Chunk, Page, RowGroup, encoding};

/// What a column is made from. Its outputs are the next ones in the batch's list.
#[derive(Debug, Clone, Copy)]
enum Recipe {
    /// None: the null type has no buffers.
    Nulls,
    Values,
    /// The stored dictionary, then the stored indices.
    StoredDictionary,
    /// The values, from which a dictionary is then built.
    BuiltDictionary,
}

/// Rows of a column chunk.
struct Part {
    chunk: Arc<Chunk>,
    format: Format,
    rows: Range<u64>,
}

#[derive(Debug)]
pub struct BatchDecoder {
    schema: SchemaRef,
    rows: u32,
    recipes: Vec<Recipe>,
    pub(super) outputs: Vec<Output>,
}

impl BatchDecoder {
    /// Plans a batch in waves of about `wave_bytes` of scratch.
    pub fn plan(
        schema: &SchemaRef,
        batch: &BatchPlan,
        wave_bytes: u64,
    ) -> Result<(Self, Vec<Wave>)> {
        let mut decoder = Self {
            schema: schema.clone(),
            rows: batch.rows() as u32,
            recipes: Vec::new(),
            outputs: Vec::new(),
        };
        let mut waves = WaveBuilder::new(wave_bytes);
        for (column, field) in schema.fields().iter().enumerate() {
            let mut parts = Vec::new();
            for segment in &batch.segments {
                parts.extend(
                    flat_chunk(&segment.group, column, field)?.map(|(chunk, format)| Part {
                        chunk,
                        format,
                        rows: segment.rows.clone(),
                    }),
                );
            }
            let recipe = decoder.add_column(field, parts, &mut waves)?;
            decoder.recipes.push(recipe);
        }
        Ok((decoder, waves.finish()))
    }

    fn add_column(
        &mut self,
        field: &Field,
        mut parts: Vec<Part>,
        waves: &mut WaveBuilder,
    ) -> Result<Recipe> {
        let DataType::Dictionary(key_type, values_type) = field.data_type() else {
            if parts.is_empty() {
                return Ok(Recipe::Nulls);
            }
            return self
                .add_output(field, field.data_type(), &parts, waves)
                .map(|()| Recipe::Values);
        };
        let is_one_part = parts.len() == 1;
        let Part { chunk, format, rows } = &mut parts[0];
        let is_indexed = |page: &Page| {
            [encoding::PLAIN_DICTIONARY, encoding::RLE_DICTIONARY].contains(&page.header.encoding)
        };
        let fits_keys = |page: &Page| page.header.values <= dictionary::max_entries(key_type);
        let Some(stored) = chunk.dictionary.filter(|page| {
            is_one_part && fits_keys(page) && chunk.pages_with(rows).iter().all(is_indexed)
        }) else {
            dictionary::check_buildable(chunk, format)?;
            return self
                .add_output(field, values_type, &parts, waves)
                .map(|()| Recipe::BuiltDictionary);
        };
        if stored.header.values > 0 {
            waves.add(self.outputs.len(), format, PagePlan::new(chunk, &stored, format)?)?;
        }
        self.outputs.push(Output::new(
            field.name(),
            values_type,
            format,
            stored.header.values,
            false,
        ));
        *format = format.keys(key_type.primitive_width().unwrap_or_default() as u32);
        self.add_output(field, key_type, &parts, waves).map(|()| Recipe::StoredDictionary)
    }

    fn add_output(
        &mut self,
        field: &Field,
        data_type: &DataType,
        parts: &[Part],
        waves: &mut WaveBuilder,
    ) -> Result<()> {
        let has_validity = parts.iter().any(|part| part.format.has_levels);
        let mut output_row = 0;
        for Part { chunk, format, rows } in parts {
            for page in chunk.pages_with(rows) {
                let mut plan = PagePlan::new(chunk, page, format)?.select(rows);
                plan.is_direct = !has_validity && plan.has_arrow_layout(format);
                plan.output_row = output_row;
                output_row += plan.rows.len() as u32;
                waves.add(self.outputs.len(), format, plan)?;
            }
        }
        self.outputs.push(Output::new(
            field.name(),
            data_type,
            &parts[0].format,
            self.rows,
            has_validity,
        ));
        Ok(())
    }

    /// Assembles the batch, after all of its waves. Also gives the most of the arena that was in
    /// use while it held a part.
    pub fn finish(self, stream: &Stream, arena: &Arena) -> Result<(DeviceBatch, u64)> {
        let (rows, mut peak) = (self.rows as usize, 0);
        let mut outputs = self.outputs.into_iter();
        let mut next = || outputs.next().expect("each recipe has its outputs").finish(stream);
        let mut columns = Vec::with_capacity(self.recipes.len());
        for (recipe, field) in self.recipes.iter().zip(self.schema.fields()) {
            let data_type = field.data_type().clone();
            columns.push(match recipe {
                Recipe::Nulls => DeviceArray {
                    data_type,
                    len: rows,
                    null_count: rows,
                    validity: None,
                    buffers: vec![],
                    children: vec![],
                },
                Recipe::Values => next()?,
                Recipe::StoredDictionary => {
                    let values = next()?;
                    DeviceArray { data_type, children: vec![values], ..next()? }
                }
                Recipe::BuiltDictionary => {
                    dictionary::build(field, next()?, stream, arena, &mut peak)?
                }
            });
        }
        Ok((DeviceBatch { schema: self.schema, columns, num_rows: rows }, peak))
    }
}

/// A flat column's chunk in a row group; `None` for the null type, which needs none of its pages.
fn flat_chunk(
    group: &RowGroup,
    column: usize,
    field: &Field,
) -> Result<Option<(Arc<Chunk>, Format)>> {
    let chunk = &group.chunks(column)?[0];
    if chunk.values != group.rows {
        return Err(chunk.damaged(None, Fault::RowCountMismatch));
    }
    let format = value_type(field.data_type())
        .map(|values| Format::new(chunk.metadata().column_descr(), values));
    Ok(format
        .transpose()
        .map_err(|feature| chunk.unsupported(feature))?
        .map(|format| (chunk.clone(), format)))
}

/// The page of a row group that needs the most scratch, and how much, however batches cut it.
pub fn largest_demand(schema: &Schema, group: &RowGroup) -> Result<Option<(u64, Box<Location>)>> {
    let mut largest: Option<(u64, Box<Location>)> = None;
    for (column, field) in schema.fields().iter().enumerate() {
        let Some((chunk, format)) = flat_chunk(group, column, field)? else { continue };
        for page in &chunk.pages {
            let plan = PagePlan::new(&chunk, page, &format)?;
            let bytes = Wave::bytes_alone(&plan, dictionary_for(&plan, &format)?.as_ref());
            if largest.as_ref().is_none_or(|(most, _)| bytes > *most) {
                largest = Some((bytes, chunk.location(Some(page.number))));
            }
        }
    }
    Ok(largest)
}
