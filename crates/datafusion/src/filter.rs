//! DataFusion's predicates as pagelift's filters.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    self, BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, NotExpr,
};
use datafusion::physical_plan::joins::HashTableLookupExpr;
use datafusion::scalar::ScalarValue;
use pagelift::{Filter, Literal, Operand};

use crate::join::{Covers, may_match};

type Expr = Arc<dyn PhysicalExpr>;

#[derive(Debug, Clone, Default)]
pub struct Filters {
    /// The scan has promised to apply these.
    pub exact: Vec<Expr>,
    /// The plan applies these anyway, so the scan may apply any part. They include the bounds that
    /// joins and sorts publish while they run.
    pub hints: Vec<Expr>,
    pub covers: Covers,
}

impl Filters {
    pub fn all(&self) -> impl Iterator<Item = &Expr> {
        self.exact.iter().chain(&self.hints)
    }
}

/// It keeps every row for which the predicate is true.
#[derive(Debug)]
pub struct Translated {
    pub filter: Filter,
    /// Whether it keeps no others.
    pub is_exact: bool,
}

/// Only the columns of `schema` are used, by name. `None` if that leaves nothing to test. The
/// more `rows` a file has, the more closely a join's keys are followed.
pub fn translate(
    predicate: &Expr,
    schema: &Schema,
    rows: u64,
    covers: &Covers,
) -> Option<Translated> {
    Translator { schema, rows, covers }.condition(predicate, false)
}

struct Translator<'a> {
    schema: &'a Schema,
    rows: u64,
    covers: &'a Covers,
}

impl<'a> Translator<'a> {
    fn condition(&self, expr: &Expr, is_negated: bool) -> Option<Translated> {
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return self.condition(not.arg(), !is_negated);
        }
        if let Some(binary) =
            expr.downcast_ref::<BinaryExpr>().filter(|binary| binary.op().is_logic_operator())
        {
            let needs_both = (*binary.op() == Operator::And) != is_negated;
            return match [binary.left(), binary.right()]
                .map(|side| self.condition(side, is_negated))
            {
                [Some(left), Some(right)] => Some(Translated {
                    filter: if needs_both {
                        left.filter.and(right.filter)
                    } else {
                        left.filter.or(right.filter)
                    },
                    is_exact: left.is_exact && right.is_exact,
                }),
                [left, right] => left
                    .or(right)
                    .filter(|_| needs_both)
                    .map(|one| Translated { is_exact: false, ..one }),
            };
        }
        if let Some(lookup) = expr.downcast_ref::<HashTableLookupExpr>() {
            let [key] = lookup.children()[..] else { return None };
            let fits =
                |data_type: &DataType| data_type.is_integer() && *data_type != DataType::UInt64;
            let (name, _) = self.column(key).filter(|(_, own)| fits(own) && !is_negated)?;
            return Some(Translated {
                filter: may_match(name, lookup.pruning_bitmap()?, self.rows, self.covers)?,
                is_exact: false,
            });
        }
        let test = self.test(expr)?;
        // DataFusion orders NaNs by their bits, so it gets to see them all.
        let is_float = |name: &&str| {
            self.schema
                .field_with_name(name)
                .is_ok_and(|field| value_type(field.data_type()).is_floating())
        };
        let nans: Vec<_> = test
            .columns()
            .into_iter()
            .filter(is_float)
            .map(|name| Filter::column(name).eq(f64::NAN))
            .collect();
        let is_exact = nans.is_empty();
        Some(Translated {
            filter: Filter::any([if is_negated { !test } else { test }].into_iter().chain(nans)),
            is_exact,
        })
    }

    fn test(&self, expr: &Expr) -> Option<Filter> {
        let negated_if = |negates: bool, filter: Filter| if negates { !filter } else { filter };
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            let swapped = || self.comparison(binary.right(), binary.op().swap()?, binary.left());
            self.comparison(binary.left(), *binary.op(), binary.right()).or_else(swapped)
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let (name, data_type) = self.column(list.expr())?;
            let values: Option<Vec<_>> =
                list.list().iter().map(|value| literal(value, data_type)).collect();
            Some(negated_if(
                list.negated(),
                Filter::column(name).is_in(values.filter(|values| !values.is_empty())?),
            ))
        } else if let Some(like) =
            expr.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive())
        {
            let prefix = scalar(like.pattern())?
                .try_as_str()??
                .strip_suffix('%')
                .filter(|prefix| !prefix.contains(['%', '_', '\\']))?;
            Some(negated_if(
                like.negated(),
                Filter::column(self.column(like.expr())?.0).starts_with(prefix),
            ))
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            Some(Filter::column(self.column(test.arg())?.0).is_null())
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            Some(Filter::column(self.column(test.arg())?.0).is_not_null())
        } else {
            self.column(expr)
                .filter(|(_, data_type)| **data_type == DataType::Boolean)
                .map(|(name, _)| Filter::column(name).eq(true))
        }
    }

    fn comparison(&self, left: &Expr, operator: Operator, right: &Expr) -> Option<Filter> {
        let (name, data_type) = self.column(left)?;
        let other: Operand = match self.column(right) {
            Some((other, other_type)) => {
                (other_type == data_type).then(|| Filter::column(other).into())?
            }
            None => literal(right, data_type)?.into(),
        };
        let column = Filter::column(name);
        Some(match operator {
            Operator::Eq => column.eq(other),
            Operator::NotEq => column.ne(other),
            Operator::Lt => column.lt(other),
            Operator::LtEq => column.le(other),
            Operator::Gt => column.gt(other),
            Operator::GtEq => column.ge(other),
            _ => return None,
        })
    }

    /// A flat column, also under casts that change no value.
    fn column(&self, expr: &Expr) -> Option<(&'a str, &'a DataType)> {
        if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            return self
                .column(cast.expr())
                .filter(|(_, data_type)| is_lossless(data_type, value_type(cast.cast_type())));
        }
        let field = self.schema.field_with_name(expr.downcast_ref::<Column>()?.name()).ok()?;
        let data_type = value_type(field.data_type());
        let is_flat = !data_type.is_nested()
            && !matches!(
                data_type,
                DataType::Null | DataType::Interval(_) | DataType::RunEndEncoded(..)
            );
        is_flat.then_some((field.name(), data_type))
    }
}

