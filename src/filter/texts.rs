//! Compares the names of partition folders with values that are not text, by reading each name as
//! the value's type: `month=02` is 2, and `day=2024-01-05` a date.

#[cfg(feature = "sql")]
use std::cmp::Ordering;
use std::collections::HashMap;

use arrow::datatypes::{DataType, TimeUnit};

use super::key::Place;
use super::literal::{Literal, Value};
use super::set::KeySet;

/// Nanoseconds reach only from 1677 to 2262, so texts are read in them only if one needs it.
const USUAL_UNIT: TimeUnit = TimeUnit::Microsecond;

/// The type to read texts as, and what to call it. `None` if they are compared as they are.
fn reading(literal: &Literal, unit: TimeUnit) -> Option<(DataType, &'static str)> {
    Some(match literal.0 {
        Value::Number(_) | Value::Unrounded(_) => (DataType::Decimal256(76, 38), "a number"),
        Value::Local(_) | Value::Instant(_) => {
            (DataType::Timestamp(unit, None), "a date or a timestamp")
        }
        Value::TimeOfDay(_) => (DataType::Time64(TimeUnit::Nanosecond), "a time"),
        Value::Boolean(_) => (DataType::Boolean, "a boolean"),
        _ => return None,
    })
}

/// The order of two literals that are not null, of which text is read as the other's type. `None`
/// if they cannot be compared.
#[cfg(feature = "sql")]
pub fn compare_literals(literals: [&Literal; 2]) -> Option<Ordering> {
    let data_type = literals
        .into_iter()
        .find_map(|own| reading(own, USUAL_UNIT))
        .map_or(DataType::Binary, |(own, _)| own);
    let [left, right] = literals.map(|literal| literal.place(&data_type)?.exact());
    Some(left?.cmp(&right?))
}

/// Whether texts have to be read as another type to be compared with this.
pub fn is_typed(literal: &Literal) -> bool {
    reading(literal, USUAL_UNIT).is_some()
}

/// Those of `texts` that are in the set that `passing` makes of the places of some typed literals.
/// The error continues a sentence about the column.
pub fn passing_texts(
    texts: &[String],
    literals: &[&Literal],
    passing: impl Fn(Vec<Place>) -> KeySet,
) -> Result<KeySet, String> {
    let is_finer = |text| {
        let place = Literal::from(text).place(&DataType::Timestamp(USUAL_UNIT, None));
        matches!(place, Some(Place::JustAbove(_)))
    };
    let has_times = literals.iter().any(|own| matches!(own.0, Value::Local(_) | Value::Instant(_)));
    let needs_nanoseconds = has_times && texts.iter().any(is_finer);
    let unit = if needs_nanoseconds { TimeUnit::Nanosecond } else { USUAL_UNIT };
    let mut by_type = HashMap::<_, Vec<_>>::new();
    for literal in literals {
        let placed =
            reading(literal, unit).and_then(|reading| Some((literal.place(&reading.0)?, reading)));
        let (place, reading) =
            placed.ok_or_else(|| format!("cannot be compared with {}", literal.describe()))?;
        by_type.entry(reading).or_default().push(place);
    }
    let mut passed = Vec::new();
    for ((data_type, name), places) in by_type {
        let keys = passing(places);
        for text in texts {
            let key = Literal::from(text).place(&data_type).and_then(Place::exact).ok_or_else(|| {
                format!("has the value {text:?}, and that is not {name}; compare it with text instead")
            })?;
            passed.extend(keys.contains(&key).then(|| text.clone().into_bytes()));
        }
    }
    Ok(KeySet::of_keys(passed))
}
