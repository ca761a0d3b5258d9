//! Compiles the embedded kernel sources with NVRTC, which is loaded at run time.

use std::cmp::Reverse;
use std::env;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use libloading::Library;
use parking_lot::Mutex;

use super::Program;
use super::driver::unavailable;
use super::precompiled::Target;
use crate::Sources;
use crate::error::{Error, Result};

pub const OPTIONS: &[&str] = &["-std=c++20", "-default-device"];

const PATH_VARIABLE: &str = "PAGELIFT_NVRTC";
/// By the CUDA major version that they come with.
const LIBRARIES: [(u32, &str); 2] = [(13, "libnvrtc.so.13"), (12, "libnvrtc.so.12")];

static ADDED_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// An `nvrtcProgram`.
type Handle = *mut c_void;
type Strings = *const *const c_char;

/// A loaded copy of NVRTC.
#[derive(Debug)]
pub struct Nvrtc {
    /// What it was loaded by.
    pub path: PathBuf,
    library: Library,
    /// NVRTC opens this by name, which finds it outside the loader's path only if it is loaded.
    _builtins: Option<Library>,
}

/// Library folders of CUDA toolkits and of pip's packages. The empty path is the loader's own.
fn folders() -> Vec<PathBuf> {
    let variables =
        |names: [&'static str; 2]| names.into_iter().filter_map(env::var_os).map(PathBuf::from);
    let toolkits = variables(["CUDA_HOME", "CUDA_PATH"]).chain(["/usr/local/cuda".into()]);
    let programs = env::var_os("PATH").unwrap_or_default();
    let pythons = variables(["VIRTUAL_ENV", "CONDA_PREFIX"])
        .chain(env::split_paths(&programs).filter_map(|folder| Some(folder.parent()?.to_owned())))
        .chain(dirs::home_dir().map(|home| home.join(".local")));
    let packages =
        pythons.flat_map(|root| matches(&root, "lib/python3*/*-packages/nvidia/cu*/lib"));
    std::iter::once(PathBuf::new())
        .chain(ADDED_FOLDERS.lock().clone())
        .chain(toolkits.map(|root| root.join("lib64")))
        .chain(packages)
        .collect()
}

fn matches(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

impl Nvrtc {
    /// Makes [`Self::find`] look here too: a running Python knows best where its packages are.
    pub fn add_folders(folders: Vec<PathBuf>) {
        ADDED_FOLDERS.lock().extend(folders);
    }

    /// Finds the newest NVRTC whose output a driver for CUDA `driver_major` can load, since an older
    /// one may not know the card.
    pub fn find(driver_major: u32) -> Result<Self> {
        let names =
            LIBRARIES.iter().filter(|(major, _)| *major <= driver_major).map(|(_, name)| name);
        let (folders, advice) = match env::var_os(PATH_VARIABLE).map(PathBuf::from) {
            Some(path) if !path.is_dir() => {
                return Self::load(&path).map_err(|error| {
                    unavailable(format!("{PATH_VARIABLE} is {}: {error}", path.display()))
                });
            }
            Some(folder) => (vec![folder], format!("check the folder in {PATH_VARIABLE}")),
            None => {
                let package =
                    if driver_major > 12 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
                (
                    folders(),
                    format!("run `pip install {package}`, or set {PATH_VARIABLE} to its path"),
                )
            }
        };
        let paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
        let found = paths.filter_map(|path| Self::load(&path).ok());
        found.min_by_key(|nvrtc| Reverse(nvrtc.version().ok())).ok_or_else(|| {
            unavailable(format!("NVRTC, which compiles the kernels, was not found; {advice}"))
        })
    }

    fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: these are NVIDIA's libraries, whose initialisers have no preconditions.
        let open = |path: &Path| unsafe { Library::new(path) };
        let library = open(path)?;
        let beside = path
            .parent()
            .map(|folder| matches(folder, "libnvrtc-builtins.so.*"))
            .unwrap_or_default();
        Ok(Self {
            path: path.to_owned(),
            library,
            _builtins: beside.iter().find_map(|path| open(path).ok()),
        })
    }

    /// # Safety
    /// `T` is the function's type in nvrtc.h.
    unsafe fn function<T: Copy>(&self, name: &str) -> Result<T> {
        // SAFETY: each caller names `T` after the declaration in nvrtc.h.
        let symbol = unsafe { self.library.get::<T>(name) };
        symbol
            .map(|symbol| *symbol)
            .map_err(|error| unavailable(format!("{}: {error}", self.path.display())))
    }

    /// Major and minor.
    pub fn version(&self) -> Result<(i32, i32)> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the type is that in nvrtc.h.
        unsafe {
            self.function::<unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int>("nvrtcVersion")?(
                &mut major, &mut minor,
            )
        };
        Ok((major, minor))
    }

    /// Compiles a program to a CUBIN for `architecture`, which is 90 for sm_90.
    pub fn compile(
        &self,
        program: impl Into<Program>,
        sources: &[Sources],
        architecture: u32,
    ) -> Result<Vec<u8>> {
        self.compile_for(Target::Cubin(architecture), program.into(), sources, &["-lineinfo"])
    }

    /// Compiles a program for any target. PTX ends in a zero, as the driver requires.
    pub(crate) fn compile_for(
        &self,
        target: Target,
        program: Program,
        sources: &[Sources],
        more_options: &[&str],
    ) -> Result<Vec<u8>> {
        let (architecture, product) = match target {
            Target::Cubin(number) => (format!("sm_{number}"), "CUBIN"),
            Target::Ptx(number) => (format!("compute_{number}"), "PTX"),
        };
        let names = CStrings::new(sources.iter().copied().flatten().map(|(name, _)| *name))?;
        let texts = CStrings::new(sources.iter().copied().flatten().map(|(_, text)| *text))?;
        let main = CStrings::new([program.source().as_str()])?;
        let options = CStrings::new(
            OPTIONS
                .iter()
                .chain(more_options)
                .copied()
                .chain([format!("-arch={architecture}").as_str()]),
        )?;

        type Create = unsafe extern "C" fn(
            *mut Handle,
            *const c_char,
            *const c_char,
            c_int,
            Strings,
            Strings,
        ) -> c_int;
        // SAFETY: the types are those in nvrtc.h, and the strings outlive the program.
        unsafe {
            let create = self.function::<Create>("nvrtcCreateProgram")?;
            let compile = self.function::<unsafe extern "C" fn(Handle, c_int, Strings) -> c_int>(
                "nvrtcCompileProgram",
            )?;
            let destroy =
                self.function::<unsafe extern "C" fn(*mut Handle) -> c_int>("nvrtcDestroyProgram")?;
            let mut handle = null_mut();
            create(
                &mut handle,
                main.pointers[0],
                std::ptr::null(),
                texts.count(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            );
            let result = match compile(handle, options.count(), options.pointers.as_ptr()) {
                0 => self.output(handle, product),
                status => self.output(handle, "ProgramLog").and_then(|log| {
                    let log = String::from_utf8_lossy(&log);
                    Err(unavailable(format!(
                        "NVRTC gave status {status} for {program} on {architecture}: {}",
                        log.trim_end_matches('\0')
                    )))
                }),
            };
            destroy(&mut handle);
            result
        }
    }

    /// # Safety
    /// `handle` is null or alive, and `nvrtcGet{what}` fills a buffer of `nvrtcGet{what}Size`.
    unsafe fn output(&self, handle: Handle, what: &str) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the buffer has the size that NVRTC gave. A failed call leaves it empty, and is
        // not followed up.
        unsafe {
            self.function::<unsafe extern "C" fn(Handle, *mut usize) -> c_int>(&format!(
                "nvrtcGet{what}Size"
            ))?(handle, &mut size);
            let mut bytes = vec![0; size];
            if size > 0 {
                self.function::<unsafe extern "C" fn(Handle, *mut u8) -> c_int>(&format!(
                    "nvrtcGet{what}"
                ))?(handle, bytes.as_mut_ptr());
            }
            Ok(bytes)
        }
    }
}

/// A C array of C strings.
struct CStrings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl CStrings {
    fn new<'a>(strings: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let owned: Result<Vec<_>, _> = strings.into_iter().map(CString::new).collect();
        let owned = owned.map_err(|error| Error::Internal(error.to_string()))?;
        Ok(Self { pointers: owned.iter().map(|string| string.as_ptr()).collect(), _owned: owned })
    }

    fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}
