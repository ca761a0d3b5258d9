//! Sets of keys, as the places where they start and stop.

use super::build::Orderings;
use super::key::{Key, Place};

/// The least key above `key`.
pub fn successor(key: &[u8]) -> Key {
    [key, &[0]].concat()
}

/// The least key above all that start with `prefix`, if there is one.
pub fn prefix_end(prefix: &[u8]) -> Option<Key> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// A key is in the set if an odd number of cuts are at or below it. The cuts ascend strictly.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeySet {
    cuts: Vec<Key>,
}

impl KeySet {
    /// Two equal cuts cancel out.
    fn from_cuts(mut all: Vec<Key>) -> Self {
        all.sort_unstable();
        let odd = all.chunk_by(|a, b| a == b).filter(|equal| equal.len() % 2 == 1);
        Self { cuts: odd.map(|equal| equal[0].clone()).collect() }
    }

    /// The keys that compare with a value at `place` in one of these ways.
    pub(super) fn compared(orderings: Orderings, place: Place) -> Self {
        let (equal_from, greater_from) = match place {
            Place::BelowAll => (Key::new(), Key::new()),
            Place::At(key) => (key.clone(), successor(&key)),
            Place::JustAbove(key) => (successor(&key), successor(&key)),
        };
        let Orderings { less, equal, greater } = orderings;
        let cuts =
            [(less, Key::new()), (less != equal, equal_from), (equal != greater, greater_from)];
        Self::from_cuts(
            cuts.into_iter().filter_map(|(is_cut, key)| is_cut.then_some(key)).collect(),
        )
    }

    pub fn of_keys(mut keys: Vec<Key>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self::from_cuts(keys.into_iter().flat_map(|key| [successor(&key), key]).collect())
    }

    /// From `start`, up to but without `end`, which is above it.
    pub fn range(start: Key, end: Option<Key>) -> Self {
        Self::from_cuts([start].into_iter().chain(end).collect())
    }

    /// With both ends; `min` is at most `max`.
    pub fn between(min: Key, max: &[u8]) -> Self {
        Self::range(min, Some(successor(max)))
    }

    pub fn everything() -> Self {
        Self::range(Key::new(), None)
    }

    pub fn cuts(&self) -> &[Key] {
        &self.cuts
    }

    fn cuts_up_to(&self, key: &[u8]) -> usize {
        self.cuts.partition_point(|cut| **cut <= *key)
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.cuts_up_to(key) % 2 == 1
    }

    /// It takes one search for each range of `other`.
    pub fn overlaps(&self, other: &Self) -> bool {
        other.cuts.chunks(2).any(|range| {
            let passed = self.cuts_up_to(&range[0]);
            passed % 2 == 1
                || self
                    .cuts
                    .get(passed)
                    .is_some_and(|start| range.get(1).is_none_or(|end| start < end))
        })
    }

    /// Its keys, if it is no more than a list of them.
    pub fn keys(&self) -> Option<impl Iterator<Item = &Key>> {
        let is_one_key =
            |range: &[Key]| range.get(1).and_then(|end| end.strip_suffix(&[0])) == Some(&range[0]);
        self.cuts.chunks(2).all(is_one_key).then(|| self.cuts.iter().step_by(2))
    }

    pub(super) fn flipped_if(mut self, flips: bool) -> Self {
        self.cuts.extend(flips.then(Key::new));
        Self::from_cuts(self.cuts)
    }

    /// The keys that are in at least `count` of the sets.
    pub fn in_at_least(count: usize, sets: Vec<Self>) -> Self {
        let steps = |set: Self| set.cuts.into_iter().zip([1, -1].into_iter().cycle());
        let mut steps: Vec<(Key, isize)> = sets.into_iter().flat_map(steps).collect();
        steps.sort_unstable();
        let (mut depth, mut cuts) = (0, Vec::new());
        for equal in steps.chunk_by(|a, b| a.0 == b.0) {
            depth += equal.iter().map(|(_, step)| step).sum::<isize>();
            if (depth >= count as isize) != (cuts.len() % 2 == 1) {
                cuts.push(equal[0].0.clone());
            }
        }
        Self { cuts }
    }
}
