//! Which parts of an Arrow array have something for each row.

use arrow::array::{BufferSpec, layout};
use arrow::datatypes::{DataType, UnionMode};

/// What a buffer holds for each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slots {
    Bits,
    Bytes(u64),
    /// Of this width, with one more at the end.
    Offsets(u32),
}

impl Slots {
    /// For the first buffers of a type. Any that follow hold the bytes of strings.
    pub fn of(data_type: &DataType) -> Vec<Self> {
        let slots = |spec| match spec {
            BufferSpec::BitMap => Some(Self::Bits),
            BufferSpec::FixedWidth { byte_width, .. } => Some(Self::Bytes(byte_width as u64)),
            BufferSpec::VariableWidth | BufferSpec::AlwaysNull => None,
        };
        match (Self::offset_bytes(data_type), data_type.primitive_width()) {
            (Some(width), _) => vec![Self::Offsets(width)],
            (_, Some(width)) => vec![Self::Bytes(width as u64)],
            _ => layout(data_type).buffers.into_iter().map_while(slots).collect(),
        }
    }

    /// The width of a type's offsets, if it has one more of them than rows.
    pub fn offset_bytes(data_type: &DataType) -> Option<u32> {
        use DataType as T;
        match data_type {
            T::Utf8 | T::Binary | T::List(_) | T::Map(..) => Some(4),
            T::LargeUtf8 | T::LargeBinary | T::LargeList(_) => Some(8),
            _ => None,
        }
    }

    /// The rows of each child for one of the array's own; `None` if offsets or keys lead to them.
    pub fn child_rows(data_type: &DataType) -> Option<u64> {
        match data_type {
            DataType::Struct(_) | DataType::Union(_, UnionMode::Sparse) => Some(1),
            DataType::FixedSizeList(_, size) => Some(*size as u64),
            _ => None,
        }
    }

    /// The size of such a buffer.
    pub fn bytes(self, rows: u64) -> u64 {
        match self {
            Self::Bits => rows.div_ceil(8),
            Self::Bytes(width) => rows.saturating_mul(width),
            Self::Offsets(width) => (rows + 1).saturating_mul(width.into()),
        }
    }
}
