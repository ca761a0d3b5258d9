//! Filters from the text of a `WHERE` clause.

use std::cmp::Ordering;
use std::str::FromStr;
use std::thread;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::build::{Check, Filter, FilterColumn, Operand};
use super::cast::cast;
use super::literal::{Literal, Value};
use super::pattern::Pattern;
use super::texts::compare_literals;
use crate::error::Error;

const SUPPORTED: &str = "a filter has comparisons, BETWEEN, IN, IS NULL, LIKE, starts_with, ends_with, contains, AND, OR and NOT";

/// The most names, keywords and operators. The values of a list do not count.
const MAX_TERMS: usize = 200_000;
/// The parser's tree is as deep as a chain of operators is long, and is freed by recursion.
const STACK_BYTES_PER_TERM: usize = 2 << 10;
const BASE_STACK_BYTES: usize = 8 << 20;
/// Printing a tree takes far more stack than that, and nobody would read so much.
const MAX_QUOTED_TERMS: usize = 200;

/// An error is the part of the filter that cannot be run.
type Result<'a, T> = std::result::Result<T, &'a Expr>;

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> crate::error::Result<Self> {
        let tokens =
            Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(not_sql)?;
        let terms = count_terms(&tokens);
        if terms > MAX_TERMS {
            return Err(Error::InvalidArgument(format!(
                "the filter has more than {MAX_TERMS} names, keywords and operators; \
                 give long lists of values to IN"
            )));
        }
        let parser = thread::Builder::new()
            .stack_size(BASE_STACK_BYTES + terms * STACK_BYTES_PER_TERM)
            .spawn(move || parse(tokens, terms <= MAX_QUOTED_TERMS))
            .map_err(|error| Error::Internal(error.to_string()))?;
        parser.join().map_err(|_| Error::Internal("the parser of SQL panicked".into()))?
    }
}

fn not_sql(error: impl std::fmt::Display) -> Error {
    Error::InvalidArgument(format!("the filter is not valid SQL: {error}"))
}

/// Counts the tokens that can make the tree deeper. One that follows a comma cannot.
fn count_terms(tokens: &[TokenWithSpan]) -> usize {
    let mut follows_comma = false;
    let is_term = |token: &&Token| {
        let is_first = std::mem::replace(&mut follows_comma, **token == Token::Comma);
        !is_first
            && !matches!(token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    let tokens = tokens.iter().map(|token| &token.token);
    tokens.filter(|token| !matches!(token, Token::Whitespace(_))).filter(is_term).count()
}

fn parse(tokens: Vec<TokenWithSpan>, may_quote: bool) -> crate::error::Result<Filter> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let expression = parser.parse_expr().map_err(not_sql)?;
    parser.expect_token(&Token::EOF).map_err(not_sql)?;
    condition(&expression).map_err(|part| {
        let quoted = if may_quote { format!("`{part}`") } else { "a part of the filter".into() };
        Error::InvalidArgument(match part {
            Expr::Cast { .. } | Expr::TypedString(_) => format!(
                "{quoted} is not supported; a cast needs a literal that is a value of a common type, \
                 and never drops a fraction"
            ),
            _ => format!("{quoted} is not supported; {SUPPORTED}"),
        })
    })
}

/// The name in lower case and the two arguments of a call that has none of the clauses that one can have.
fn plain_call(call: &ast::Function) -> Option<(String, [&Expr; 2])> {
    use FunctionArg::Unnamed;
    use FunctionArgExpr::Expr as Argument;
    let ast::Function {
        name,
        uses_odbc_syntax: _,
        parameters: FunctionArguments::None,
        args:
            FunctionArguments::List(ast::FunctionArgumentList {
                duplicate_treatment: None,
                args,
                clauses,
            }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group,
    } = call
    else {
        return None;
    };
    let [Unnamed(Argument(column)), Unnamed(Argument(text))] = &args[..] else { return None };
    let is_plain = clauses.is_empty() && within_group.is_empty();
    is_plain.then(|| (name.to_string().to_lowercase(), [column, text]))
}

fn condition(expression: &Expr) -> Result<'_, Filter> {
    let negated_if = |negates: &bool, filter: Filter| if *negates { !filter } else { filter };
    let is = |inner, value: bool| {
        column(inner).map(|column| column.clone().is_not_null().and(column.eq(value)))
    };
    Ok(match expression {
        Expr::Nested(inner) => condition(inner)?,
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => !condition(expr)?,
        Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => Filter::all(chain(expression, op)?),
        Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => Filter::any(chain(expression, op)?),
        Expr::BinaryOp { left, op, right } => comparison(left, op, right)?.ok_or(expression)?,
        Expr::Between { expr, negated, low, high } => {
            let ends = comparison(expr, &BinaryOperator::GtEq, low)?.zip(comparison(
                expr,
                &BinaryOperator::LtEq,
                high,
            )?);
            negated_if(negated, ends.map(|(low, high)| low.and(high)).ok_or(expression)?)
        }
        Expr::InList { expr, list, negated } if literal(expr).is_ok() => {
            let is_equal = |item| comparison(expr, &BinaryOperator::Eq, item)?.ok_or(expression);
            negated_if(negated, Filter::any(list.iter().map(is_equal).collect::<Result<Vec<_>>>()?))
        }
        Expr::InList { expr, list, negated } => negated_if(
            negated,
            column(expr)?.is_in(list.iter().map(literal).collect::<Result<Vec<_>>>()?),
        ),
        Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            let escape = escape_char.as_deref().map_or(Ok("\\".into()), text)?;
            let escape = match Vec::from_iter(escape.chars())[..] {
                [] => None,
                [escape] => Some(escape),
                _ => return Err(expression),
            };
            let pattern = Pattern::parse(&text(pattern)?, escape).ok_or(expression)?;
            negated_if(negated, column(expr)?.check(Check::Like(pattern)))
        }
        Expr::Function(call) => {
            let (function, [name, part]) = plain_call(call).ok_or(expression)?;
            let test = match &*function {
                "starts_with" => FilterColumn::starts_with,
                "ends_with" => FilterColumn::ends_with,
                "contains" => FilterColumn::contains,
                _ => return Err(expression),
            };
            test(column(name)?, text(part)?)
        }
        Expr::IsNull(inner) | Expr::IsNotNull(inner) if let Ok(value) = literal(inner) => {
            Filter::constant(Some(
                (value == Literal::NULL) == matches!(expression, Expr::IsNull(_)),
            ))
        }
        Expr::IsNull(inner) => column(inner)?.is_null(),
        Expr::IsNotNull(inner) => column(inner)?.is_not_null(),
        Expr::IsTrue(inner) => is(inner, true)?,
        Expr::IsFalse(inner) => is(inner, false)?,
        Expr::IsNotTrue(inner) => !is(inner, true)?,
        Expr::IsNotFalse(inner) => !is(inner, false)?,
        _ => match operand(expression)? {
            Operand::Column(column) => column.eq(true),
            Operand::Literal(Literal(Value::Boolean(value))) => Filter::constant(Some(value)),
            Operand::Literal(Literal(Value::Null)) => Filter::constant(None),
            Operand::Literal(_) => return Err(expression),
        },
    })
}

