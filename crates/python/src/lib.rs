//! `pagelift._native`: what the Python package in `python/pagelift` builds on. `_native.pyi` there
//! has the signatures.

// Each module imports only from those above it.
mod errors;

mod process;

mod capsules;

mod release;

mod dlpack;

mod tensor;

mod column;

mod filter;

mod table;

mod storage;

mod inputs;

mod options;

mod read;

mod decompress;

mod engine;

mod write;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        capsules::{Field, HostArray, Schema},
        column::Column,
        engine::{Engine, add_nvrtc_folders, card_count},
        filter::Filter,
        options::FooterCache,
        read::{Batches, Read},
        table::Table,
        tensor::Tensor,
        write::Writer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
