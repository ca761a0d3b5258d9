//! The statistics and the column index of a chunk, from the bounds of its pages.

use parquet::basic::Type as Physical;

use crate::encode::{Bound, EncodedPage, Leaf};
use crate::filter::{Domain, prefix_end};
use crate::format::field_ids;
use crate::format::thrift_tree::{Fields, Value};
use crate::schema::value_type;

/// A longer bound is cut, as most writers do.
const MAX_BOUND_BYTES: usize = 64;

/// A bound as it is stored, and whether it is a value itself.
type Stored = (Vec<u8>, bool);

/// What the metadata keeps of a data page.
#[derive(Debug)]
pub struct PageSummary {
    entries: u32,
    nulls: u32,
    nans: u64,
    bounds: Option<[Bound; 2]>,
}

impl From<EncodedPage> for PageSummary {
    fn from(EncodedPage { entries, nulls, nans, bounds, .. }: EncodedPage) -> Self {
        Self { entries, nulls, nans, bounds }
    }
}

/// Bounds that no value lies outside. `None` if there are none that can be stored.
fn stored_bounds(leaf: &Leaf, [least, greatest]: [&Bound; 2]) -> Option<[Stored; 2]> {
    let (mut least, mut greatest) = (least.0.clone(), greatest.0.clone());
    if let Some(Domain::Float(width)) = leaf.domain() {
        // Readers take a bound of zero to stand for both zeros only with these signs.
        let zero = leaf.key(&vec![0; width]);
        for (bound, sign) in [(&mut least, 0x80), (&mut greatest, 0)] {
            if leaf.key(bound) == zero {
                bound[width - 1] = sign;
            }
        }
    }
    let is_text = value_type(leaf.innermost().data_type()).is_string();
    let cut = |bound: Vec<u8>, is_greatest: bool| match bound.get(..MAX_BOUND_BYTES) {
        _ if bound.len() <= MAX_BOUND_BYTES => Some((bound, true)),
        // Not every reader takes a bound that is shorter than the type's values.
        _ if leaf.stored.physical_type() != Physical::BYTE_ARRAY => None,
        Some(start) if is_text => cut_text(start, is_greatest).map(|text| (text.into(), false)),
        Some(start) if is_greatest => prefix_end(start).map(|end| (end, false)),
        start => Some((start?.to_vec(), false)),
    };
    Some([cut(least, false)?, cut(greatest, true)?])
}

/// The whole characters of the start of a text; or for the greatest, the text just after all with that start.
fn cut_text(start: &[u8], is_greatest: bool) -> Option<String> {
    let mut text = start.utf8_chunks().next()?.valid().to_owned();
    if !is_greatest {
        return Some(text);
    }
    let successor = |last: char| {
        char::from_u32(u32::from(last) + 1).filter(|next| next.len_utf8() == last.len_utf8())
    };
    let next = std::iter::from_fn(|| text.pop()).find_map(successor)?;
    text.push(next);
    Some(text)
}

/// Thrift's `Statistics`.
pub fn statistics(leaf: &Leaf, pages: &[PageSummary]) -> Fields {
    use field_ids::statistics::{ARE_EXACT, BOUNDS, NAN_COUNT, NULL_COUNT, OLD_BOUNDS};

    let nulls = pages.iter().map(|page| i64::from(page.nulls)).sum();
    let mut fields = Fields::from([(NULL_COUNT, Value::I64(nulls))]);
    if let Some(Domain::Float(_)) = leaf.domain() {
        fields.insert(NAN_COUNT, Value::I64(pages.iter().map(|page| page.nans as i64).sum()));
    }
    let all = pages.iter().filter_map(|page| page.bounds.as_ref());
    let least = all.clone().map(|[least, _]| least).min_by_key(|own| leaf.key(&own.0));
    let greatest = all.map(|[_, greatest]| greatest).max_by_key(|own| leaf.key(&own.0));
    let bounds = least.zip(greatest).and_then(|both| stored_bounds(leaf, both.into()));
    // Old readers know only the fields that compare all numbers as signed.
    let is_signed_number = matches!(leaf.domain(), Some(Domain::Signed(_) | Domain::Float(_)))
        && leaf.stored.physical_type() != Physical::FIXED_LEN_BYTE_ARRAY;
    for (end, (bound, is_exact)) in bounds.into_iter().flatten().enumerate() {
        fields.extend(is_signed_number.then(|| (OLD_BOUNDS[end], Value::Binary(bound.clone()))));
        fields
            .extend([(BOUNDS[end], Value::Binary(bound)), (ARE_EXACT[end], Value::Bool(is_exact))]);
    }
    fields
}

/// Thrift's `ColumnIndex`. `None` unless each page with values has bounds that hold for all of them.
pub fn column_index(leaf: &Leaf, pages: &[PageSummary]) -> Option<Fields> {
    use field_ids::column_index::{BOUNDARY_ORDER, BOUNDS, NULL_COUNTS, NULL_PAGES};
    // The values of `BoundaryOrder`.
    const UNORDERED: i32 = 0;
    const ASCENDING: i32 = 1;
    const DESCENDING: i32 = 2;

    let of_page = |page: &PageSummary| match &page.bounds {
        _ if page.nans > 0 => None,
        None => (page.nulls == page.entries).then_some(None),
        Some(bounds) => stored_bounds(leaf, bounds.each_ref()).map(Some),
    };
    let bounds: Vec<Option<[Stored; 2]>> = pages.iter().map(of_page).collect::<Option<_>>()?;
    let keys = Vec::from_iter(
        bounds.iter().flatten().map(|both| both.each_ref().map(|(bound, _)| leaf.key(bound))),
    );
    let order = if keys.is_sorted_by(|a, b| a[0] <= b[0] && a[1] <= b[1]) {
        ASCENDING
    } else if keys.is_sorted_by(|a, b| a[0] >= b[0] && a[1] >= b[1]) {
        DESCENDING
    } else {
        UNORDERED
    };
    let ends = [0, 1].map(|end| {
        let bound = |both: &Option<[Stored; 2]>| {
            Value::Binary(both.as_ref().map(|both| both[end].0.clone()).unwrap_or_default())
        };
        (BOUNDS[end], Value::List(bounds.iter().map(bound).collect()))
    });
    let others = [
        (NULL_PAGES, Value::List(bounds.iter().map(|both| Value::Bool(both.is_none())).collect())),
        (BOUNDARY_ORDER, Value::I32(order)),
        (
            NULL_COUNTS,
            Value::List(pages.iter().map(|page| Value::I64(page.nulls.into())).collect()),
        ),
    ];
    leaf.domain().map(|_| ends.into_iter().chain(others).collect())
}
