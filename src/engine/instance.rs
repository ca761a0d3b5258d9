//! The long-lived object that holds a device's kernels, pinned ring and scratch arena.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::choice::DeviceChoice;
use super::pipeline::Pipeline;
use crate::array::{DeviceBatch, DeviceBuffer, DeviceSpan};
use crate::codec::{Codec, Decompression};
use crate::error::{Error, Result};
use crate::io::objects::Stores;
use crate::kernels::KERNELS;
use pagelift_device::cuda::Cuda;
use pagelift_device::{Device, DeviceAllocator};

const MAX_DEFAULT_BUDGET: u64 = 2 << 30;
/// Enough for the requests that a fast store needs in flight.
const DEFAULT_FETCH_LIMIT: u64 = 1 << 30;

/// Settings for an [`Engine`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct EngineBuilder {
    device: DeviceChoice,
    scratch_budget: Option<u64>,
    cache_limit: Option<u64>,
    fetch_limit: Option<u64>,
    threads: usize,
    seed: u64,
    allocator: Option<Arc<dyn DeviceAllocator>>,
    stores: Stores,
}

impl EngineBuilder {
    /// Where to run. The default is [`DeviceChoice::Auto`].
    pub fn device(self, device: DeviceChoice) -> Self {
        Self { device, ..self }
    }

    /// A hard limit on the device memory that all readers together use for compressed pages,
    /// decompressed pages, codec state and descriptors. The default is the smaller of 2 GiB and a
    /// quarter of the free memory.
    pub fn scratch_budget(self, bytes: u64) -> Self {
        Self { scratch_budget: Some(bytes), ..self }
    }

    /// How much memory of dropped batches is kept for later ones. The default is a quarter of the
    /// card.
    pub fn cache_limit(self, bytes: u64) -> Self {
        Self { cache_limit: Some(bytes), ..self }
    }

    /// How many bytes of remote files each reader holds in host memory at once; 1 GiB by default.
    /// It starts no more work while that would be exceeded, but always has one row group under way.
    pub fn fetch_limit(self, bytes: u64) -> Self {
        Self { fetch_limit: Some(bytes), ..self }
    }

    /// Takes all device memory from the caller. The engine then keeps none but its scratch arena.
    /// The CPU device does not use it.
    pub fn allocator(self, allocator: Arc<dyn DeviceAllocator>) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Reads the URLs below `root`, such as `s3://bucket`, from this store. With the `cloud`
    /// feature, other URLs get a client with the settings of the environment.
    #[cfg(feature = "object_store")]
    pub fn object_store(mut self, root: &str, store: Arc<dyn object_store::ObjectStore>) -> Self {
        self.stores.insert(root, store);
        self
    }

    /// Host threads that read files. The default, and 0, is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Decides the order in which the emulator runs streams, blocks and threads.
    pub fn emulator_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Opens the device. On CUDA, kernels that are neither precompiled nor cached on disk are
    /// compiled and cached when a read or a write first needs them.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if a device that was asked for by name cannot be used.
    pub fn build(self) -> Result<Engine> {
        let threads = ThreadPoolBuilder::new()
            .num_threads(self.threads)
            .thread_name(|index| format!("pagelift-{index}"))
            .build();
        let threads = threads.map_err(|error| Error::Internal(error.to_string()))?;
        let cuda = |ordinal| {
            threads
                .install(|| Cuda::open(&KERNELS, ordinal, self.cache_limit, self.allocator.clone()))
                .map(|cuda| Arc::new(cuda) as Arc<dyn Device>)
        };
        let (choice, device, fallback_reason) = match self.device {
            DeviceChoice::Cpu => (DeviceChoice::Cpu, None, None),
            DeviceChoice::Emulator => (DeviceChoice::Emulator, Some(self.emulator()?), None),
            DeviceChoice::Cuda(ordinal) => (self.device, Some(cuda(ordinal)?), None),
            DeviceChoice::Auto => match cuda(0) {
                Ok(device) => (DeviceChoice::Cuda(0), Some(device), None),
                Err(error) => (DeviceChoice::Cpu, None, Some(error.to_string())),
            },
        };
        tracing::info!(device = %choice, fallback_reason, "opened a device");
        let start = |device: Arc<dyn Device>| {
            let budget =
                self.scratch_budget.unwrap_or(MAX_DEFAULT_BUDGET.min(device.free_bytes()? / 4));
            Pipeline::start(device, budget, threads.current_num_threads())
        };
        let pipeline = device.map(start).transpose()?;
        Ok(Engine(Arc::new(Inner {
            choice,
            fallback_reason,
            threads: threads.into(),
            fetch_limit: self.fetch_limit.unwrap_or(DEFAULT_FETCH_LIMIT),
            pipeline,
            stores: self.stores,
        })))
    }

