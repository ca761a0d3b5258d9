//! How a field of the read comes from a field of one file: which leaves are decoded, as which
//! types, and what is left to do with the arrays.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};

use super::matching::{MatchColumns, Matcher, ReadField};
use super::numbers::decimal_digits;
use super::tree;
use super::types::{StringLayout, value_type};
use crate::abi::cast::NumberCast;

/// What makes a decoded array into one of the read.
#[derive(Debug, Clone, PartialEq)]
pub enum Binding {
    /// Nothing does: it has the type already, and no null that the read forbids.
    Same,
    /// Its values are cast, unless the [`changes_bytes`] of the two types is false.
    Leaf,
    /// Each child of the read's field comes from one of these.
    Nested(Vec<Child>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Child {
    /// The decoded child at this place.
    Decoded(usize, Binding),
    /// The default, or else null.
    Missing(Option<ArrayRef>),
}

/// Whether a value of the one flat type has to be rewritten to be of the other.
pub fn changes_bytes(from: &DataType, to: &DataType) -> bool {
    use DataType as T;
    match (value_type(from), value_type(to)) {
        (T::Timestamp(from, _), T::Timestamp(to, _)) => from != to,
        (from, to) => from != to && from.is_primitive(),
    }
}

/// Whether the kernels and the CPU reader widen the one type to the other while they decode.
fn widens_in_decoding(from: &DataType, to: &DataType) -> bool {
    let Some((ours, theirs)) = decimal_digits(from).zip(decimal_digits(to)) else { return false };
    let are_alike = (from.is_signed_integer() && to.is_signed_integer())
        || (from.is_decimal() && to.is_decimal());
    are_alike && ours.1 == theirs.1 && ours.0 <= theirs.0
}

/// Binds the fields of one file schema. An error is the path of a field below the column, and the
/// rest of a sentence about it.
pub struct Binder<'a> {
    pub mode: MatchColumns,
    /// For Parquet, whether a leaf is INT96. An IPC file has none, and is decoded whole as it is stored.
    pub is_int96: Option<&'a dyn Fn(usize) -> bool>,
    /// The leaves that are decoded, in order.
    pub leaves: Vec<usize>,
}

type Refusal = (String, String);

impl Binder<'_> {
    /// Returns the field to decode. It keeps the stored names and nullability, which the levels follow.
    pub fn bind(
        &mut self,
        stored: &FieldRef,
        first_leaf: usize,
        wanted: &ReadField,
    ) -> Result<(FieldRef, Binding), Refusal> {
        use DataType as T;
        let (own, to) = (stored.data_type(), wanted.field.data_type());
        let (decoded, binding) = match (own, to) {
            (T::Struct(fields), T::Struct(_)) => {
                let matcher = Matcher::new(self.mode, fields);
                let find = |child| {
                    matcher.find(child).map_err(|reason| below(child, (String::new(), reason)))
                };
                let places = wanted.children.iter().map(find).collect::<Result<Vec<_>, _>>()?;
                self.bind_fields(fields, first_leaf, &wanted.children, &places)?
            }
            (T::Map(entries, is_sorted), T::Map(_, must_be_sorted))
                if is_sorted >= must_be_sorted =>
            {
                let (parts, wanted) = (tree::children(entries.data_type()), &wanted.children[0]);
                let (parts, binding) =
                    self.bind_fields(parts, first_leaf, &wanted.children, &[Some(0), Some(1)])?;
                let is_same = parts == *wanted.field.data_type() && binding.keeps_children();
                let binding = if is_same { Binding::Same } else { binding };
                let entries = T::Map(tree::retyped(entries, parts), *is_sorted);
                (entries, Binding::Nested(vec![Child::Decoded(0, binding)]))
            }
            _ if let Some(item) =
                tree::list_item(own).filter(|_| tree::list_item(to).is_some()) =>
            {
                let (item, binding) = self.bind(item, first_leaf, &wanted.children[0])?;
                let list = if self.is_int96.is_some() { to } else { own };
                let binding = Binding::Nested(vec![Child::Decoded(0, binding)]);
                (tree::with_children(list, |_| item.clone()), binding)
            }
            _ => {
                self.leaves.push(first_leaf);
                let refuse = |reason| (String::new(), reason);
                if wanted.field.dict_is_ordered() == Some(true)
                    && stored.dict_is_ordered() != Some(true)
                    && !own.is_null()
                {
                    return Err(refuse("is to be an ordered dictionary, but the file has no order of its categories".into()));
                }
                let decoded = self.leaf_type(own, first_leaf, to);
                (
                    decoded
                        .ok_or_else(|| refuse(format!("is {own}, which cannot be read as {to}")))?,
                    Binding::Leaf,
                )
            }
        };
        let is_same = decoded == *to
            && wanted.field.is_nullable() >= stored.is_nullable()
            && binding.keeps_children();
        Ok((tree::retyped(stored, decoded), if is_same { Binding::Same } else { binding }))
    }

