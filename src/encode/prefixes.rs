//! Prefix sums of many arrays on the device at once.

use crate::abi::encode::{PREFIX_TILE, PrefixTask};
use crate::abi::{Ptr, kernel};
use crate::error::Result;
use crate::select::Workspace;
use pagelift_device::Table;

/// Turns each array's numbers into the sums before each, puts the total after them, and waits for
/// the totals. The sums have wrapped if a total has more than 32 bits.
///
/// # Safety
/// Each array is the workspace's, and has a place for one more number than its count.
pub unsafe fn prefix_sums(
    arrays: impl Iterator<Item = (Ptr<u32>, u32)>,
    workspace: &Workspace,
) -> Result<Vec<u64>> {
    let (mut by_tile, mut by_array) = (Table::default(), Table::default());
    for (numbers, count) in arrays {
        let tiles = u64::from(count / PREFIX_TILE + 1);
        let task = PrefixTask {
            numbers,
            tile_sums: workspace.temporary(tiles)?,
            count: count.into(),
            total: 0,
        };
        by_tile.push(task, tiles);
        by_array.push(task, 1);
    }
    if by_array.tasks.is_empty() {
        return Ok(Vec::new());
    }
    let stream = workspace.stream;
    // SAFETY: each tile has its sum, and the caller vouches for the numbers.
    let tasks = unsafe {
        by_tile.launch(kernel::sum_prefix_tiles, stream)?;
        let tasks = by_array.launch(kernel::place_prefix_tiles, stream)?;
        by_tile.launch(kernel::write_prefixes, stream)?;
        stream.fetch(tasks, by_array.tasks.len())
    }?;
    Ok(tasks.into_iter().map(|task| task.total).collect())
}