fn scalar(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<expressions::Literal>().map(expressions::Literal::value)
}

/// To be compared with a column of this type.
fn literal(expr: &Expr, data_type: &DataType) -> Option<Literal> {
    let array = scalar(expr)?.to_array().ok()?;
    let is_nan =
        value_type(array.data_type()).is_floating() && scalar(expr)?.to_string().contains("NaN");
    (is_lossless(data_type, value_type(array.data_type())) && !is_nan)
        .then(|| Literal::from_array(&array, 0).ok())?
}

fn value_type(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { values } else { data_type }
}

/// The digits that a type can have in front of the point, and after it.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType as T;
    match *data_type {
        T::Decimal32(all, scale)
        | T::Decimal64(all, scale)
        | T::Decimal128(all, scale)
        | T::Decimal256(all, scale) => Some((i16::from(all) - i16::from(scale), scale.into())),
        _ => None,
    }
}

/// Whether a cast keeps every value, and so their order.
pub fn is_lossless(from: &DataType, to: &DataType) -> bool {
    let (from, to) = (value_type(from), value_type(to));
    let is_bytes = |data_type: &DataType| {
        data_type.is_string()
            || matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
    };
    match digits(from).zip(digits(to)) {
        Some((from, to)) => from.0 <= to.0 && from.1 <= to.1,
        None if from.is_integer() && to.is_integer() => {
            from == to || CastExpr::check_bigger_cast(to, from)
        }
        // A zone does not change which instant a timestamp is.
        None if let (DataType::Timestamp(from, Some(_)), DataType::Timestamp(to, Some(_))) =
            (from, to) =>
        {
            from == to
        }
        None => from == to || (is_bytes(from) && is_bytes(to)),
    }
}
