//! What is decided once about packing some elements.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use pagelift::Engine;
use pagelift::internal::device_of;
use pagelift_device::Device;

use crate::abi::HEADER_BYTES;
use crate::abi::kernel::pack_begin;
use crate::cpu::Tuning;
use crate::error::{Error, Result, require};
use crate::format::container::Container;
use crate::format::zfp::{self, Zfp};
use crate::format::{Codec, ElementType, Format, Passes};
use crate::gpu::{self, STATE_BYTES, chunks};

const DEFAULT_SCRATCH_BUDGET: u64 = 256 << 20;

/// Settings for a [`Plan`].
#[derive(Debug, Clone)]
#[must_use]
pub struct PlanBuilder {
    codec: Codec,
    element_type: ElementType,
    shape: Vec<u64>,
    error: f64,
    rate: Option<f64>,
    tuning: Tuning,
    scratch_budget: u64,
}

impl PlanBuilder {
    /// For [`Codec::Cascaded`]. Without them, a sample of each input chooses.
    pub fn passes(mut self, passes: Passes) -> Self {
        self.tuning.passes = Some(passes);
        self
    }

    /// For [`Codec::Zstd`], from 1 to 22, and [`Codec::Deflate`], from 0 to 9.
    ///
    /// The kernels stand for level 1, and serve a plan without a level too. Any other level is
    /// compressed by the CPU's library, as [`Plan::fallback_reason`] then says.
    pub fn level(mut self, level: u32) -> Self {
        self.tuning.level = Some(level);
        self
    }

    /// Lets [`Codec::Bitplane`] move each finite float by up to this much. The default, 0, loses
    /// nothing.
    pub fn error(self, error: f64) -> Self {
        // The sum turns -0 into 0.
        Self { error: error + 0.0, ..self }
    }

    /// The bits for each value, which [`Codec::Zfp`] needs.
    pub fn rate(self, rate: f64) -> Self {
        Self { rate: Some(rate), ..self }
    }

    /// The limit on [`Plan::scratch_bytes`]; 256 MiB by default.
    pub fn scratch_budget(self, scratch_budget: u64) -> Self {
        Self { scratch_budget, ..self }
    }

    /// On a card, the first plan of a codec compiles its kernels, and caches them on disk.
    pub fn build(self, engine: &Engine) -> Result<Plan> {
        let Self { codec, element_type, ref shape, error, rate, tuning, scratch_budget } = self;
        require!(tuning.passes.is_none() || codec == Codec::Cascaded, "only cascaded takes passes");
        let has_level =
            |level| matches!((codec, level), (Codec::Zstd, 1..=22) | (Codec::Deflate, 0..=9));
        require!(
            tuning.level.is_none_or(has_level),
            "zstd takes a level from 1 to 22, deflate one from 0 to 9, and no other codec any"
        );
        require!(
            rate.is_some() == (codec == Codec::Zfp),
            "zfp needs a rate, and no other codec takes one"
        );
        let format = match rate {
            Some(rate) => {
                require!(error == 0.0, "zfp takes a rate and no error; bitplane takes an error");
                Format::Zfp(Zfp::new(element_type, shape, rate)?)
            }
            None => {
                let elements = shape.iter().fold(1, |all, &size| size.saturating_mul(all));
                Format::Container(Container { codec, element_type, elements, error }.checked()?)
            }
        };
        Plan { engine: engine.clone(), format, tuning, scratch_budget }.prepared()
    }
}

/// A codec for a number of elements of one type, on an engine's device. Make it once, and use it for
/// any data of that size, from any thread.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) engine: Engine,
    pub(crate) format: Format,
    pub(crate) tuning: Tuning,
    pub(crate) scratch_budget: u64,
}

impl Plan {
    /// So many bytes of packed data are enough for [`Self::from_header`].
    pub const HEADER_BYTES: usize = HEADER_BYTES as usize;

    /// In `shape` the first size varies fastest. Only zfp uses more than their product.
    pub fn builder(
        codec: Codec,
        element_type: ElementType,
        shape: impl IntoIterator<Item = u64>,
    ) -> PlanBuilder {
        PlanBuilder {
            codec,
            element_type,
            shape: shape.into_iter().collect(),
            error: 0.0,
            rate: None,
            tuning: Tuning::default(),
            scratch_budget: DEFAULT_SCRATCH_BUDGET,
        }
    }

