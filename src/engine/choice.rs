//! The names of the devices.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// Where an engine should run. It parses from, and prints as, `auto`, `cuda`, `cuda:N`, `cpu` or
/// `emulator`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default)]
#[non_exhaustive]
pub enum DeviceChoice {
    /// The first CUDA card if it is usable, else the CPU.
    #[default]
    Auto,
    /// The CUDA card with this ordinal.
    Cuda(usize),
    /// The `parquet` crate on all cores. Batches are then in host memory.
    Cpu,
    /// The CUDA kernels on the CPU, for tests. It needs the `emulator` feature.
    Emulator,
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Cpu => f.write_str("cpu"),
            Self::Emulator => f.write_str("emulator"),
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cuda" => Ok(Self::Cuda(0)),
            "cpu" => Ok(Self::Cpu),
            "emulator" => Ok(Self::Emulator),
            other => other
                .strip_prefix("cuda:")
                .and_then(|ordinal| ordinal.parse().ok())
                .map(Self::Cuda)
                .ok_or_else(|| {
                    Error::InvalidArgument(format!(
                        "unknown device {text:?}; expected auto, cuda, cuda:N, cpu or emulator"
                    ))
                }),
        }
    }
}
