//! Conditions on rows. Nothing here touches a file or a device.
//!
//! `build` and `sql` make a [`Filter`]. `predicate` binds it to a schema: `literal` and `key` turn
//! its values into byte strings that sort as the column does, and `set` merges all that it says
//! about one column. Statistics, kernels and the CPU then only compare such keys.

mod build;
#[cfg(feature = "sql")]
mod cast;
mod host;
mod key;
mod literal;
mod pattern;
mod predicate;
mod set;
#[cfg(feature = "sql")]
mod sql;
mod texts;
mod time;

pub use self::build::{Filter, FilterColumn, Operand};
pub use self::host::key_at;
pub use self::key::{Domain, Key};
pub use self::literal::Literal;
pub use self::predicate::{Predicate, Subject, Test};
pub use self::set::{KeySet, prefix_end};
