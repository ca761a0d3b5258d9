//! A predicate as the steps that `test_rows` follows.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use bytemuck::Zeroable;

use super::workspace::Workspace;
use crate::abi::Ptr;
use crate::abi::kernel::{self, BLOCK_THREADS};
use crate::abi::select::{Cut, FAIL, KeyKind, Mask, PASS, Step, TestArgs, TestedColumn, Values};
use crate::array::{DeviceArray, DeviceBuffer};
use crate::error::Result;
use crate::filter::{Domain, Predicate, Test};
use crate::schema::Slots;
use pagelift_device::Parcel;

const WORD_BYTES: usize = size_of::<u64>();

/// Describes arrays that are not dictionary arrays, and sends the lists of their data buffers.
pub fn describe_all<'a>(
    arrays: impl Iterator<Item = &'a DeviceArray> + Clone,
    workspace: &Workspace,
) -> Result<Vec<Values>> {
    let data: Vec<Ptr<u8>> = arrays
        .clone()
        .flat_map(|array| array.buffers.iter().skip(1))
        .map(DeviceBuffer::ptr)
        .collect();
    let mut next =
        if data.is_empty() { Ptr::NULL } else { workspace.temporary(data.len() as u64)? };
    // SAFETY: the place has just been sized.
    unsafe { workspace.stream.send(vec![Parcel::new(next, &data)]) }?;
    let describe = |array: &DeviceArray| {
        let after = next.add(array.buffers.len().saturating_sub(1));
        describe(array, std::mem::replace(&mut next, after))
    };
    Ok(arrays.map(describe).collect())
}

fn describe(array: &DeviceArray, data: Ptr<Ptr<u8>>) -> Values {
    let (kind, width) = match (Domain::of(&array.data_type), Slots::of(&array.data_type).first()) {
        _ if array.data_type.is_null() => (KeyKind::Nulls, 0),
        (Some(Domain::Boolean), _) => (KeyKind::Boolean, 0),
        (Some(Domain::Unsigned(width)), _) => (KeyKind::Unsigned, width as u32),
        (Some(Domain::Signed(width)), _) => (KeyKind::Signed, width as u32),
        (Some(Domain::Float(width)), _) => (KeyKind::Float, width as u32),
        (Some(Domain::Interval(width)), _) => (KeyKind::Interval, width as u32),
        (Some(Domain::Bytes), Some(&Slots::Offsets(width))) => (KeyKind::Offsets, width),
        (Some(Domain::Bytes), Some(&Slots::Bytes(width))) => match array.data_type {
            DataType::FixedSizeBinary(_) => (KeyKind::FixedBytes, width as u32),
            _ => (KeyKind::Views, width as u32),
        },
        _ => (KeyKind::Presence, 0),
    };
    Values {
        validity: DeviceBuffer::ptr_or_null(array.validity.as_ref()),
        slots: DeviceBuffer::ptr_or_null(array.buffers.first()),
        data,
        kind,
        width,
    }
}

/// What a filter tests of a column: the column itself, or a field inside its structs.
#[derive(Debug)]
pub struct Tested<'a> {
    pub array: &'a DeviceArray,
    /// The bitmaps of the structs around it.
    pub parents: Vec<&'a DeviceBuffer>,
}

impl<'a> Tested<'a> {
    /// The field so many structs deep, each of which has only one.
    pub fn new(mut array: &'a DeviceArray, depth: usize) -> Self {
        let mut parents = Vec::new();
        for _ in 0..depth {
            parents.extend(&array.validity);
            array = &array.children[0];
        }
        Self { array, parents }
    }
}

/// The entries of a dictionary array, or else the array.
fn tested_values(array: &DeviceArray) -> &DeviceArray {
    if let DataType::Dictionary(..) = array.data_type { &array.children[0] } else { array }
}

/// Describes flat arrays, which may be dictionary arrays.
pub fn describe_columns(
    arrays: &[&DeviceArray],
    workspace: &Workspace,
) -> Result<Vec<TestedColumn>> {
    let values = describe_all(arrays.iter().map(|array| tested_values(array)), workspace)?;
    Ok(arrays.iter().zip(values).map(|(array, values)| tested_column(array, values)).collect())
}

fn tested_column(array: &DeviceArray, values: Values) -> TestedColumn {
    let DataType::Dictionary(index_type, _) = &array.data_type else {
        return TestedColumn { values, ..Zeroable::zeroed() };
    };
    TestedColumn {
        values,
        indices: array.buffers[0].ptr(),
        index_validity: DeviceBuffer::ptr_or_null(array.validity.as_ref()),
        index_bytes: index_type.primitive_width().unwrap_or_default() as u32,
        ..Zeroable::zeroed()
    }
}

/// Each test says which comes next, so a row takes only those that decide it.
#[derive(Debug)]
pub struct Program<'a> {
    /// With the steps that follow a pass and a failure.
    steps: Vec<(&'a Test, u32, u32)>,
    first_step: u32,
}

impl<'a> Program<'a> {
    pub fn new(predicate: &'a Predicate) -> Self {
        let mut program = Self { steps: Vec::new(), first_step: FAIL };
        program.first_step = program.add(predicate, PASS, FAIL);
        program
    }

