//! Runs its own CUDA kernel over pagelift's buffers: TPC-H's sixth query, with the filter pushed
//! into the read. It needs a card, and NVRTC on the library path.
//!
//!     cargo run --release --example kernel -- [LINEITEM]

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use pagelift::{DeviceChoice, Engine, Filter, StreamHandle};

const SOURCE: &str = r#"
extern "C" __global__ void add_products(const long long* prices, const long long* discounts,
                                        unsigned rows, unsigned long long* total) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < rows) atomicAdd(total, prices[row] * discounts[row]);
}"#;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).unwrap_or("datasets/lineitem.parquet".into());
    let engine = Engine::builder().device(DeviceChoice::Cuda(0)).build()?;
    // Both use the card's primary context, so addresses mean the same to them.
    let context = CudaContext::new(0)?;
    let kernel =
        context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("add_products")?;
    let stream = context.new_stream()?;
    let mut total = stream.alloc_zeros::<u64>(1)?;

    let filter = Filter::all([
        Filter::column("l_shipdate").between("1994-01-01", "1994-12-31"),
        Filter::column("l_discount").between(0.05, 0.07),
        Filter::column("l_quantity").lt(24),
    ]);
    let read = engine
        .read([path])
        .columns(["l_extendedprice", "l_discount"])
        .narrow_decimals(true)
        .filter(filter);
    // SAFETY: the stream outlives every batch.
    let read = unsafe { read.stream(StreamHandle::from_raw(stream.cu_stream().cast())) };
    for batch in read.build()? {
        let batch = batch?;
        for column in batch.columns() {
            assert!(column.data_type().primitive_width() == Some(8) && column.null_count() == 0);
        }
        let [prices, discounts] =
            [0, 1].map(|column| batch.columns()[column].buffers()[0].span().address());
        let rows = batch.num_rows() as u32;
        let mut launch = stream.launch_builder(&kernel);
        // SAFETY: both buffers have a value for each row. They are freed in the stream's order, so
        // the batch may be dropped before the kernel has run.
        unsafe {
            launch
                .arg(&prices)
                .arg(&discounts)
                .arg(&rows)
                .arg(&mut total)
                .launch(LaunchConfig::for_num_elems(rows))
        }?;
    }
    let revenue = stream.clone_dtoh(&total)?[0];
    println!("revenue {}.{:04}", revenue / 10_000, revenue % 10_000);
    Ok(())
}
