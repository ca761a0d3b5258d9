//! New device arrays from the rows of others. Each step has finished when it returns.

mod conform;
mod constant;
mod copies;
mod dense;
mod dictionaries;
mod lists;
mod masked;
mod splice;
mod upload;

pub use self::conform::conform;
pub use self::copies::{Copies, ShiftedOffsets, UNCOUNTED, count_nulls};
pub use self::dense::{Dense, dense, element_type};
pub use self::dictionaries::merge_orders;
pub use self::lists::{has_fixed_sizes, list_sizes, spread};
pub use self::masked::drop_masked_nulls;
pub use self::splice::{Splice, splice, splice_all};
pub use self::upload::place;
use crate::abi::kernel::BLOCK_THREADS;

/// The thread blocks for one thread an item.
fn blocks(items: u64) -> u32 {
    items.div_ceil(BLOCK_THREADS.into()) as u32
}
