//! Random queries with one right answer, over tables that have the columns `k`, `g` and `s`.
//!
//! `k` is unique in every table, so each limit follows a sort by it, and ties decide nothing.

use fastrand::Rng;

pub const TABLES: [&str; 3] = ["sorted", "shuffled", "few"];

fn condition(rng: &mut Rng) -> String {
    let key = rng.i32(..3000).max(0) + rng.i32(0..400);
    match rng.u8(..8) {
        0 => format!("k < {key}"),
        1 => format!("k BETWEEN {key} AND {}", key + rng.i32(0..900)),
        2 => format!("g IN ({}, {})", rng.u8(..12), rng.u8(..12)),
        3 => format!("s LIKE 'w{}%'", rng.u8(..10)),
        4 => format!("k % {} = 1", rng.u8(2..9)),
        5 => "g IS NULL".into(),
        6 => format!("NOT ({})", condition(rng)),
        _ => format!("({} OR {})", condition(rng), condition(rng)),
    }
}

/// It has the same columns, and its `k` is unique too.
fn relation(depth: u32, rng: &mut Rng) -> String {
    if depth == 0 {
        return rng.choice(TABLES).unwrap().into();
    }
    let (left, right) = (relation(depth - 1, rng), relation(rng.u32(..depth), rng));
    let select = match rng.u8(..7) {
        0 => format!("SELECT * FROM {left} a WHERE {}", condition(rng)),
        1..=3 => format!(
            "SELECT * FROM {left} a {} ORDER BY k {} LIMIT {} OFFSET {}",
            if rng.bool() { format!("WHERE {}", condition(rng)) } else { String::new() },
            ["ASC", "ASC", "DESC"][rng.usize(..3)],
            [1, 10, 60, 700][rng.usize(..4)],
            [0, 0, 7][rng.usize(..3)],
        ),
        4 | 5 => format!(
            "SELECT a.k, b.g, a.s FROM {left} a {} JOIN {right} b ON a.k = b.k",
            ["", "", "LEFT"][rng.usize(..3)]
        ),
        _ => format!(
            "SELECT * FROM {left} a WHERE {} (SELECT 1 FROM {right} b WHERE b.k = a.k)",
            ["EXISTS", "NOT EXISTS"][rng.usize(..2)]
        ),
    };
    format!("({select})")
}

pub fn any_query(rng: &mut Rng) -> String {
    let (from, other) = (relation(rng.u32(1..4), rng), relation(rng.u32(..2), rng));
    match rng.u8(..5) {
        0 => format!("SELECT g, count(*), min(k), max(s) FROM {from} q GROUP BY g"),
        1 => format!("SELECT min(k), max(k), count(g) FROM {from} q"),
        2 => format!("SELECT k, s FROM {from} q WHERE k IN (SELECT k FROM {other} r)"),
        3 => format!("SELECT q.k, r.s FROM {other} r JOIN {from} q ON q.k = r.k"),
        _ => format!("SELECT * FROM {from} q"),
    }
}
