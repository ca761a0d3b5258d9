//! The keys that a hash join has built, as a filter for the scan that probes it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::physical_plan::joins::key_range_bitmap::KeyRangeBitmap;
use pagelift::Filter;

/// Each file binds the filter anew, and a range costs about as much as passing on this many rows.
const ROWS_PER_RANGE: u64 = 512;
const MIN_RANGES: u64 = 64;
/// Each row searches the ranges.
const MAX_RANGES: u64 = 1 << 14;

/// The covers of the joins that a scan probes. Its files share them: DataFusion counts references
/// at each look at the keys, which took 30 ms a file when 16 threads did it at once.
#[derive(Debug, Clone, Default)]
pub struct Covers(Arc<Mutex<Vec<Join>>>);

/// The keys of a join, which the scan does not keep alive, and what is known of their ranges.
type Join = (Weak<KeyRangeBitmap>, Halvings);

impl Covers {
    fn of(&self, keys: &Arc<KeyRangeBitmap>, max_ranges: usize) -> Vec<(i64, i64)> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|(own, _)| own.strong_count() > 0);
        let place = known.iter().position(|(own, _)| own.as_ptr() == Arc::as_ptr(keys));
        let place = place.unwrap_or_else(|| {
            known.push((Arc::downgrade(keys), Halvings::default()));
            known.len() - 1
        });
        known[place]
            .1
            .cover(|low, high| keys.may_contain_range(low as u64, high as u64), max_ranges)
    }
}

/// It keeps every row whose integer may be among the keys, and nulls, which some joins match.
/// `None` if no filter that is worth binding to a file of `rows` would leave out many values.
pub fn may_match(
    column: &str,
    keys: &Arc<KeyRangeBitmap>,
    rows: u64,
    covers: &Covers,
) -> Option<Filter> {
    let ranges = covers.of(keys, (rows / ROWS_PER_RANGE).clamp(MIN_RANGES, MAX_RANGES) as usize);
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

/// The ranges that have a key, after each halving of all integers that has been made so far. Both
/// ends of a range are in it.
#[derive(Debug)]
struct Halvings(Vec<Vec<(i64, i64)>>);

impl Default for Halvings {
    fn default() -> Self {
        Self(vec![vec![(i64::MIN, i64::MAX)]])
    }
}

impl Halvings {
    /// Halves the ranges until further halves would be too many. `max_ranges` is above zero.
    fn cover(&mut self, has_key: impl Fn(i64, i64) -> bool, max_ranges: usize) -> Vec<(i64, i64)> {
        let mut depth = 0;
        for bit in (0..i64::BITS).rev() {
            if depth + 1 == self.0.len() {
                let halves = self.0[depth].iter().flat_map(|&(low, high)| {
                    let upper = low.wrapping_add(1 << bit);
                    [(low, upper - 1), (upper, high)]
                });
                self.0.push(halves.filter(|&(low, high)| has_key(low, high)).collect());
            }
            if self.0[depth + 1].len() > max_ranges {
                break;
            }
            depth += 1;
        }
        let runs = self.0[depth].chunk_by(|before, after| before.1 + 1 == after.0);
        runs.map(|run| (run[0].0, run[run.len() - 1].1)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Halvings, is_sparse};

    #[test]
    fn scattered_keys_are_only_worth_a_filter_with_enough_ranges() {
        let keys: Vec<i64> = (-500..500).map(|number| 1000 * number).collect();
        let has_key = |low, high| {
            keys.get(keys.partition_point(|&key| key < low)).is_some_and(|&key| key <= high)
        };
        let mut halvings = Halvings::default();
        let coarse = halvings.cover(has_key, 999);
        let fine = halvings.cover(has_key, 1000);
        assert!(fine.iter().copied().eq(keys.iter().map(|&key| (key, key))) && is_sparse(&fine));
        assert!(
            keys.iter().all(|key| coarse.iter().any(|(low, high)| (low..=high).contains(&key)))
        );
        assert!(!is_sparse(&coarse));
        assert_eq!(halvings.cover(|_, _| panic!("the keys are looked at again"), 999), coarse);
    }
}
