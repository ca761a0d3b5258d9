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
use crate::Sources;
use crate::error::Result;

/// The compiled modules for one architecture.
#[derive(Debug)]
pub struct KernelCache {
    /// For these sources on this architecture and driver; `None` if the user has no cache folder.
    pub folder: Option<PathBuf>,
    architecture: u32,
    /// Those of each crate.
    sources: Vec<Sources>,
    /// Only loaded when something has to be compiled.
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
    pub fn new(sources: Sources, architecture: u32) -> Self {
        let root = env::var_os("PAGELIFT_CACHE").map(PathBuf::from);
        Self::under(
            root.or_else(|| Some(dirs::cache_dir()?.join("pagelift"))),
            sources,
            architecture,
        )
    }

    /// The same, in a folder of the caller's choice, or in none.
    pub fn under(root: Option<PathBuf>, sources: Sources, architecture: u32) -> Self {
        let driver_major = driver_version().map_or(0, |(major, _)| major);
        let name = format!("sm_{architecture}-cuda{driver_major}-{}", fingerprint(sources));
        Self {
            folder: root.map(|root| root.join(name)),
            architecture,
            sources: vec![sources],
            nvrtc: OnceLock::new(),
        }
    }

    /// The cache of modules that need these sources too.
    pub fn with(self, more_sources: Sources) -> Self {
        Self {
            folder: self.folder.map(|folder| folder.join(fingerprint(more_sources))),
            sources: [self.sources, vec![more_sources]].concat(),
            ..self
        }
    }

    /// Whether these can be loaded without NVRTC.
    pub fn has_all(&self, modules: &[&str]) -> bool {
        modules.iter().all(|module| self.read(module).is_some())
    }

    /// A module's CUBIN. One that is missing or damaged is compiled and stored.
    pub fn binary(&self, module: &str) -> Result<Vec<u8>> {
        self.read(module).map_or_else(|| self.compile(module), Ok)
    }

    /// Gives a module's [`Self::binary`] to `load`. If that refuses it, as a driver may the work of
    /// another machine's NVRTC, it is compiled anew. One that does not load is never kept.
    pub fn load<T>(
        &self,
        module: &str,
        binary: &[u8],
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let evict = || drop(self.path(module).map(fs::remove_file));
        load(binary).or_else(|refusal| {
            evict();
            load(&self.compile(module).map_err(|_| refusal)?).inspect_err(|_| evict())
        })
    }

    fn compile(&self, module: &str) -> Result<Vec<u8>> {
        let nvrtc = match self.nvrtc.get() {
            Some(nvrtc) => nvrtc,
            None => {
                let found = Nvrtc::find(driver_version().map_or(u32::MAX, |(major, _)| major))?;
                self.nvrtc.get_or_init(|| found)
            }
        };
        let binary = nvrtc.compile(module, &self.sources, self.architecture)?;
        if let Err(error) = self.write(module, &binary) {
            tracing::warn!(%error, module, "could not cache a compiled kernel");
        }
        Ok(binary)
    }

    fn path(&self, module: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(module.replace('/', "-")).with_extension("bin"))
    }

    fn read(&self, module: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(module)?).ok()?;
        let (digest, binary) = entry.split_at_checked(Sha256::output_size())?;
        (Sha256::digest(binary)[..] == *digest).then(|| binary.to_vec())
    }

    /// Other processes see the whole entry or none of it.
    fn write(&self, module: &str, binary: &[u8]) -> io::Result<()> {
        let (folder, path) =
            self.folder.as_ref().zip(self.path(module)).ok_or(io::ErrorKind::NotFound)?;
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
