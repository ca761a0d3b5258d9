//! Loads kernels onto a card, and compiles those that are not compiled yet.

use std::collections::HashMap;
use std::num::NonZero;
use std::ptr::null_mut;
use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, RwLock};
use rayon::prelude::*;

use super::driver::{check, query};
use super::{Cuda, KernelCache, Program, api, release, sys};
use crate::Kernels;
use crate::abi::KernelId;
use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct Function {
    pub handle: sys::CUfunction,
    pub shared_bytes: u32,
}

/// What a card has loaded.
#[derive(Debug, Default)]
pub struct Loaded {
    programs: Mutex<HashMap<Program, sys::CUmodule>>,
    /// A program's lock is held while it is loaded, so that others can be compiled meanwhile.
    loading: Mutex<HashMap<Program, Arc<Mutex<()>>>>,
    functions: RwLock<HashMap<&'static str, Function>>,
}

/// Compiles the common kernels on the current thread pool, unless they are compiled. It fails if any
/// other is not compiled either, and there is no NVRTC to do so later.
pub fn check_binaries(kernels: &Kernels, cache: &KernelCache) -> Result<()> {
    let check_kernel = |&id: &KernelId| {
        if kernels.common.contains(&id) {
            cache.binary(id).map(drop)
        } else if cache.compiled(id).is_some() {
            Ok(())
        } else {
            cache.nvrtc().map(drop)
        }
    };
    let missing = kernels.modules.par_iter().filter(|&&module| cache.compiled(module).is_none());
    missing
        .flat_map(|&module| kernels.ids.par_iter().filter(move |id| id.module == module))
        .try_for_each(check_kernel)
}

impl Cuda {
    /// The first call for a kernel of this device's own crate loads it, and may have to compile it.
    pub(super) fn function(&self, kernel: KernelId) -> Result<Function> {
        let find = || self.loaded.functions.read().get(kernel.name).copied();
        if let Some(function) = find() {
            return Ok(function);
        }
        if self.kernels.modules.contains(&kernel.module) {
            let program =
                if self.cache.has(kernel.module) { kernel.module.into() } else { kernel.into() };
            self.load_once(self.kernels, program, &self.cache)?;
        }
        find().ok_or_else(|| Error::Internal(format!("{} has not been loaded", kernel.module)))
    }

    /// Starts them in order, with a thread for each core: more would hold up the first ones.
    pub(super) fn load_side_by_side(&self, kernels: &[KernelId]) {
        let is_missing = |id: &&KernelId| !self.loaded.functions.read().contains_key(id.name);
        let missing: Vec<_> = kernels.iter().filter(is_missing).collect();
        if missing.is_empty() {
            return;
        }
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(missing.len());
        let missing = Mutex::new(missing.into_iter());
        let next = || missing.lock().next();
        // A kernel that fails here fails again at its launch, which has a caller to tell.
        let work = || {
            while let Some(&kernel) = next()
                && self.function(kernel).is_ok()
            {}
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // The others do the work of a thread that cannot be started.
                let _ =
                    thread::Builder::new().name("pagelift-nvrtc".into()).spawn_scoped(scope, work);
            }
            work();
        });
    }

    pub(super) fn has_loaded(&self, program: Program) -> bool {
        self.loaded.programs.lock().contains_key(&program)
    }

    /// Loads a program unless it is loaded, and compiles it unless it is in the cache.
    pub(super) fn load_once(
        &self,
        kernels: &Kernels,
        program: Program,
        cache: &KernelCache,
    ) -> Result<()> {
        let lock = self.loaded.loading.lock().entry(program).or_default().clone();
        let _loading = lock.lock();
        if self.has_loaded(program) {
            return Ok(());
        }
        let names = kernels.ids.iter().filter(|&&id| program.has(id)).map(|id| id.name);
        let binary = cache.binary(program)?;
        let handle = cache.load(program, &binary, |own| self.load_binary(own, names.clone()))?;
        self.loaded.programs.lock().insert(program, handle);
        Ok(())
    }

    fn load_binary(
        &self,
        binary: &[u8],
        kernels: impl Iterator<Item = &'static str>,
    ) -> Result<sys::CUmodule> {
        // SAFETY: the binary is NVRTC's output, from the build or checked by the cache.
        let handle = unsafe { call!(self, cuModuleLoadData(out, binary.as_ptr().cast())) }?;
        for kernel in kernels {
            let (name, size_name) = (format!("{kernel}\0"), format!("{kernel}_shared_bytes\0"));
            // SAFETY: the names end in a zero, `KERNEL` defines the second as a `u32`, and a copy to
            // pageable memory is complete when it returns.
            let function = unsafe {
                let function = call!(self, cuModuleGetFunction(out, handle, name.as_ptr().cast()))?;
                let size = call!(
                    self,
                    cuModuleGetGlobal_v2(out, null_mut(), handle, size_name.as_ptr().cast())
                )?;
                let mut shared_bytes = 0u32;
                let to = (&raw mut shared_bytes).expose_provenance() as u64;
                // A copy on the default stream would wait for the caller's own work.
                call!(self, cuMemcpyAsync(to, size, size_of::<u32>(), self.freeing))?;
                let limit = sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                call!(self, cuFuncSetAttribute(function, limit, shared_bytes as i32))?;
                Function { handle: function, shared_bytes }
            };
            self.loaded.functions.write().insert(kernel, function);
        }
        Ok(handle)
    }

    /// # Safety
    /// No kernel is running, and none is launched afterwards.
    pub(super) unsafe fn unload_all(&self) {
        for &module in self.loaded.programs.lock().values() {
            // SAFETY: the handle is this card's, and its kernels are idle.
            release(unsafe { call!(self, cuModuleUnload(module)) });
        }
    }
}
