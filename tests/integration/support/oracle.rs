//! Random filters, and their results by arrow's own kernels.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::kernels::cmp;
use arrow::compute::{
    and_kleene, cast, filter_record_batch, is_null, like, not, or_kleene, starts_with, take,
};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use fastrand::Rng;
use pagelift::{Filter, FilterColumn, Literal, Operand};

use super::files::column;

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;
type Build = fn(FilterColumn, Operand) -> Filter;

const COMPARISONS: [(Build, Kernel); 6] = [
    (FilterColumn::eq, cmp::eq),
    (FilterColumn::ne, cmp::neq),
    (FilterColumn::lt, cmp::lt),
    (FilterColumn::le, cmp::lt_eq),
    (FilterColumn::gt, cmp::gt),
    (FilterColumn::ge, cmp::gt_eq),
];

/// Without a dictionary; and floats with one zero and one NaN, where arrow has several.
fn plain(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Dictionary(_, values) => plain(&cast(array, values).unwrap()),
        floats if floats.is_floating() => {
            let wide = cast(array, &DataType::Float64).unwrap();
            Arc::new(
                wide.as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
            )
        }
        _ => array.clone(),
    }
}

/// Mostly one of the column's own.
fn any_value(array: &ArrayRef, rng: &mut Rng) -> (Literal, Scalar<ArrayRef>) {
    let value = match rng.u8(..5) {
        0 => column(array.data_type(), 1, false, rng),
        _ => take(array, &UInt32Array::from(vec![rng.u32(..array.len() as u32)]), None).unwrap(),
    };
    (Literal::from_array(&value, 0).unwrap(), Scalar::new(plain(&value)))
}

fn any_test(table: &RecordBatch, rng: &mut Rng) -> (Filter, BooleanArray) {
    let (schema, place) = (table.schema(), rng.usize(..table.num_columns()));
    let (name, array) = (Filter::column(schema.field(place).name()), table.column(place));
    let (values, (build, kernel)) = (plain(array), COMPARISONS[rng.usize(..6)]);
    match if array.data_type().is_nested() || array.data_type().is_null() {
        0
    } else {
        rng.u8(..10)
    } {
        0 => (name.is_null(), is_null(array).unwrap()),
        1 => {
            let [(low, low_value), (high, high_value)] = [(); 2].map(|()| any_value(array, rng));
            let (above, below) = (
                cmp::gt_eq(&values, &low_value).unwrap(),
                cmp::lt_eq(&values, &high_value).unwrap(),
            );
            (name.between(low, high), and_kleene(&above, &below).unwrap())
        }
        2 => {
            let (literals, scalars): (Vec<_>, Vec<_>) =
                (0..rng.usize(1..9)).map(|_| any_value(array, rng)).unzip();
            let equal = scalars.iter().map(|scalar| cmp::eq(&values, scalar).unwrap());
            (name.is_in(literals), equal.reduce(|a, b| or_kleene(&a, &b).unwrap()).unwrap())
        }
        3 => {
            let other = rng
                .choice(
                    (0..table.num_columns())
                        .filter(|&other| table.column(other).data_type() == array.data_type())
                        .collect::<Vec<_>>(),
                )
                .unwrap();
            (
                build(name, Filter::column(schema.field(other).name()).into()),
                kernel(&values, &plain(table.column(other))).unwrap(),
            )
        }
        4 if values.data_type().is_string() => {
            let texts = cast(&values, &DataType::LargeUtf8).unwrap();
            let prefix: String = texts
                .as_string::<i64>()
                .value(rng.usize(..texts.len()))
                .chars()
                .take(rng.usize(..14))
                .collect();
            (
                name.starts_with(&prefix),
                starts_with(&texts, &LargeStringArray::new_scalar(&prefix)).unwrap(),
            )
        }
        5 if values.data_type().is_string() => {
            let texts = cast(&values, &DataType::LargeUtf8).unwrap();
            let own = texts.as_string::<i64>().value(rng.usize(..texts.len()));
            let token = |own: char| match rng.u8(..6) {
                0 => "%".into(),
                1 => "_".into(),
                _ if "%_\\".contains(own) => format!("\\{own}"),
                _ => own.to_string(),
            };
            let middle: String = own.chars().skip(own.len() % 3).take(6).map(token).collect();
            let pattern =
                [rng.bool(), rng.bool()].map(|is_open| "%".repeat(is_open.into())).join(&middle);
            (
                name.like(&pattern).unwrap(),
                like(&texts, &LargeStringArray::new_scalar(&pattern)).unwrap(),
            )
        }
        _ => {
            let (literal, scalar) = any_value(array, rng);
            (build(name, literal.into()), kernel(&values, &scalar).unwrap())
        }
    }
}

/// `table` has rows and columns.
pub fn any_filter(table: &RecordBatch, depth: u32, rng: &mut Rng) -> (Filter, BooleanArray) {
    let (filter, passes) = match if depth == 0 { 0 } else { rng.u8(..3) } {
        0 => any_test(table, rng),
        kind => {
            let [(a, a_passes), (b, b_passes)] =
                [(); 2].map(|()| any_filter(table, depth - 1, rng));
            match kind {
                1 => (a.and(b), and_kleene(&a_passes, &b_passes).unwrap()),
                _ => (a.or(b), or_kleene(&a_passes, &b_passes).unwrap()),
            }
        }
    };
    if rng.u8(..4) == 0 { (!filter, not(&passes).unwrap()) } else { (filter, passes) }
}

pub fn keep(table: &RecordBatch, passes: &BooleanArray) -> RecordBatch {
    filter_record_batch(table, passes).unwrap()
}
