//! Runs SQL over Parquet files, with pagelift as the scan.
//!
//!     cargo run --example sql -- "SELECT count(*) FROM 'datasets/lineitem.parquet' WHERE l_quantity < 24"

use clap::Parser;
use datafusion::prelude::SessionContext;
use pagelift::{DeviceChoice, Engine};

/// Runs SQL statements in order. A path in single quotes is a table.
#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    statements: Vec<String>,
    /// auto, cuda, cuda:N or cpu
    #[arg(long, default_value_t)]
    device: DeviceChoice,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { statements, device } = Arguments::parse();
    let (context, engine) =
        (SessionContext::new().enable_url_table(), Engine::builder().device(device).build()?);
    eprintln!("scanning on {}", engine.device());
    pagelift_datafusion::register(&context, engine)?;
    for statement in statements {
        context.sql(&statement).await?.show().await?;
    }
    Ok(())
}
