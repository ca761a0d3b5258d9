//! Makes pagelift DataFusion's Parquet scan.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use datafusion::prelude::SessionContext;
//!
//! let context = SessionContext::new();
//! pagelift_datafusion::register(&context, pagelift::Engine::new()?)?;
//! context.register_parquet("lineitem", "../../datasets/lineitem.parquet", Default::default()).await?;
//! context.sql("SELECT sum(l_tax) FROM lineitem WHERE l_quantity < 24").await?.show().await?;
//! # Ok(())
//! # }
//! ```

// Each module imports only from those above it.
mod evolution;
mod filter;
mod join;

mod hooks;

mod keys;

mod metrics;

mod statistics;

mod widen;

mod opener;

mod source;

mod format;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use pagelift::Engine;
pub use {datafusion, pagelift};

pub use crate::format::PageliftFormat;
use crate::format::{Factory, TakeOverScans};

/// Makes all Parquet tables of a session, earlier ones too, read through this engine. Schemas,
/// statistics and writing stay DataFusion's.
pub fn register(context: &SessionContext, engine: Engine) -> Result<()> {
    let (format, shared) = (PageliftFormat::new(engine), context.state_ref());
    let mut state = shared.write();
    state.register_file_format(Arc::new(Factory(format.clone())), true)?;
    // `register_parquet` and `read_parquet` do not look the format up, so a rule finds their scans.
    let rule = Arc::new(TakeOverScans { format, runtime: state.runtime_env().clone() });
    let others =
        state.physical_optimizers().iter().filter(|other| other.name() != TakeOverScans::NAME);
    let rules = [rule as _].into_iter().chain(others.cloned()).collect();
    let builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().into());
    *state = builder.with_physical_optimizer_rules(rules).build();
    Ok(())
}
