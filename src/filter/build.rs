//! A filter as the caller writes it.

use std::cmp::Ordering;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::literal::Literal;
use super::pattern::Pattern;
use crate::error::{Error, Result};

/// Which results of a comparison pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orderings {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Orderings {
    pub fn of(holds: fn(Ordering) -> bool) -> Self {
        Self {
            less: holds(Ordering::Less),
            equal: holds(Ordering::Equal),
            greater: holds(Ordering::Greater),
        }
    }

    pub fn contains(self, ordering: Ordering) -> bool {
        [self.less, self.equal, self.greater][(ordering as i8 + 1) as usize]
    }

    pub(super) fn flipped_if(self, flips: bool) -> Self {
        Self { less: self.less ^ flips, equal: self.equal ^ flips, greater: self.greater ^ flips }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Check {
    Compare(Orderings, Literal),
    CompareColumn(Orderings, String),
    In(Vec<Literal>),
    StartsWith(Vec<u8>),
    Like(Pattern),
    IsNull,
    IsNan,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Node {
    Column(String, Check),
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    /// SQL's `NULL` as a condition, which no row passes, nor its negation.
    Unknown,
}

/// A condition on rows, for [`ReadBuilder::filter`](crate::ReadBuilder::filter).
///
/// As in SQL, a comparison with a null is unknown, so is its negation, and only rows for which the
/// whole is true are kept. Floats have one zero, and one NaN that is above infinity. Strings are
/// compared by their bytes. With the `sql` feature, it also parses from a `WHERE` clause's text.
///
/// ```
/// use pagelift::Filter;
///
/// let quick = Filter::column("l_shipmode").is_in(["AIR", "MAIL"]);
/// let filter = Filter::column("l_quantity").lt(24).and(!quick);
/// assert_eq!(filter.columns(), ["l_quantity", "l_shipmode"]);
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Filter(pub(super) Node);

impl Filter {
    /// Starts a condition on a column, or on a field inside structs such as `event.user.id`. It
    /// need not be among those that are read.
    pub fn column(name: impl Into<String>) -> FilterColumn {
        FilterColumn(name.into())
    }

    /// The same for every row: true, false, or with `None` unknown.
    pub fn constant(value: Option<bool>) -> Self {
        Self(match value {
            Some(true) => Node::All(Vec::new()),
            Some(false) => Node::Any(Vec::new()),
            None => Node::Unknown,
        })
    }

    /// True where all of these are; of none, always.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        let parts = |Self(node)| if let Node::All(parts) = node { parts } else { vec![node] };
        Self(Node::All(filters.into_iter().flat_map(parts).collect()))
    }

    /// True where any of these is; of none, never.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        let parts = |Self(node)| if let Node::Any(parts) = node { parts } else { vec![node] };
        Self(Node::Any(filters.into_iter().flat_map(parts).collect()))
    }

    /// SQL's `AND`.
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// SQL's `OR`.
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// The columns that it names, sorted, each once.
    pub fn columns(&self) -> Vec<&str> {
        let (mut names, mut nodes) = (Vec::new(), vec![&self.0]);
        while let Some(node) = nodes.pop() {
            match node {
                Node::Column(name, Check::CompareColumn(_, other)) => {
                    names.extend([&**name, other])
                }
                Node::Column(name, _) => names.push(name),
                Node::All(parts) | Node::Any(parts) => nodes.extend(parts),
                Node::Not(inner) => nodes.push(inner),
                Node::Unknown => {}
            }
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(match self.0 {
            Node::Not(inner) => *inner,
            node => Node::Not(Box::new(node)),
        })
    }
}

/// What a column is compared with. Any [`Literal`] converts into one, and so does another column of
/// the same type.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Operand {
    /// The same value for all rows.
    Literal(Literal),
    /// The value in the same row.
    Column(FilterColumn),
}

impl<T: Into<Literal>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self::Literal(value.into())
    }
}

impl From<FilterColumn> for Operand {
    fn from(column: FilterColumn) -> Self {
        Self::Column(column)
    }
}

/// A column in a filter, from [`Filter::column`].
#[derive(Debug, Clone)]
#[must_use]
pub struct FilterColumn(String);

impl FilterColumn {
    pub(super) fn check(self, check: Check) -> Filter {
        Filter(Node::Column(self.0, check))
    }

    /// True where `holds` is for the order of this column's value against the other.
    pub(super) fn compare(self, holds: fn(Ordering) -> bool, other: impl Into<Operand>) -> Filter {
        self.check(match other.into() {
            Operand::Literal(literal) => Check::Compare(Orderings::of(holds), literal),
            Operand::Column(Self(name)) => Check::CompareColumn(Orderings::of(holds), name),
        })
    }

    /// `=`
    pub fn eq(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_eq, other)
    }

    /// `<>`
    pub fn ne(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_ne, other)
    }

    /// `<`
    pub fn lt(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_lt, other)
    }

    /// `<=`
    pub fn le(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_le, other)
    }

    /// `>`
    pub fn gt(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_gt, other)
    }

    /// `>=`
    pub fn ge(self, other: impl Into<Operand>) -> Filter {
        self.compare(Ordering::is_ge, other)
    }

    /// `BETWEEN`, which includes both ends.
    pub fn between(self, low: impl Into<Operand>, high: impl Into<Operand>) -> Filter {
        self.clone().ge(low).and(self.le(high))
    }

    /// `IN`. Each row takes one binary search, however long the list is.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Literal>>) -> Filter {
        self.check(Check::In(values.into_iter().map(Into::into).collect()))
    }

    /// For strings and binary values.
    pub fn starts_with(self, prefix: impl AsRef<[u8]>) -> Filter {
        self.check(Check::StartsWith(prefix.as_ref().to_vec()))
    }

    /// For strings and binary values.
    pub fn ends_with(self, suffix: impl AsRef<[u8]>) -> Filter {
        self.check(Check::Like(Pattern::containing(suffix.as_ref(), true)))
    }

    /// For strings and binary values.
    pub fn contains(self, part: impl AsRef<[u8]>) -> Filter {
        self.check(Check::Like(Pattern::containing(part.as_ref(), false)))
    }

    /// `LIKE`, in which `%` stands for any characters, `_` for one, and a backslash escapes either.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the pattern ends with a backslash that escapes nothing.
    pub fn like(self, pattern: &str) -> Result<Filter> {
        let parsed = Pattern::parse(pattern, Some('\\')).ok_or_else(|| {
            Error::InvalidArgument(format!(
                "the pattern {pattern:?} ends with its escape character"
            ))
        })?;
        Ok(self.check(Check::Like(parsed)))
    }

    /// True for a NaN, and false for any other value of any type.
    pub fn is_nan(self) -> Filter {
        self.check(Check::IsNan)
    }

    /// `IS NULL`, which also takes nested columns.
    pub fn is_null(self) -> Filter {
        self.check(Check::IsNull)
    }

    /// `IS NOT NULL`
    pub fn is_not_null(self) -> Filter {
        !self.is_null()
    }
}
