//! A filter that is bound to the columns of a read.
//!
//! Negations are moved to the tests. Above those, unknown then counts as false, so two values do.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;

use super::build::{Check, Filter, Node, Orderings};
use super::key::{Domain, Place};
use super::literal::Literal;
use super::pattern::Pattern;
use super::set::{KeySet, prefix_end};
use super::texts::{is_typed, passing_texts};
use crate::abi::select::ANY_RUN;
use crate::error::{Error, Result};
use crate::schema::value_type;

/// Columns are named by their places in the read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Test {
    /// In a column without a domain, every value has the empty key.
    Values { column: usize, keys: KeySet, passes_null: bool },
    /// A null fails.
    Columns { columns: [usize; 2], orderings: Orderings },
    /// A null fails.
    Like { column: usize, pattern: Pattern, is_negated: bool },
}

impl Test {
    /// The column that it looks at, unless it compares two.
    pub fn column(&self) -> Option<usize> {
        match *self {
            Self::Values { column, .. } | Self::Like { column, .. } => Some(column),
            Self::Columns { .. } => None,
        }
    }
}

/// What a name in a filter stands for.
#[derive(Debug, Clone, Copy)]
pub struct Subject<'a> {
    pub column: usize,
    pub data_type: &'a DataType,
    /// All values of a column that is the names of partition folders, and none of any other.
    pub texts: &'a [String],
}

type Finder<'a> = dyn Fn(&str) -> Option<Subject<'a>> + 'a;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Predicate {
    Test(Test),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
}

impl Predicate {
    /// A test of a name that `find` does not know passes every row.
    pub fn bind(filter: &Filter, find: &Finder) -> Result<Self> {
        Self::of_node(&filter.0, false, find)
    }

    fn of_node(node: &Node, is_negated: bool, find: &Finder) -> Result<Self> {
        let (parts, needs_all) = match node {
            Node::Column(name, check) => {
                let bind = |subject| bind_test(name, subject, check, is_negated, find);
                return find(name).map_or(Ok(Self::All(Vec::new())), bind);
            }
            Node::Unknown => return Ok(Self::Any(Vec::new())),
            Node::Not(inner) => return Self::of_node(inner, !is_negated, find),
            Node::All(parts) => (parts, !is_negated),
            Node::Any(parts) => (parts, is_negated),
        };
        let parts = parts.iter().map(|part| Self::of_node(part, is_negated, find));
        Ok(Self::join(parts.collect::<Result<_>>()?, needs_all))
    }

    /// Tests of one column become one.
    fn join(mut parts: Vec<Self>, needs_all: bool) -> Self {
        let (mut by_column, mut others) = (BTreeMap::<usize, (Vec<_>, usize)>::new(), Vec::new());
        while let Some(part) = parts.pop() {
            match part {
                Self::All(inner) if needs_all => parts.extend(inner),
                Self::Any(inner) if !needs_all => parts.extend(inner),
                Self::Test(Test::Values { column, keys, passes_null }) => {
                    let (sets, nulls) = by_column.entry(column).or_default();
                    sets.push(keys);
                    *nulls += usize::from(passes_null);
                }
                other => others.push(other),
            }
        }
        let merged = by_column.into_iter().map(|(column, (sets, nulls))| {
            let count = if needs_all { sets.len() } else { 1 };
            Self::Test(Test::Values {
                column,
                keys: KeySet::in_at_least(count, sets),
                passes_null: nulls >= count,
            })
        });
        let mut parts: Vec<_> = merged.chain(others).collect();
        match parts.len() {
            1 => parts.remove(0),
            _ if needs_all => Self::All(parts),
            _ => Self::Any(parts),
        }
    }

    /// The rows that pass, in any form, from those of each test. `join(parts, true)` gives the rows
    /// that are in all of the parts, and `join(parts, false)` those that are in any.
    pub fn fold<T>(
        &self,
        test: &mut impl FnMut(&Test) -> Result<T>,
        join: &impl Fn(Vec<T>, bool) -> T,
    ) -> Result<T> {
        match self {
            Self::Test(own) => test(own),
            Self::All(parts) | Self::Any(parts) => {
                let parts =
                    parts.iter().map(|part| part.fold(test, join)).collect::<Result<_>>()?;
                Ok(join(parts, matches!(self, Self::All(_))))
            }
        }
    }

    /// In ascending order, each once.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = match self {
            Self::Test(Test::Values { column, .. } | Test::Like { column, .. }) => vec![*column],
            Self::Test(Test::Columns { columns, .. }) => columns.to_vec(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::columns).collect(),
        };
        columns.sort_unstable();
        columns.dedup();
        columns
    }
}