    /// The plan of packed data, from its first bytes, on any device.
    pub fn from_header(engine: &Engine, start: &[u8]) -> Result<Self> {
        const _: () = assert!(zfp::MAX_HEADER_BYTES <= Plan::HEADER_BYTES);
        let format = Format::parse(start)?;
        Self {
            engine: engine.clone(),
            format,
            tuning: Tuning::default(),
            scratch_budget: DEFAULT_SCRATCH_BUDGET,
        }
        .prepared()
    }

    /// The same plan with another limit on [`Self::scratch_bytes`].
    pub fn with_scratch_budget(self, scratch_budget: u64) -> Result<Self> {
        Self { scratch_budget, ..self }.prepared()
    }

    fn prepared(self) -> Result<Self> {
        let (budget, least) = (self.scratch_budget, self.scratch_for(1));
        require!(budget >= least, "a scratch budget of {budget} bytes is too small; {least} works");
        if let Some(device) = self.device() {
            gpu::load(&**device, pack_begin)?;
            match &self.format {
                Format::Container(container) => chunks::compressor(container, self.tuning)
                    .map_or(Ok(()), |kernel| gpu::load(&**device, kernel)),
                Format::Zfp(zfp) => gpu::load(&**device, gpu::zfp::kernels(zfp)[0]),
            }?;
        }
        Ok(self)
    }

    /// How it compresses.
    pub fn codec(&self) -> Codec {
        if let Format::Container(container) = self.format { container.codec } else { Codec::Zfp }
    }

    /// Why the plan compresses on the CPU although its engine has another device, if it does.
    pub fn fallback_reason(&self) -> Option<String> {
        let (codec, reached) = (self.codec(), chunks::KERNEL_LEVEL);
        let level = self.device().and(self.tuning.level).filter(|&level| level != reached)?;
        Some(format!("the kernels compress {codec} at level {reached}, and not at level {level}"))
    }

    /// The type of its elements.
    pub fn element_type(&self) -> ElementType {
        self.format.element_type()
    }

    /// The number of its elements.
    pub fn elements(&self) -> u64 {
        self.format.elements()
    }

    /// The size of its elements.
    pub fn raw_size(&self) -> u64 {
        self.elements() * self.element_type().bytes()
    }

    /// No data packs to more, and nothing past it is touched, wherever the output starts.
    pub fn max_compressed_size(&self) -> u64 {
        match &self.format {
            Format::Container(container) => container.max_bytes(),
            Format::Zfp(zfp) => zfp.stream_bytes(),
        }
    }

    /// The device memory that one operation needs meanwhile. It is within the budget.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch_for(u64::MAX).min(self.scratch_budget)
    }

    fn scratch_for(&self, chunks: u64) -> u64 {
        match (self.device(), &self.format) {
            (None, _) => 0,
            (Some(device), Format::Container(container)) => {
                chunks::scratch_bytes(&**device, container, self.tuning, chunks)
            }
            (Some(_), Format::Zfp(_)) => STATE_BYTES,
        }
    }

    /// `None` on the CPU device.
    pub(crate) fn device(&self) -> Option<&Arc<dyn Device>> {
        device_of(&self.engine)
    }

    pub(crate) fn check_compression(&self, input_bytes: u64, output_bytes: u64) -> Result<()> {
        let (raw, most) = (self.raw_size(), self.max_compressed_size());
        require!(
            input_bytes == raw,
            "the plan is for {} {} elements, which are {raw} bytes, and the input has {input_bytes}",
            self.elements(),
            self.element_type()
        );
        require!(
            output_bytes >= most,
            "the output needs room for {most} bytes, and has {output_bytes}"
        );
        Ok(())
    }

    /// The elements, and their size.
    pub(crate) fn check_decompression(
        &self,
        packed_bytes: u64,
        range: impl RangeBounds<u64>,
        output_bytes: u64,
    ) -> Result<(Range<u64>, u64)> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.elements(),
        };
        require!(
            start <= end && end <= self.elements(),
            "the range {start}..{end} is not within the {} elements",
            self.elements()
        );
        let bytes = (end - start) * self.element_type().bytes();
        if packed_bytes < self.format.least_bytes(&(start..end)) {
            return Err(Error::Truncated);
        }
        require!(
            output_bytes >= bytes,
            "the output needs room for {bytes} bytes, and has {output_bytes}"
        );
        Ok((start..end, bytes))
    }
}
