//! The order in which zfp codes a block's coefficients: by the sum of their frequencies, then by the
//! sum of their squares.

/// Each coefficient's frequencies, as the digits of x, y and z.
const SQUARE: [u16; 16] =
    [0, 100, 10, 110, 200, 20, 210, 120, 300, 30, 220, 310, 130, 320, 230, 330];
const CUBE: [u16; 64] = [
    0, 100, 10, 1, 11, 101, 110, 200, 20, 2, 111, 210, 201, 21, 120, 102, 12, 300, 30, 3, 211, 121,
    112, 22, 202, 220, 310, 301, 31, 130, 103, 13, 122, 212, 221, 311, 131, 113, 320, 302, 32, 230,
    203, 23, 222, 321, 312, 132, 231, 213, 123, 33, 303, 330, 322, 232, 223, 133, 313, 331, 233,
    323, 332, 333,
];

/// Their places in a block, in which x varies fastest.
pub fn order(dimensions: usize) -> Vec<usize> {
    let frequencies: &[u16] = match dimensions {
        1 => &[0, 100, 200, 300],
        2 => &SQUARE,
        _ => &CUBE,
    };
    frequencies
        .iter()
        .map(|digits| usize::from(digits / 100 + digits / 10 % 10 * 4 + digits % 10 * 16))
        .collect()
}

pub fn declarations() -> String {
    let array = |dimensions| {
        let places: Vec<_> = order(dimensions).iter().map(usize::to_string).collect();
        format!("constexpr u8 kZfpOrder{dimensions}[] = {{{}}};\n", places.join(", "))
    };
    array(2) + &array(3)
}
