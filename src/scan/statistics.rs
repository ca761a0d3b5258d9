//! What statistics and bloom filters say about the values of a column outside any list, in
//! terms of the keys that it has in the read.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bigdecimal::num_bigint::BigInt;
use parquet::basic::{ConvertedType, Encoding, LogicalType, SortOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::{ColumnIndexMetaData as Index, PrimitiveColumnIndex};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::file::FileColumn;
use super::footer::ParquetFile;
use crate::abi::cast::NumberCast;
use crate::filter::{Domain, Key, KeySet, Test, key_at, prefix_end};
use crate::format::{ColumnTraits, Trust, Writer};
use crate::schema::{changes_bytes, value_type};

const MILLIS_PER_DAY: u32 = 86_400_000;

/// What some rows may hold.
#[derive(Debug, Clone)]
pub struct Contents {
    pub keys: KeySet,
    pub has_nulls: bool,
}

impl Contents {
    pub fn anything() -> Self {
        Self { keys: KeySet::everything(), has_nulls: true }
    }

    fn nulls() -> Self {
        Self { keys: KeySet::default(), has_nulls: true }
    }

    /// Of rows that all have the value of an array of one row. `None` is a null.
    pub fn of_value(value: Option<&ArrayRef>) -> Self {
        let Some(value) = value.filter(|value| value.logical_null_count() == 0) else {
            return Self::nulls();
        };
        let keys =
            key_at(value, 0).map_or_else(KeySet::everything, |key| KeySet::of_keys(vec![key]));
        Self { keys, has_nulls: false }
    }

    /// The keys that bounds allow, which leave NaN out.
    pub fn keys_between(
        domain: Domain,
        bounds: Option<(Key, Key)>,
        is_max_exact: bool,
        may_have_nan: bool,
    ) -> KeySet {
        let nan = domain.nan();
        match bounds.filter(|(min, max)| min <= max && Some(max) != nan.as_ref()) {
            None => KeySet::everything(),
            // Not every writer rounds a truncated maximum up.
            Some((min, max)) if domain == Domain::Bytes && !is_max_exact => {
                KeySet::range(min, prefix_end(&max))
            }
            Some((min, max)) => {
                let nan = KeySet::of_keys(nan.into_iter().filter(|_| may_have_nan).collect());
                KeySet::in_at_least(1, vec![KeySet::between(min, &max), nan])
            }
        }
    }

    pub fn may_pass(&self, test: &Test) -> bool {
        match test {
            Test::Values { keys, passes_null, .. } => {
                keys.overlaps(&self.keys) || (*passes_null && self.has_nulls)
            }
            Test::Like { pattern, is_negated, .. } => self
                .keys
                .keys()
                .is_none_or(|mut keys| keys.any(|key| pattern.matches(key) != *is_negated)),
            Test::Columns { .. } => true,
        }
    }
}

/// The statistics of a chunk or a page.
struct Recorded<'a> {
    /// The least and the greatest value, as pages store them.
    bounds: Option<(&'a [u8], &'a [u8])>,
    is_max_exact: bool,
    nulls: Option<u64>,
    nans: Option<u64>,
    rows: u64,
}

#[derive(Debug)]
pub struct StoredColumn<'a> {
    column: ColumnDescPtr,
    /// The type that it is decoded as, and the keys of that.
    data_type: &'a DataType,
    domain: Domain,
    /// The type that it has in the read, and the keys of that.
    wanted: (&'a DataType, Domain),
    /// Whether its statistics were gathered in the order of its keys, if they are of the newer kind.
    has_order: bool,
    trust: Trust,
}

