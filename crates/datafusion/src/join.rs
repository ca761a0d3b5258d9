//! The keys that a hash join has built, as a filter for the scan that probes it.

use datafusion::physical_plan::joins::key_range_bitmap::KeyRangeBitmap;
use pagelift::Filter;

/// Each file binds the filter anew, and a range costs about as much as passing on this many rows.
const ROWS_PER_RANGE: u64 = 512;
const MIN_RANGES: u64 = 64;
/// Each row searches the ranges.
const MAX_RANGES: u64 = 1 << 14;

/// It keeps every row whose integer may be among the keys, and nulls, which some joins match.
/// `None` if no filter that is worth binding to a file of `rows` would leave out many values.
pub fn may_match(column: &str, keys: &KeyRangeBitmap, rows: u64) -> Option<Filter> {
    let max_ranges = (rows / ROWS_PER_RANGE).clamp(MIN_RANGES, MAX_RANGES) as usize;
    let ranges = cover(|low, high| keys.may_contain_range(low as u64, high as u64), max_ranges);
    if !is_sparse(&ranges) {
        return None;
    }
    let between = ranges.into_iter().map(|(low, high)| Filter::column(column).between(low, high));
    Some(Filter::any(between.chain([Filter::column(column).is_null()])))
}

/// Whether sorted ranges leave out a quarter of the values between their ends, which the join
/// publishes anyway.
fn is_sparse(ranges: &[(i64, i64)]) -> bool {
    let width = |(low, high): (i64, i64)| u128::from(high.abs_diff(low)) + 1;
    let covered: u128 = ranges.iter().copied().map(width).sum();
    let ends = ranges.first().zip(ranges.last());
    ends.is_none_or(|(first, last)| 4 * covered <= 3 * width((first.0, last.1)))
}

/// Halves all integers until further halves would be too many. Both ends of a range are in it.
fn cover(has_key: impl Fn(i64, i64) -> bool, max_ranges: usize) -> Vec<(i64, i64)> {
    let mut ranges = vec![(i64::MIN, i64::MAX)];
    for bit in (0..i64::BITS).rev() {
        let halves = ranges.iter().flat_map(|&(low, high)| {
            let upper = low.wrapping_add(1 << bit);
            [(low, upper - 1), (upper, high)]
        });
        let kept: Vec<_> = halves.filter(|&(low, high)| has_key(low, high)).collect();
        if kept.len() > max_ranges {
            break;
        }
        ranges = kept;
    }
    let runs = ranges.chunk_by(|before, after| before.1 + 1 == after.0);
    runs.map(|run| (run[0].0, run[run.len() - 1].1)).collect()
}

#[cfg(test)]
mod tests {
    use super::{cover, is_sparse};

    #[test]
    fn scattered_keys_are_only_worth_a_filter_with_enough_ranges() {
        let keys: Vec<i64> = (-500..500).map(|number| 1000 * number).collect();
        let has_key = |low, high| {
            keys.get(keys.partition_point(|&key| key < low)).is_some_and(|&key| key <= high)
        };
        let fine = cover(has_key, 1000);
        assert!(fine.iter().copied().eq(keys.iter().map(|&key| (key, key))) && is_sparse(&fine));
        let coarse = cover(has_key, 999);
        assert!(
            keys.iter().all(|key| coarse.iter().any(|(low, high)| (low..=high).contains(&key)))
        );
        assert!(!is_sparse(&coarse));
    }
}