/// The parts of `a OR b OR c`, whose tree is as deep as it is long.
fn chain<'a>(mut rest: &'a Expr, joined_by: &BinaryOperator) -> Result<'a, Vec<Filter>> {
    let mut parts = Vec::new();
    while let Expr::BinaryOp { left, op, right } = rest
        && op == joined_by
    {
        parts.push(&**right);
        rest = left;
    }
    parts.into_iter().chain([rest]).rev().map(condition).collect()
}

/// `None` for another operator, or for literals that cannot be compared.
fn comparison<'a>(
    left: &'a Expr,
    operator: &BinaryOperator,
    right: &'a Expr,
) -> Result<'a, Option<Filter>> {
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
        (Operand::Literal(left), Operand::Literal(right)) => {
            let has_null = [&left, &right].contains(&&Literal::NULL);
            let order = compare_literals([&left, &right]).filter(|_| !has_null);
            (has_null || order.is_some()).then(|| Filter::constant(order.map(forwards)))
        }
    })
}

fn operand(expression: &Expr) -> Result<'_, Operand> {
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

fn column(expression: &Expr) -> Result<'_, FilterColumn> {
    if let Operand::Column(column) = operand(expression)? { Ok(column) } else { Err(expression) }
}

fn text(expression: &Expr) -> Result<'_, String> {
    if let Literal(Value::Text(text)) = literal(expression)? { Ok(text) } else { Err(expression) }
}

fn literal(expression: &Expr) -> Result<'_, Literal> {
    let value = match expression {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
            return literal(inner);
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match literal(expr)?.0 {
            Value::Number(number) => Some(Value::Number(negate(&number))),
            Value::Unrounded(number) => Some(Value::Unrounded(negate(&number))),
            _ => None,
        },
        Expr::Value(value) => plain_value(&value.value),
        Expr::TypedString(typed) => plain_value(&typed.value.value)
            .and_then(|value| cast(value, &type_name(&typed.data_type)?)),
        Expr::Cast { expr, data_type, format: None, .. } => {
            let value = literal(expr).ok().zip(type_name(data_type));
            value.and_then(|(value, to)| cast(value.0, &to))
        }
        Expr::Interval(ast::Interval {
            value,
            leading_field,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) => {
            let unit = leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
            match literal(value)?.0 {
                Value::Text(count) | Value::Number(count) => {
                    Some(Value::Interval(format!("{count} {unit}")))
                }
                _ => None,
            }
        }
        _ => None,
    };
    value.map(Literal).ok_or(expression)
}

fn negate(number: &str) -> String {
    number.strip_prefix('-').map_or_else(|| format!("-{number}"), str::to_owned)
}

/// `None` for an array, whose type can be as deep as the filter is long.
fn type_name(data_type: &ast::DataType) -> Option<String> {
    (!matches!(data_type, ast::DataType::Array(_))).then(|| data_type.to_string())
}

fn plain_value(value: &ast::Value) -> Option<Value> {
    Some(match value {
        ast::Value::Null => Value::Null,
        ast::Value::Boolean(value) => Value::Boolean(*value),
        ast::Value::Number(number, _) => Value::Number(number.to_string()),
        ast::Value::HexStringLiteral(digits) => Value::Bytes(hex::decode(digits).ok()?),
        ast::Value::SingleQuotedString(text)
        | ast::Value::EscapedStringLiteral(text)
        | ast::Value::UnicodeStringLiteral(text)
        | ast::Value::NationalStringLiteral(text) => Value::Text(text.clone()),
        ast::Value::DollarQuotedString(quoted) => Value::Text(quoted.value.clone()),
        _ => return None,
    })
}
