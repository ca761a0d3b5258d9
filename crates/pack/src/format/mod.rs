//! The layouts of packed data. docs/pack.md describes them.

pub mod bits;
pub mod container;
mod names;
pub mod zfp;

use std::ops::Range;

use self::container::Container;
pub use self::names::{Codec, ElementType, Passes};
use self::zfp::Zfp;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Container(Container),
    Zfp(Zfp),
}

impl Format {
    pub fn parse(start: &[u8]) -> Result<Self> {
        match start {
            _ if start.starts_with(&container::MAGIC) => {
                Container::parse(start).map(Self::Container)
            }
            _ if start.starts_with(zfp::MAGIC) => Zfp::parse(start).map(Self::Zfp),
            _ => Err(Error::BadHeader(
                "this is neither a pagelift container nor a zfp stream with a header".into(),
            )),
        }
    }

    pub fn element_type(&self) -> ElementType {
        match self {
            Self::Container(container) => container.element_type,
            Self::Zfp(zfp) => zfp.element_type,
        }
    }

    pub fn elements(&self) -> u64 {
        match self {
            Self::Container(container) => container.elements,
            Self::Zfp(zfp) => zfp.sizes.iter().product(),
        }
    }

    /// The least that packed data must have for these elements to be in it.
    pub fn least_bytes(&self, elements: &Range<u64>) -> u64 {
        match self {
            Self::Container(container) => container.chunks_start(),
            Self::Zfp(zfp) => zfp.bit_of(zfp.blocks_with(elements).end).div_ceil(8),
        }
    }
}

pub fn other_header() -> Error {
    Error::BadHeader("the data's header is damaged, or is not this plan's".into())
}

/// Cuts a range into steps of one length, but for the last.
pub fn steps(range: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    range
        .clone()
        .step_by(length as usize)
        .map(move |start| start..start.saturating_add(length).min(range.end))
}