    #[cfg(feature = "emulator")]
    fn emulator(&self) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(pagelift_device::emulator::Emulator::new(
            &KERNELS,
            self.seed,
            self.allocator.clone(),
        )?))
    }

    #[cfg(not(feature = "emulator"))]
    fn emulator(&self) -> Result<Arc<dyn Device>> {
        let _ = self.seed;
        Err(Error::Unavailable {
            device: "the emulator".into(),
            reason: "pagelift was built without `--features emulator`".into(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Inner {
    choice: DeviceChoice,
    fallback_reason: Option<String>,
    /// Parses footers and headers; on the CPU device, also decodes.
    pub threads: Arc<ThreadPool>,
    pub fetch_limit: u64,
    /// `None` on the CPU device.
    pub pipeline: Option<Pipeline>,
    pub stores: Stores,
}

/// Memory that an engine holds on to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// The size of the scratch arena, which the first read allocates.
    pub scratch_budget: u64,
    /// Memory of dropped batches that is kept for later ones.
    pub cached_bytes: u64,
    /// Pinned host memory of dropped downloads that is kept for later ones: up to 4 GiB.
    pub cached_host_bytes: u64,
}

/// An open device. Make one and share it: clones are cheap, and any number of threads may read at
/// once.
#[derive(Debug, Clone)]
pub struct Engine(pub(super) Arc<Inner>);

impl Engine {
    /// An engine with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// The device in use: never [`DeviceChoice::Auto`].
    pub fn device(&self) -> DeviceChoice {
        self.0.choice
    }

    /// The card's product name, if the device is one.
    pub fn gpu_name(&self) -> Option<&str> {
        self.kernel_device()?.model()
    }

    /// Why [`DeviceChoice::Auto`] took the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<&str> {
        self.0.fallback_reason.as_deref()
    }

    /// All zero on the CPU device.
    pub fn memory_usage(&self) -> Result<MemoryUsage> {
        let Some(resources) = self.0.pipeline.as_ref().map(Pipeline::resources) else {
            return Ok(MemoryUsage::default());
        };
        Ok(MemoryUsage {
            scratch_budget: resources.arena.budget(),
            cached_bytes: resources.device.cached_bytes()?,
            cached_host_bytes: resources.host_pool.kept_bytes(),
        })
    }

    /// Frees the cached memory, and the scratch arena too unless a read is using it.
    pub fn trim(&self) -> Result<()> {
        self.0.pipeline.as_ref().map(Pipeline::resources).map_or(Ok(()), |resources| {
            resources.arena.trim();
            resources.host_pool.trim();
            Ok(resources.device.trim()?)
        })
    }

    /// Device memory with unspecified contents, ready for any stream. It is not part of the budget.
    pub fn allocate(&self, bytes: u64) -> Result<DeviceBuffer> {
        let Some(stream) = self.new_stream()? else {
            return Ok(DeviceBuffer::from_host(
                MutableBuffer::from_len_zeroed(bytes as usize).into(),
            ));
        };
        Ok(stream.settle(|| stream.allocate(bytes)).map(DeviceBuffer::new)?)
    }

    /// Copies bytes to new device memory, ready for any stream.
    pub fn upload(&self, bytes: &[u8]) -> Result<DeviceBuffer> {
        let Some(stream) = self.new_stream()? else {
            return Ok(DeviceBuffer::from_host(Buffer::from(bytes)));
        };
        DeviceBuffer::upload(bytes, &stream)
    }

    /// Copies a batch to the host, at the speed of the link and without validating it again.
    ///
    /// All of its buffers share one block of pinned memory, which the engine reuses once they are
    /// dropped. Copy what you keep for long.
    pub fn download(&self, batch: &DeviceBatch) -> Result<RecordBatch> {
        let Some(resources) = self.0.pipeline.as_ref().map(Pipeline::resources) else {
            return batch.download(None);
        };
        if batch.device().is_some_and(|device| Arc::ptr_eq(device, &resources.device)) {
            batch.download(Some((&*resources.streams.take()?, &resources.host_pool)))
        } else {
            batch.download(None)
        }
    }

    /// Describes a batch of `(input, output)` buffers to decompress. An output may be larger than
    /// its data. Spans may have any alignment, and each may have up to 2^31 - 1 bytes.
    pub fn decompression(
        &self,
        codec: Codec,
        buffers: impl IntoIterator<Item = (DeviceSpan, DeviceSpan)>,
    ) -> Result<Decompression> {
        Decompression::new(self.kernel_device().cloned(), codec, buffers.into_iter())
    }

    /// `None` on the CPU device.
    pub(super) fn budget(&self) -> Option<u64> {
        self.0.pipeline.as_ref().map(|pipeline| pipeline.submitter.budget())
    }

    pub(crate) fn kernel_device(&self) -> Option<&Arc<dyn Device>> {
        self.0.pipeline.as_ref().map(|pipeline| &pipeline.resources().device)
    }
}
