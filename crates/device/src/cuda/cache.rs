//! Compiled kernels on disk. An entry is the SHA-256 of a CUBIN, then the CUBIN.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use sha2::{Digest, Sha256};

use super::driver::driver_version;
use super::nvrtc::{Nvrtc, OPTIONS};
use super::{Program, precompiled};
use crate::error::Result;
use crate::{Kernels, Sources};

static ON_COMPILE: OnceLock<fn()> = OnceLock::new();

/// The compiled programs for one architecture.
#[derive(Debug)]
pub struct KernelCache {
    /// For these sources on this architecture and driver; `None` if the user has no cache folder.
    pub folder: Option<PathBuf>,
    architecture: u32,
    kernels: &'static Kernels,
    /// The sources of another crate, whose modules may include those of `kernels`.
    more_sources: Sources,
    /// Only loaded when something may have to be compiled.
    nvrtc: OnceLock<Nvrtc>,
}

fn fingerprint(sources: Sources) -> String {
    let mut hash = Sha256::new();
    sources
        .iter()
        .flat_map(|(name, text)| [name, text])
        .chain(OPTIONS)
        .for_each(|text| hash.update(text));
    format!("{:.16x}", hash.finalize())
}

impl KernelCache {
    /// `architecture` is 90 for sm_90.
    pub fn new(kernels: &'static Kernels, architecture: u32) -> Self {
        let root = env::var_os("PAGELIFT_CACHE").map(PathBuf::from);
        Self::under(
            root.or_else(|| Some(dirs::cache_dir()?.join("pagelift"))),
            kernels,
            architecture,
        )
    }

    /// The same, in a folder of the caller's choice, or in none.
    pub fn under(root: Option<PathBuf>, kernels: &'static Kernels, architecture: u32) -> Self {
        let driver_major = driver_version().map_or(0, |(major, _)| major);
        let name = format!("sm_{architecture}-cuda{driver_major}-{}", fingerprint(kernels.sources));
        Self {
            folder: root.map(|root| root.join(name)),
            architecture,
            kernels,
            more_sources: &[],
            nvrtc: OnceLock::new(),
        }
    }

    /// Has every cache of the process call `announce` before it compiles a program.
    pub fn on_compile(announce: fn()) {
        let _ = ON_COMPILE.set(announce);
    }

    /// The cache of modules that need these sources too.
    pub fn with(self, more_sources: Sources) -> Self {
        Self {
            folder: self.folder.map(|folder| folder.join(fingerprint(more_sources))),
            more_sources,
            ..self
        }
    }

    /// A program's binary, if it can be had without NVRTC. The disk comes first, since it has the
    /// replacement of a precompiled one that the driver has refused.
    pub fn compiled(&self, program: impl Into<Program>) -> Option<Vec<u8>> {
        let program = program.into();
        let precompiled = || self.precompiled(program.module).filter(|_| program.kernel.is_none());
        self.read(program).or_else(|| precompiled().map(<[u8]>::to_vec))
    }

    /// Whether a whole module has been compiled, although its entry may be damaged.
    pub(super) fn has(&self, module: &'static str) -> bool {
        self.precompiled(module).is_some()
            || self.path(module.into()).is_some_and(|path| path.exists())
    }

    /// The binary for this architecture that the build carries.
    pub fn precompiled(&self, module: &str) -> Option<&'static [u8]> {
        precompiled::find(self.kernels.binaries, module, self.architecture)
    }

    /// A program's binary. One that is missing or damaged is compiled and stored.
    pub fn binary(&self, program: impl Into<Program>) -> Result<Vec<u8>> {
        let program = program.into();
        self.compiled(program).map_or_else(|| self.compile(program), Ok)
    }

    /// Gives a program's [`Self::binary`] to `load`. If that refuses it, as a driver may the work of
    /// another machine's NVRTC, it is compiled anew. One that does not load is never kept.
    pub fn load<T>(
        &self,
        program: impl Into<Program>,
        binary: &[u8],
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let program = program.into();
        let evict = || drop(self.path(program).map(fs::remove_file));
        load(binary).or_else(|refusal| {
            evict();
            load(&self.compile(program).map_err(|_| refusal)?).inspect_err(|_| evict())
        })
    }

    /// The compiler, which is looked for once.
    pub(super) fn nvrtc(&self) -> Result<&Nvrtc> {
        if let Some(nvrtc) = self.nvrtc.get() {
            return Ok(nvrtc);
        }
        let found = Nvrtc::find(driver_version().map_or(u32::MAX, |(major, _)| major))?;
        Ok(self.nvrtc.get_or_init(|| found))
    }

    fn compile(&self, program: Program) -> Result<Vec<u8>> {
        let nvrtc = self.nvrtc()?;
        tracing::info!(%program, architecture = self.architecture, "compiling kernels");
        if let Some(announce) = ON_COMPILE.get() {
            announce();
        }
        let sources = [self.kernels.sources, self.more_sources];
        let binary = nvrtc.compile(program, &sources, self.architecture)?;
        tracing::debug!(%program, "compiled kernels");
        if let Err(error) = self.write(program, &binary) {
            tracing::warn!(%error, %program, "could not cache a compiled kernel");
        }
        Ok(binary)
    }

    fn path(&self, program: Program) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(program.file_name()))
    }

    fn read(&self, program: Program) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(program)?).ok()?;
        let (digest, binary) = entry.split_at_checked(Sha256::output_size())?;
        (Sha256::digest(binary)[..] == *digest).then(|| binary.to_vec())
    }

    /// Other processes see the whole entry or none of it.
    fn write(&self, program: Program, binary: &[u8]) -> io::Result<()> {
        let (folder, path) =
            self.folder.as_ref().zip(self.path(program)).ok_or(io::ErrorKind::NotFound)?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&Sha256::digest(binary))?;
        file.write_all(binary)?;
        // A cache that root fills for an image is read by other users.
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(path)?;
        Ok(())
    }
}