    /// Returns the step that it starts with.
    fn add(&mut self, predicate: &'a Predicate, on_pass: u32, on_fail: u32) -> u32 {
        match predicate {
            Predicate::All(parts) => {
                parts.iter().rfold(on_pass, |next, part| self.add(part, next, on_fail))
            }
            Predicate::Any(parts) => {
                parts.iter().rfold(on_fail, |next, part| self.add(part, on_pass, next))
            }
            Predicate::Test(test) => {
                self.steps.push((test, on_pass, on_fail));
                self.steps.len() as u32 - 1
            }
        }
    }

    /// Those of its steps, its cuts and their words.
    fn lengths(&self) -> [usize; 3] {
        let words_of_cuts = self.steps.iter().flat_map(|(test, ..)| match test {
            Test::Values { keys, .. } => {
                keys.cuts().iter().map(|cut| cut.len().div_ceil(WORD_BYTES)).collect()
            }
            Test::Like { pattern, .. } => vec![pattern.tokens().len()],
            Test::Columns { .. } => Vec::new(),
        });
        [self.steps.len(), words_of_cuts.clone().count(), words_of_cuts.sum()]
    }

    pub fn bytes(&self) -> u64 {
        let [steps, cuts, words] = self.lengths();
        (steps * size_of::<Step>() + cuts * size_of::<Cut>() + words * WORD_BYTES) as u64
    }

    /// Queues the clearing of the rows that fail.
    ///
    /// # Safety
    /// `mask` is from the workspace. `arrays` has each tested column of the read, with as many rows,
    /// and outlives the workspace.
    pub unsafe fn run(
        &self,
        arrays: BTreeMap<usize, Tested>,
        mask: Mask,
        workspace: &Workspace,
    ) -> Result<()> {
        let described =
            describe_columns(&Vec::from_iter(arrays.values().map(|own| own.array)), workspace)?;
        let parents: Vec<Ptr<u32>> =
            arrays.values().flat_map(|own| &own.parents).map(|bitmap| bitmap.ptr()).collect();
        let parents_at = if parents.is_empty() {
            Ptr::NULL
        } else {
            workspace.temporary(parents.len() as u64)?
        };
        let mut next_parents = parents_at;
        let describe = |(Tested { parents, .. }, column): (&Tested, TestedColumn)| {
            let after = next_parents.add(parents.len());
            TestedColumn {
                parents: std::mem::replace(&mut next_parents, after),
                parent_count: parents.len() as u32,
                ..column
            }
        };
        let columns: Vec<_> = arrays.values().zip(described).map(describe).collect();
        let numbers: Vec<_> = arrays.keys().collect();
        let [step_count, cut_count, word_count] = self.lengths().map(|length| length as u64);
        let (columns_at, steps_at) =
            (workspace.temporary(columns.len() as u64)?, workspace.temporary(step_count)?);
        let (cuts_at, words_at) =
            (workspace.temporary(cut_count)?, workspace.temporary(word_count)?);
        let address =
            |column: &usize| columns_at.add(numbers.partition_point(|&earlier| earlier < column));
        let (mut steps, mut cuts, mut words) = (Vec::new(), Vec::new(), Vec::new());
        for &(test, on_pass, on_fail) in &self.steps {
            let mut step =
                Step { on_pass, on_fail, cuts: cuts_at.add(cuts.len()), ..Zeroable::zeroed() };
            match test {
                Test::Columns { columns: [left, right], orderings } => {
                    (step.column, step.other) = (address(left), address(right));
                    step.orderings = u32::from(orderings.less)
                        | u32::from(orderings.equal) << 1
                        | u32::from(orderings.greater) << 2;
                }
                Test::Like { column, pattern, is_negated } => {
                    (step.column, step.has_pattern) = (address(column), true.into());
                    if *is_negated {
                        // A null has to go where a match does.
                        (step.on_pass, step.on_fail, step.passes_null) =
                            (on_fail, on_pass, true.into());
                    }
                    let tokens = pattern.tokens();
                    cuts.push(Cut { words: words_at.add(words.len()), bytes: tokens.len() as u64 });
                    words.extend(tokens.iter().copied().map(u64::from));
                }
                Test::Values { column, keys, passes_null } => {
                    (step.column, step.passes_null) = (address(column), (*passes_null).into());
                    step.cut_count = keys.cuts().len() as u32;
                    for key in keys.cuts() {
                        cuts.push(Cut {
                            words: words_at.add(words.len()),
                            bytes: key.len() as u64,
                        });
                        words.extend(key.chunks(WORD_BYTES).map(big_endian_word));
                    }
                }
            }
            steps.push(step);
        }
        let args = TestArgs { mask, steps: steps_at, first_step: self.first_step, unused: 0 };
        // SAFETY: the lists have the lengths that were reserved, and point into `arrays`, which
        // outlive the workspace.
        unsafe {
            workspace.stream.send(vec![
                Parcel::new(parents_at, &parents),
                Parcel::new(columns_at, &columns),
                Parcel::new(steps_at, &steps),
                Parcel::new(cuts_at, &cuts),
                Parcel::new(words_at, &words),
            ])?;
            Ok(workspace.stream.launch(
                kernel::test_rows,
                mask.rows.div_ceil(BLOCK_THREADS.into()) as u32,
                &args,
            )?)
        }
    }
}

fn big_endian_word(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
}