impl<'a> StoredColumn<'a> {
    /// For the first leaf of a column, which is read as `wanted`. `None` if that is nested, or in a list.
    pub fn new(
        parquet: &ParquetFile,
        row_group: usize,
        chosen: &'a FileColumn,
        wanted: &'a DataType,
    ) -> Option<Self> {
        let (file, leaf) = (parquet.metadata().file_metadata(), chosen.leaves[0].index);
        let root = parquet.stored.arrow.field(chosen.root.0).data_type();
        // Any field of a struct may have been a dictionary array too.
        let is_dictionary = matches!(root, DataType::Dictionary(..) | DataType::Struct(_));
        let chunk = parquet.metadata().row_group(row_group).column(leaf);
        let mut trust = trust(parquet.writer(), chunk, is_dictionary || !parquet.stored.has_hints);
        let path = &chosen.leaves[0].path;
        // Writers disagree on whether a field counts as null where the struct around it is.
        trust.null_counts &= path.len() == 1;
        let data_type = value_type(path[path.len() - 1].data_type());
        let (column, domain) = (file.schema_descr().column(leaf), Domain::of(data_type)?);
        let order = file
            .column_orders()
            .and_then(|orders| orders.get(leaf))
            .map(|order| order.sort_order());
        let is_bytes =
            matches!(column.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
        let has_order = match (domain, order) {
            (Domain::Boolean, _) => true,
            (Domain::Signed(_) | Domain::Float(_), None) => !is_bytes,
            (
                Domain::Signed(_) | Domain::Float(_),
                Some(SortOrder::SIGNED | SortOrder::TOTAL_ORDER),
            ) => true,
            (Domain::Unsigned(_) | Domain::Bytes, Some(SortOrder::UNSIGNED)) => true,
            _ => false,
        };
        (column.max_rep_level() == 0).then_some(Self {
            column,
            data_type,
            domain,
            wanted: (value_type(wanted), Domain::of(wanted)?),
            has_order,
            trust,
        })
    }

    pub fn chunk(&self, statistics: &Statistics, rows: u64) -> Contents {
        // The older kind compares all numbers, and the bytes of anything else, as signed.
        let is_number = matches!(
            self.column.physical_type(),
            Physical::INT32 | Physical::INT64 | Physical::FLOAT | Physical::DOUBLE
        );
        let is_usable = !statistics.is_min_max_deprecated()
            || (is_number && !matches!(self.domain, Domain::Unsigned(_)));
        self.contents(Recorded {
            bounds: statistics
                .min_bytes_opt()
                .zip(statistics.max_bytes_opt())
                .filter(|_| is_usable),
            is_max_exact: statistics.max_is_exact(),
            nulls: statistics.null_count_opt(),
            nans: statistics.nan_count_opt(),
            rows,
        })
    }

    pub fn page(&self, index: &Index, page: usize, rows: u64) -> Contents {
        fn bounds<T: AsBytes>(
            index: &PrimitiveColumnIndex<T>,
            page: usize,
        ) -> Option<(&[u8], &[u8])> {
            Some((index.min_value(page)?.as_bytes(), index.max_value(page)?.as_bytes()))
        }
        let count = |counts: Option<&Vec<i64>>| u64::try_from(*counts?.get(page)?).ok();
        self.contents(Recorded {
            bounds: match index {
                Index::BOOLEAN(index) => bounds(index, page),
                Index::INT32(index) => bounds(index, page),
                Index::INT64(index) => bounds(index, page),
                Index::FLOAT(index) => bounds(index, page),
                Index::DOUBLE(index) => bounds(index, page),
                Index::INT96(_) => None,
                Index::BYTE_ARRAY(index) | Index::FIXED_LEN_BYTE_ARRAY(index) => {
                    index.min_value(page).zip(index.max_value(page))
                }
            },
            is_max_exact: false,
            // Writers have marked pages as null that only lack statistics, so the counts decide.
            nulls: count(index.null_counts()),
            nans: count(index.nan_counts()),
            rows,
        })
    }

    fn contents(&self, Recorded { bounds, is_max_exact, nulls, nans, rows }: Recorded) -> Contents {
        let (is_nullable, nulls) =
            (self.column.max_def_level() > 0, nulls.filter(|_| self.trust.null_counts));
        if is_nullable && nulls == Some(rows) {
            return Contents::nulls();
        }
        let bounds = bounds
            .filter(|_| self.has_order && self.trust.bounds)
            .and_then(|(min, max)| self.key(min).zip(self.key(max)));
        let keys = Contents::keys_between(self.wanted.1, bounds, is_max_exact, nans != Some(0));
        Contents { keys, has_nulls: is_nullable && nulls != Some(0) }
    }

    fn is_scaled(&self) -> bool {
        (self.column.physical_type(), self.data_type) == (Physical::INT32, &DataType::Date64)
    }

    /// The read's key of a value as pages store it. Every cast keeps the order of its values.
    fn key(&self, stored: &[u8]) -> Option<Key> {
        let (key, (wanted, domain)) = (self.own_key(stored)?, self.wanted);
        if !changes_bytes(self.data_type, wanted) {
            return Some(key);
        }
        let is_float = matches!(self.domain, Domain::Float(_));
        let value = if is_float { stored.to_vec() } else { self.domain.value(&key)? };
        Some(domain.key(&NumberCast::between(self.data_type, wanted)?.of_value(&value)?))
    }

    /// The key in the decoded type of the one value that has this key in the read, if that is known.
    fn uncast(&self, key: &[u8]) -> Option<Key> {
        let (wanted, domain) = self.wanted;
        if !changes_bytes(self.data_type, wanted) {
            return Some(key.to_vec());
        }
        NumberCast::between(self.data_type, wanted).filter(|cast| cast.rounds == 0)?;
        let value = NumberCast::between(wanted, self.data_type)?.of_value(&domain.value(key)?)?;
        Some(self.domain.key(&value))
    }

    fn own_key(&self, stored: &[u8]) -> Option<Key> {
        use Physical::{BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, INT64};
        let integer = match (self.domain, self.column.physical_type()) {
            (Domain::Boolean | Domain::Bytes, _) => return Some(stored.to_vec()),
            (Domain::Float(width), _) => {
                return (stored.len() == width).then(|| self.domain.key(stored));
            }
            (Domain::Unsigned(_), INT32 | INT64) => {
                BigInt::from_signed_bytes_le(&[stored, &[0]].concat())
            }
            (Domain::Signed(_), INT32 | INT64) => BigInt::from_signed_bytes_le(stored),
            (Domain::Signed(_), BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY)
                if self.data_type.is_decimal() =>
            {
                let is_cut = stored.len() < self.column.type_length().max(1) as usize;
                (!is_cut).then(|| BigInt::from_signed_bytes_be(stored))?
            }
            _ => return None,
        };
        self.domain
            .place_integer(integer * if self.is_scaled() { MILLIS_PER_DAY } else { 1 })?
            .exact()
    }

    /// The one way in which pages store the value of a key, if there is just one.
    fn stored(&self, key: &[u8]) -> Option<Vec<u8>> {
        let mut value = self.domain.value(key).filter(|_| !self.is_scaled())?;
        let width = match self.column.physical_type() {
            _ if matches!(self.domain, Domain::Bytes | Domain::Float(_)) => return Some(value),
            Physical::INT32 => 4,
            Physical::INT64 => 8,
            Physical::FIXED_LEN_BYTE_ARRAY if self.data_type.is_decimal() => {
                usize::try_from(self.column.type_length()).ok().filter(|&width| width <= 32)?
            }
            _ => return None,
        };
        let is_negative =
            matches!(self.domain, Domain::Signed(_)) && value.last()?.cast_signed() < 0;
        value.resize(width, if is_negative { u8::MAX } else { 0 });
        if self.column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY {
            value.reverse();
        }
        Some(value)
    }

    /// Whether a value, as pages store it, may be in the set.
    pub fn may_be_in(&self, stored: &[u8], keys: &KeySet) -> bool {
        self.key(stored).is_none_or(|key| keys.contains(&key))
    }

    pub fn may_hold(&self, bloom: &Sbbf, key: &[u8]) -> bool {
        self.uncast(key).and_then(|key| self.stored(&key)).is_none_or(|stored| bloom.check(&stored))
    }
}

/// `may_be_dictionary` says whether the writer may have had the column as a dictionary array.
fn trust(writer: Writer, chunk: &ColumnChunkMetaData, may_be_dictionary: bool) -> Trust {
    let (column, physical) = (chunk.column_descr(), chunk.column_type());
    let is_bytes = matches!(physical, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
    let is_indices =
        |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    writer.trust(ColumnTraits {
        is_float: matches!(physical, Physical::FLOAT | Physical::DOUBLE)
            || column.logical_type_ref() == Some(&LogicalType::Float16),
        is_unsigned: matches!(physical, Physical::INT32 | Physical::INT64)
            && column.sort_order() == SortOrder::UNSIGNED,
        is_decimal: column.converted_type() == ConvertedType::DECIMAL,
        is_bytes,
        may_be_categories: may_be_dictionary && chunk.encodings().any(is_indices),
    })
}

/// Whether nothing is known against the statistics of any column of a file.
pub fn has_true_statistics(file: &ParquetMetaData) -> bool {
    let writer = Writer::new(file.file_metadata().created_by());
    let mut chunks = file.row_groups().iter().flat_map(|group| group.columns());
    chunks.all(|chunk| trust(writer, chunk, true) == Trust { bounds: true, null_counts: true })
}
