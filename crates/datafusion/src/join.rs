//! The keys that a hash join has built, as a filter for the scan that probes it.

use datafusion::physical_plan::joins::key_range_bitmap::KeyRangeBitmap;
use pagelift::Filter;

/// Each file binds the filter anew, and each row searches its ranges.
const MAX_RANGES: usize = 1024;

/// It keeps every row whose integer may be among the keys, and nulls, which some joins match.
pub fn may_match(column: &str, keys: &KeyRangeBitmap) -> Filter {
    let ranges = cover(|low, high| keys.may_contain_range(low as u64, high as u64));
    let between = ranges.into_iter().map(|(low, high)| Filter::column(column).between(low, high));
    Filter::any(between.chain([Filter::column(column).is_null()]))
}

/// Halves all integers until further halves would be too many. Both ends of a range are in it.
fn cover(has_key: impl Fn(i64, i64) -> bool) -> Vec<(i64, i64)> {
    let mut ranges = vec![(i64::MIN, i64::MAX)];
    for bit in (0..i64::BITS).rev() {
        let halves = ranges.iter().flat_map(|&(low, high)| {
            let upper = low.wrapping_add(1 << bit);
            [(low, upper - 1), (upper, high)]
        });
        let kept: Vec<_> = halves.filter(|&(low, high)| has_key(low, high)).collect();
        if kept.len() > MAX_RANGES {
            break;
        }
        ranges = kept;
    }
    let runs = ranges.chunk_by(|before, after| before.1 + 1 == after.0);
    runs.map(|run| (run[0].0, run[run.len() - 1].1)).collect()
}
