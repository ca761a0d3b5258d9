//! The dictionary arrays of a column, at any depth, and their recoding to fixed vocabularies.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int32Type};
use arrow::util::display::array_value_to_string;
use pagelift::internal::{array_of, child_fields, concat, recode, with_children};
use pagelift::{DeviceArray, Engine, Error, Result};

/// The name that errors give a dictionary array, and the values in the order of their codes.
pub type Vocabulary = (String, ArrayRef);

/// The number of dictionary arrays in an array of this type.
pub fn count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Dictionary(..) => 1,
        _ => child_fields(data_type).iter().map(|child| count(child.data_type())).sum(),
    }
}

/// The entries of each dictionary array, depth first.
pub fn entries(array: &DeviceArray) -> Vec<&DeviceArray> {
    match array.data_type() {
        DataType::Dictionary(..) => vec![&array.children()[0]],
        other => array.children()[..child_fields(other).len()].iter().flat_map(entries).collect(),
    }
}

/// Joins a column's chunks into an array whose keys are places in the vocabularies. There is one
/// vocabulary for each dictionary array, depth first, and it has the type of that array's entries.
pub fn recoded(
    engine: &Engine,
    field: &Field,
    chunks: &[DeviceArray],
    vocabularies: &[Vocabulary],
) -> Result<(Field, DeviceArray)> {
    let (mut field, mut widened) = (field.clone(), Vec::new());
    for chunk in chunks {
        let (own, array) = replace(&field, chunk, vocabularies, &|_, array, (_, values)| {
            with_keys_for(engine, array, values.len())
        })?;
        field = own;
        widened.push(array);
    }
    let joined = concat(engine, &field, &widened)?;
    replace(&field, &joined, vocabularies, &|field, array, vocabulary| {
        let recoded = recode(engine, field, array, &vocabulary.1.to_data())?;
        refuse_unknown_values(&recoded, vocabulary).map(|()| recoded)
    })
}

type Change<'a> = &'a dyn Fn(&Field, &DeviceArray, &Vocabulary) -> Result<DeviceArray>;

/// Changes each dictionary array into one of as many rows. The vocabulary has the only order that
/// counts, so no field of the result is marked as ordered.
fn replace(
    field: &Field,
    array: &DeviceArray,
    mut vocabularies: &[Vocabulary],
    change: Change,
) -> Result<(Field, DeviceArray)> {
    let changed = match (array.data_type(), vocabularies) {
        (_, []) => array.clone(),
        (DataType::Dictionary(..), [vocabulary, ..]) => change(field, array, vocabulary)?,
        (data_type, _) => {
            let (mut fields, mut children) = (Vec::new(), Vec::new());
            for (field, child) in child_fields(data_type).iter().zip(array.children()) {
                let (own, later) = vocabularies.split_at(count(field.data_type()));
                let (field, child) = replace(field, child, own, change)?;
                fields.push(Arc::new(field));
                children.push(child);
                vocabularies = later;
            }
            let (data_type, rows) = (with_children(data_type, |_| fields.remove(0)), array.len());
            let (validity, buffers) = (array.validity().cloned(), array.buffers().to_vec());
            // SAFETY: each child keeps its number of rows, and the type was made from the children's.
            unsafe { array_of(data_type, rows, array.null_count(), validity, buffers, children) }
        }
    };
    let field = field.clone().with_data_type(changed.data_type().clone());
    Ok((field.with_dict_is_ordered(false), changed))
}

/// Gives a dictionary array keys of 32 bits if its own cannot tell so many entries apart. That takes
/// files whose categories differ, and a trip through the host of a byte or two a row.
fn with_keys_for(engine: &Engine, array: &DeviceArray, entries: usize) -> Result<DeviceArray> {
    let DataType::Dictionary(keys, values) = array.data_type() else { return Ok(array.clone()) };
    let bits = 8 * keys.primitive_width().unwrap_or(8) - usize::from(keys.is_signed_integer());
    if bits >= 31 || entries <= 1 << bits {
        return Ok(array.clone());
    }
    let wide = cast(array.to_host()?.as_any_dictionary().keys(), &DataType::Int32)?;
    let buffers = vec![engine.upload(wide.as_primitive::<Int32Type>().values().inner())?];
    let data_type = DataType::Dictionary(Box::new(DataType::Int32), values.clone());
    let (validity, children) = (array.validity().cloned(), array.children().to_vec());
    // SAFETY: the cast has kept the value of each valid key.
    Ok(unsafe { array_of(data_type, array.len(), array.null_count(), validity, buffers, children) })
}

/// Recoding puts the entries that the vocabulary lacks behind its own. They are harmless if unused.
fn refuse_unknown_values(array: &DeviceArray, (name, values): &Vocabulary) -> Result<()> {
    if array.children()[0].len() == values.len() {
        return Ok(());
    }
    let host = array.to_host()?;
    let keys = host.as_any_dictionary().normalized_keys();
    match (0..host.len()).find(|&row| keys[row] >= values.len() && host.is_valid(row)) {
        None => Ok(()),
        Some(row) => Err(Error::InvalidArgument(format!(
            "column {name:?} has the value {:?}, which its vocabulary lacks; add it in \
             `vocabularies=`, or leave its rows out with `filters=`",
            array_value_to_string(&host, row)?
        ))),
    }
}