fn bind_test(
    name: &str,
    Subject { column, data_type, texts }: Subject,
    check: &Check,
    is_negated: bool,
    find: &Finder,
) -> Result<Predicate> {
    let data_type = value_type(data_type);
    let refuse = |what: &str| {
        Error::InvalidArgument(format!("column {name:?} is {data_type}, which {what}"))
    };
    let place = |literal: &Literal| {
        let hint = match data_type {
            DataType::Timestamp(_, Some(_)) => {
                "; a time that its zone skips or repeats needs an offset"
            }
            _ => "",
        };
        literal
            .place(data_type)
            .ok_or_else(|| refuse(&format!("cannot be compared with {}{hint}", literal.describe())))
    };
    let is_read_as = |literal: &&Literal| !texts.is_empty() && is_typed(literal);
    let refuse_texts =
        |what: String| Error::InvalidArgument(format!("the partition column {name:?} {what}"));
    let values = |keys, passes_null| Predicate::Test(Test::Values { column, keys, passes_null });
    let never = values(KeySet::default(), false);
    let keys = match check {
        _ if matches!(
            data_type,
            DataType::Union(..) | DataType::RunEndEncoded(..) | DataType::Dictionary(..)
        ) =>
        {
            return Err(refuse("a filter does not take"));
        }
        Check::IsNull => KeySet::default(),
        _ if data_type.is_null() => return Ok(never),
        Check::Compare(_, literal) if *literal == Literal::NULL => return Ok(never),
        Check::Compare(orderings, literal) if is_read_as(&literal) => {
            let compared = |mut places: Vec<Place>| KeySet::compared(*orderings, places.remove(0));
            passing_texts(texts, &[literal], compared).map_err(refuse_texts)?
        }
        Check::Compare(orderings, literal) => KeySet::compared(*orderings, place(literal)?),
        Check::In(literals) => {
            let present = literals.iter().filter(|literal| **literal != Literal::NULL);
            let (typed, plain): (Vec<_>, Vec<_>) = present.partition(is_read_as);
            let listed = |places: Vec<Place>| {
                KeySet::of_keys(places.into_iter().filter_map(Place::exact).collect())
            };
            let mut keys = listed(plain.into_iter().map(place).collect::<Result<_>>()?);
            if !typed.is_empty() {
                let of_texts = passing_texts(texts, &typed, listed).map_err(refuse_texts)?;
                keys = KeySet::in_at_least(1, vec![keys, of_texts]);
            }
            if is_negated && literals.contains(&Literal::NULL) {
                return Ok(never);
            }
            keys
        }
        Check::IsNan => {
            KeySet::of_keys(Domain::of(data_type).and_then(Domain::nan).into_iter().collect())
        }
        Check::StartsWith(_) | Check::Like(_) if Domain::of(data_type) != Some(Domain::Bytes) => {
            return Err(refuse("has no prefix or pattern to match"));
        }
        Check::StartsWith(prefix) => KeySet::range(prefix.clone(), prefix_end(prefix)),
        Check::Like(pattern) => {
            let (prefix, rest) = pattern.prefix();
            let prefixed = KeySet::range(prefix.clone(), prefix_end(&prefix));
            match rest {
                [] => KeySet::of_keys(vec![prefix]),
                [ANY_RUN] => prefixed,
                _ => {
                    let pattern =
                        if data_type.is_string() { pattern.clone() } else { pattern.for_binary() };
                    let like = Predicate::Test(Test::Like { column, pattern, is_negated });
                    // The prefix is what statistics can prune by.
                    let by_prefix = values(prefixed.flipped_if(is_negated), false);
                    return Ok(Predicate::join(vec![by_prefix, like], !is_negated));
                }
            }
        }
        Check::CompareColumn(orderings, other_name) => {
            let Some(other) = find(other_name) else { return Ok(Predicate::All(Vec::new())) };
            let other_type = value_type(other.data_type);
            return match other_type {
                DataType::Null => Ok(never),
                _ if have_like_keys(data_type, other_type) => Ok(Predicate::Test(Test::Columns {
                    columns: [column, other.column],
                    orderings: orderings.flipped_if(is_negated),
                })),
                _ => Err(refuse(&format!(
                    "cannot be compared with {other_name:?}, which is {other_type}"
                ))),
            };
        }
    };
    let passes_null = *check == Check::IsNull && !is_negated;
    Ok(values(keys.flipped_if(is_negated), passes_null))
}

fn have_like_keys(ours: &DataType, theirs: &DataType) -> bool {
    match [ours, theirs].map(Domain::of) {
        [Some(Domain::Bytes), Some(Domain::Bytes)] => true,
        [domain, _] => domain.is_some() && ours == theirs,
    }
}
