//! What NVRTC compiles at once.

use std::fmt;

use crate::abi::KernelId;

/// A module, or one kernel of it. A kernel has the same machine code in both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Program {
    pub module: &'static str,
    /// `None` stands for all kernels of the module.
    pub kernel: Option<&'static str>,
}

impl From<&'static str> for Program {
    fn from(module: &'static str) -> Self {
        Self { module, kernel: None }
    }
}

impl From<KernelId> for Program {
    fn from(KernelId { module, name }: KernelId) -> Self {
        Self { module, kernel: Some(name) }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kernel.unwrap_or(self.module))
    }
}

impl Program {
    pub(super) fn has(self, kernel: KernelId) -> bool {
        self.module == kernel.module && self.kernel.is_none_or(|name| name == kernel.name)
    }

    /// The text that NVRTC starts from.
    pub(super) fn source(self) -> String {
        let module = format!("#include \"{}\"\n", self.module);
        match self.kernel {
            Some(name) => {
                format!("#include \"nvrtc/one_kernel.cuh\"\n{module}EXPORT_KERNEL({name})\n")
            }
            None => module,
        }
    }

    /// The name of its entry in the cache.
    pub(super) fn file_name(self) -> String {
        let module = self.module.trim_end_matches(".cu").replace('/', "-");
        match self.kernel {
            Some(name) => format!("{module}.{name}.bin"),
            None => format!("{module}.bin"),
        }
    }
}
