//! Tests rows in host memory, for the CPU device.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use super::key::{Domain, Key};
use super::predicate::{Predicate, Test};
use crate::error::Result;

/// That of a `Decimal256`.
const MAX_KEY_BYTES: usize = 32;

/// The keys of an array's rows.
struct Keys {
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    /// Of a primitive array: its values, their width and their domain.
    primitive: Option<(Buffer, usize, Domain)>,
}

impl Keys {
    fn of(array: &ArrayRef) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Dictionary(_, values) => cast(array, values)?,
            _ => array.clone(),
        };
        let primitive = values.data_type().primitive_width().zip(Domain::of(values.data_type()));
        let primitive =
            primitive.map(|(width, domain)| (values.to_data().buffers()[0].clone(), width, domain));
        Ok(Self { nulls: values.logical_nulls(), values, primitive })
    }

    /// `None` for a null.
    fn get<'a>(&'a self, row: usize, space: &'a mut [u8; MAX_KEY_BYTES]) -> Option<&'a [u8]> {
        use DataType as T;
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        if let Some((values, width, domain)) = &self.primitive {
            let key = &mut space[..*width];
            key.copy_from_slice(&values[row * width..][..*width]);
            domain.make_key(key);
            return Some(key);
        }
        let values = &self.values;
        Some(match values.data_type() {
            T::Boolean if values.as_boolean().value(row) => &[1],
            T::Boolean => &[0],
            T::Utf8 => values.as_string::<i32>().value(row).as_bytes(),
            T::LargeUtf8 => values.as_string::<i64>().value(row).as_bytes(),
            T::Utf8View => values.as_string_view().value(row).as_bytes(),
            T::Binary => values.as_binary::<i32>().value(row),
            T::LargeBinary => values.as_binary::<i64>().value(row),
            T::BinaryView => values.as_binary_view().value(row),
            T::FixedSizeBinary(_) => values.as_fixed_size_binary().value(row),
            _ => &[],
        })
    }
}

/// The key of one row. `None` for a null, and for a type that has no keys.
pub fn key_at(array: &ArrayRef, row: usize) -> Option<Key> {
    let keys =
        Keys::of(&array.slice(row, 1)).ok().filter(|_| Domain::of(array.data_type()).is_some())?;
    keys.get(0, &mut [0; MAX_KEY_BYTES]).map(<[u8]>::to_vec)
}

impl Predicate {
    /// The rows that pass, of so many. `array(column)` gives a column of the read.
    pub fn evaluate(
        &self,
        rows: usize,
        array: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<BooleanBuffer> {
        let [mut space, mut other_space] = [[0; MAX_KEY_BYTES]; 2];
        let mut test = |test: &Test| match test {
            Test::Values { column, keys, passes_null } => {
                let values = Keys::of(&array(*column)?)?;
                Ok(BooleanBuffer::collect_bool(rows, |row| {
                    values.get(row, &mut space).map_or(*passes_null, |key| keys.contains(key))
                }))
            }
            Test::Like { column, pattern, is_negated } => {
                let values = Keys::of(&array(*column)?)?;
                Ok(BooleanBuffer::collect_bool(rows, |row| {
                    values
                        .get(row, &mut space)
                        .is_some_and(|value| pattern.matches(value) != *is_negated)
                }))
            }
            Test::Columns { columns: [left, right], orderings } => {
                let (left, right) = (Keys::of(&array(*left)?)?, Keys::of(&array(*right)?)?);
                Ok(BooleanBuffer::collect_bool(rows, |row| {
                    let keys = left.get(row, &mut space).zip(right.get(row, &mut other_space));
                    keys.is_some_and(|(left, right)| orderings.contains(left.cmp(right)))
                }))
            }
        };
        self.fold(&mut test, &|parts: Vec<BooleanBuffer>, needs_all| {
            if needs_all {
                parts.iter().fold(BooleanBuffer::new_set(rows), |all, part| &all & part)
            } else {
                parts.iter().fold(BooleanBuffer::new_unset(rows), |any, part| &any | part)
            }
        })
    }
}
