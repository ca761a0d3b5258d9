//! Filters from the text of a `WHERE` clause.

use std::cmp::Ordering;
use std::str::FromStr;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::build::{Filter, FilterColumn, Operand};
use super::literal::{Literal, Value};
use crate::error::{Error, Result};

const SUPPORTED: &str =
    "a filter has comparisons, BETWEEN, IN, IS NULL, LIKE 'prefix%', AND, OR and NOT";

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let mut parser = Parser::new(&GenericDialect).try_with_sql(text)?;
            let expression = parser.parse_expr()?;
            parser.expect_token(&Token::EOF).map(|_| expression)
        };
        condition(&parse().map_err(|error| {
            Error::InvalidArgument(format!("the filter is not valid SQL: {error}"))
        })?)
    }
}

fn unsupported(expression: &Expr) -> Error {
    Error::InvalidArgument(format!("`{expression}` is not supported; {SUPPORTED}"))
}

fn condition(expression: &Expr) -> Result<Filter> {
    let negated_if = |negates: &bool, filter: Filter| if *negates { !filter } else { filter };
    let is = |inner: &Expr, value: bool| {
        column(inner).map(|column| column.clone().is_not_null().and(column.eq(value)))
    };
    Ok(match expression {
        Expr::Nested(inner) => condition(inner)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => !condition(expr)?,
        Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => Filter::all(chain(expression, op)?),
        Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => Filter::any(chain(expression, op)?),
        Expr::BinaryOp { left, op, right } => {
            comparison(left, op, right)?.ok_or_else(|| unsupported(expression))?
        }
        Expr::Between { expr, negated, low, high } => {
            let ends = comparison(expr, &BinaryOperator::GtEq, low)?.zip(comparison(
                expr,
                &BinaryOperator::LtEq,
                high,
            )?);
            negated_if(
                negated,
                ends.map(|(low, high)| low.and(high)).ok_or_else(|| unsupported(expression))?,
            )
        }
        Expr::InList { expr, list, negated } => negated_if(
            negated,
            column(expr)?.is_in(list.iter().map(literal).collect::<Result<Vec<_>>>()?),
        ),
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            let escape = escape_char
                .as_deref()
                .map(text)
                .transpose()?
                .and_then(|escape| escape.chars().next());
            negated_if(
                negated,
                like(column(expr)?, &text(pattern)?, escape)
                    .ok_or_else(|| unsupported(expression))?,
            )
        }
        Expr::Function(function)
            if function.name.to_string().eq_ignore_ascii_case("starts_with") =>
        {
            let FunctionArguments::List(list) = &function.args else {
                return Err(unsupported(expression));
            };
            match &list.args[..] {
                [
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(name)),
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(prefix)),
                ] => column(name)?.starts_with(text(prefix)?),
                _ => return Err(unsupported(expression)),
            }
        }
        Expr::IsNull(inner) => column(inner)?.is_null(),
        Expr::IsNotNull(inner) => column(inner)?.is_not_null(),
        Expr::IsTrue(inner) => is(inner, true)?,
        Expr::IsFalse(inner) => is(inner, false)?,
        Expr::IsNotTrue(inner) => !is(inner, true)?,
        Expr::IsNotFalse(inner) => !is(inner, false)?,
        _ => match operand(expression)? {
            Operand::Column(column) => column.eq(true),
            Operand::Literal(Literal(Value::Boolean(value))) => negated_if(&value, Filter::any([])),
            Operand::Literal(_) => return Err(unsupported(expression)),
        },
    })
}

/// The parts of `a OR b OR c`, whose tree is as deep as it is long.
fn chain(mut rest: &Expr, joined_by: &BinaryOperator) -> Result<Vec<Filter>> {
    let mut parts = Vec::new();
    while let Expr::BinaryOp { left, op, right } = rest
        && op == joined_by
    {
        parts.push(&**right);
        rest = left;
    }
    parts.into_iter().chain([rest]).rev().map(condition).collect()
}

/// `None` for another operator, or without a column.
fn comparison(left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Option<Filter>> {
    use {BinaryOperator as B, Ordering as O};
    let [forwards, backwards]: [fn(Ordering) -> bool; 2] = match operator {
        B::Eq => [O::is_eq, O::is_eq],
        B::NotEq => [O::is_ne, O::is_ne],
        B::Lt => [O::is_lt, O::is_gt],
        B::LtEq => [O::is_le, O::is_ge],
        B::Gt => [O::is_gt, O::is_lt],
        B::GtEq => [O::is_ge, O::is_le],
        _ => return Ok(None),
    };
    Ok(match (operand(left)?, operand(right)?) {
        (Operand::Column(column), other) => Some(column.compare(forwards, other)),
        (other, Operand::Column(column)) => Some(column.compare(backwards, other)),
        _ => None,
    })
}

/// `None` if the pattern has a wildcard anywhere but at its end.
fn like(column: FilterColumn, pattern: &str, escape: Option<char>) -> Option<Filter> {
    let (mut prefix, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match next {
            _ if next == escape.unwrap_or('\\') => prefix.push(rest.next()?),
            '%' => return rest.all(|next| next == '%').then(|| column.starts_with(prefix)),
            '_' => return None,
            _ => prefix.push(next),
        }
    }
    Some(column.eq(prefix))
}

fn operand(expression: &Expr) -> Result<Operand> {
    match expression {
        Expr::Nested(inner) => operand(inner),
        Expr::Identifier(name) => Ok(Filter::column(&name.value).into()),
        Expr::CompoundIdentifier(parts) => {
            Ok(Filter::column(parts.iter().map(|part| &*part.value).collect::<Vec<_>>().join("."))
                .into())
        }
        _ => literal(expression).map(Operand::Literal),
    }
}

fn column(expression: &Expr) -> Result<FilterColumn> {
    if let Operand::Column(column) = operand(expression)? {
        Ok(column)
    } else {
        Err(unsupported(expression))
    }
}

fn text(expression: &Expr) -> Result<String> {
    if let Literal(Value::Text(text)) = literal(expression)? {
        Ok(text)
    } else {
        Err(unsupported(expression))
    }
}

fn literal(expression: &Expr) -> Result<Literal> {
    let value = match expression {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
            return literal(inner);
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match literal(expr)?.0 {
            Value::Number(number) if !number.starts_with('-') => {
                Some(Value::Number(format!("-{number}")))
            }
            _ => None,
        },
        Expr::Value(value) => plain_value(&value.value),
        // Text takes the column's type anyway.
        Expr::TypedString(typed) => plain_value(&typed.value.value),
        Expr::Cast { expr, .. } => text(expr).ok().map(Value::Text),
        Expr::Interval(ast::Interval { value, leading_field, last_field: None, .. }) => {
            let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
            Some(Value::Text(format!("{} {unit}", text(value)?)))
        }
        _ => None,
    };
    value.map(Literal).ok_or_else(|| unsupported(expression))
}

fn plain_value(value: &ast::Value) -> Option<Value> {
    Some(match value {
        ast::Value::Null => Value::Null,
        ast::Value::Boolean(value) => Value::Boolean(*value),
        ast::Value::Number(number, _) => Value::Number(number.to_string()),
        ast::Value::HexStringLiteral(digits) => Value::Bytes(hex::decode(digits).ok()?),
        other => Value::Text(other.clone().into_string()?),
    })
}