    /// `places` has the stored field of each wanted one.
    fn bind_fields(
        &mut self,
        stored: &[FieldRef],
        first_leaf: usize,
        wanted: &[ReadField],
        places: &[Option<usize>],
    ) -> Result<(DataType, Binding), Refusal> {
        let firsts: Vec<_> = tree::numbered(stored, first_leaf).map(|(_, first)| first).collect();
        let mut children: Vec<_> =
            wanted.iter().map(|field| Child::Missing(field.default.clone())).collect();
        let mut order: Vec<_> = places
            .iter()
            .zip(0..)
            .filter_map(|(place, number)| Some(((*place)?, number)))
            .collect();
        order.sort_unstable();
        if let Some(pair) = order.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let reason = format!("matches {:?}, as another field does", stored[pair[0].0].name());
            return Err(below(&wanted[pair[1].1], (String::new(), reason)));
        }
        let is_whole = self.is_int96.is_none();
        let mut decoded = if is_whole { stored.to_vec() } else { Vec::new() };
        for (place, number) in order {
            let wanted: &ReadField = &wanted[number];
            let (field, binding) = self
                .bind(&stored[place], firsts[place], wanted)
                .map_err(|refusal| below(wanted, refusal))?;
            children[number] =
                Child::Decoded(if is_whole { place } else { decoded.len() }, binding);
            decoded.extend((!is_whole).then_some(field));
        }
        for (field, _) in wanted.iter().zip(places).filter(|(_, place)| place.is_none()) {
            field.check_may_be_missing().map_err(|reason| below(field, (String::new(), reason)))?;
        }
        // Only a leaf's levels say where the struct is null.
        if let Some((last, &first)) =
            stored.last().zip(firsts.last()).filter(|_| decoded.is_empty())
        {
            let leaves = tree::fewest_leaves(last, first);
            decoded.extend(tree::prune(last, &leaves, &mut { first }));
            self.leaves.extend(leaves);
        }
        Ok((DataType::Struct(decoded.into()), Binding::Nested(children)))
    }

    /// The stored values in the wanted layout. `None` if they cannot become the wanted type.
    fn leaf_type(&self, stored: &DataType, leaf: usize, wanted: &DataType) -> Option<DataType> {
        use DataType as T;
        let (own, to) = (value_type(stored), value_type(wanted));
        if stored == wanted || own.is_null() {
            return Some(stored.clone());
        }
        let values = match (own, to, StringLayout::of(own).and(StringLayout::of(to))) {
            // Bytes that are to be text are checked while they are decoded.
            (.., Some(layout)) => layout.apply(if to.is_string() { to } else { own })?,
            (T::Timestamp(_, zone), T::Timestamp(unit, _), _)
                if self.is_int96.is_some_and(|is_int96| is_int96(leaf)) =>
            {
                T::Timestamp(*unit, zone.clone())
            }
            _ if widens_in_decoding(own, to) => to.clone(),
            _ if own == to || NumberCast::between(own, to).is_some() => own.clone(),
            _ => return None,
        };
        Some(match wanted {
            _ if self.is_int96.is_none() => stored.clone(),
            T::Dictionary(keys, _) if values != T::Boolean => {
                T::Dictionary(keys.clone(), values.into())
            }
            _ => values,
        })
    }
}

fn below(field: &ReadField, (path, reason): Refusal) -> Refusal {
    (format!(".{}{path}", field.field.name()), reason)
}

impl Binding {
    /// Whether each decoded child stays where and as it is.
    fn keeps_children(&self) -> bool {
        let Self::Nested(children) = self else { return true };
        children
            .iter()
            .enumerate()
            .all(|(place, child)| *child == Child::Decoded(place, Self::Same))
    }
}

impl ReadField {
    /// The error continues a sentence about the field.
    pub fn check_may_be_missing(&self) -> Result<(), String> {
        if self.field.is_nullable() || self.default.is_some() {
            return Ok(());
        }
        Err("is missing, though it cannot be null and has no default".into())
    }
}
