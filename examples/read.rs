//! Reads two columns onto the device, batch by batch, and looks at their buffers.
//!
//!     cargo run --example read

use pagelift::Engine;
use pagelift::arrow::array::AsArray;

fn main() -> pagelift::Result<()> {
    let engine = Engine::builder().scratch_budget(64 << 20).build()?;
    println!("reading on {}", engine.device());

    let read = engine.read(["datasets/lineitem.parquet"]).columns(["l_orderkey", "l_comment"]);
    for batch in read.batch_rows(4096).build()? {
        let batch = batch?;
        // This address is what your own kernel takes.
        let keys = batch.columns()[0].buffers()[0].span();
        println!(
            "{} rows; keys are the {} bytes at {:#x}",
            batch.num_rows(),
            keys.len(),
            keys.address()
        );

        let comments = batch.columns()[1].to_host()?;
        println!("  the first comment is {:?}", comments.as_string_view().value(0));
    }
    Ok(())
}
