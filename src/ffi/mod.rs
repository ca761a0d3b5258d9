//! The [Arrow C Device data interface](https://arrow.apache.org/docs/format/CDeviceDataInterface.html).
//!
//! Nothing is copied. To hand a structure over, write it to the consumer's memory, which then owns
//! it. Its schema is arrow's [`FFI_ArrowSchema`](arrow::ffi::FFI_ArrowSchema).

mod array;
mod stream;

pub use self::array::ArrowDeviceArray;
pub use self::stream::{ArrowDeviceArrayStream, error_code};
