//! Prefix sums of many arrays on the device at once.

use crate::abi::encode::{PREFIX_TILE, PrefixTask};
use crate::abi::{Ptr, kernel};
use crate::error::Result;
use crate::select::Workspace;
use pagelift_device::Table;

/// Queues the work that turns each array's numbers into the sums before each, and puts the total
/// after them. Until the next wait, the tasks that it returns have the totals on the device. The sums
/// have wrapped if a total has more than 32 bits.
///
/// # Safety
/// Each array is a whole allocation of the workspace's, and has a place for one more number than its count.
pub unsafe fn prefix_sums(
    arrays: impl Iterator<Item = (Ptr<u32>, u32)>,
    workspace: &Workspace,
) -> Result<Ptr<PrefixTask>> {
    let (mut by_tile, stream) = (Table::default(), workspace.stream);
    for (numbers, count) in arrays {
        let tiles = u64::from(count / PREFIX_TILE + 1);
        let task = PrefixTask {
            numbers,
            tile_sums: workspace.temporary(tiles)?,
            count: count.into(),
            total: 0,
        };
        by_tile.push(task, tiles);
    }
    let args = by_tile.send(stream)?;
    // SAFETY: each tile has its sum, and the caller vouches for the numbers.
    unsafe {
        stream.launch(kernel::sum_prefix_tiles, by_tile.blocks(), &args)?;
        stream.launch(kernel::place_prefix_tiles, args.count as u32, &args)?;
        stream.launch(kernel::write_prefixes, by_tile.blocks(), &args)?;
    }
    Ok(args.tasks)
}
