//! TPC-H with DataFusion's own scan and with pagelift's, for docs/performance.md.
//!
//!     cargo bench --bench tpch -- FOLDER --scale 10

#[path = "../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use pagelift::DeviceChoice;
use support::{rows, run, tpch};

/// As in DataFusion's own benchmarks.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FILES: i32 = 16;
/// The columns and rows that the first and the sixth query take from their table.
const SCANS: [(&str, &str); 2] = [
    (
        "Q1 scan",
        "SELECT l_returnflag, l_linestatus, l_quantity, l_extendedprice, l_discount, l_tax FROM lineitem WHERE l_shipdate <= date '1998-09-02'",
    ),
    (
        "Q6 scan",
        "SELECT l_extendedprice, l_discount FROM lineitem WHERE l_shipdate >= date '1994-01-01' AND l_shipdate < date '1995-01-01' AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24",
    ),
];

#[derive(Parser)]
struct Arguments {
    /// The tables are written here, unless the folder exists
    folder: PathBuf,
    #[arg(long, default_value_t = 10.0)]
    scale: f64,
    /// Only these, such as Q6 or "Q1 scan"
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Print both plans of each query, with their metrics
    #[arg(long)]
    explain: bool,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// Takes each partition's batches on a task of its own, as an operator would, and counts their rows.
async fn drain(context: &SessionContext, sql: &str) -> Vec<String> {
    let plan = context.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    let streams = execute_stream_partitioned(plan, context.task_ctx()).unwrap().into_iter();
    let tasks = streams.map(|stream| {
        tokio::spawn(stream.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())))
    });
    let counts = futures::future::try_join_all(tasks).await.unwrap();
    vec![counts.into_iter().map(Result::unwrap).sum::<usize>().to_string()]
}

/// Milliseconds, and the answer.
async fn time(context: &SessionContext, name: &str, sql: &str) -> (f64, Vec<String>) {
    let start = Instant::now();
    if name.ends_with("scan") {
        let count = drain(context, sql).await;
        return (start.elapsed().as_secs_f64() * 1e3, count);
    }
    let batches = run(context, sql).await;
    (start.elapsed().as_secs_f64() * 1e3, rows(&batches))
}

#[tokio::main]
async fn main() {
    let Arguments { folder, scale, only, runs, explain, .. } = Arguments::parse();
    if !folder.exists() {
        tpch::write(&folder, scale, FILES);
    }
    let pushing =
        SessionConfig::new().set_bool("datafusion.execution.parquet.pushdown_filters", true);
    let contexts =
        [SessionContext::new(), SessionContext::new_with_config(pushing), SessionContext::new()];
    let engine = support::engine(DeviceChoice::Cuda(0));
    println!(
        "{}, {} partitions\n",
        engine.gpu_name().unwrap_or("no GPU"),
        contexts[0].copied_config().target_partitions()
    );
    pagelift_datafusion::register(&contexts[2], engine).unwrap();
    for context in &contexts {
        tpch::register(context, &folder).await;
    }

    println!(
        "| Query | DataFusion ms | With `pushdown_filters` | pagelift ms | First run | Faster by |\n|---|---|---|---|---|---|"
    );
    let scans = SCANS.map(|(name, sql)| (name.to_owned(), sql.to_owned()));
    let queries = scans
        .into_iter()
        .chain((1..=22).map(|number| (format!("Q{number}"), tpch::query(number, scale))));
    for (name, sql) in queries.filter(|(name, _)| only.is_empty() || only.contains(name)) {
        let (mut times, mut expected) = ([const { Vec::new() }; 3], None);
        // They take turns, so that a slow spell of the host meets all.
        for _ in 0..=runs {
            for (context, times) in contexts.iter().zip(&mut times) {
                let (millis, answer) = time(context, &name, &sql).await;
                assert!(
                    *expected.get_or_insert_with(|| answer.clone()) == answer,
                    "{name} has two answers"
                );
                times.push(millis);
            }
        }
        let first = times[2][0];
        let [plain, pushing, ours] =
            times.map(|mut times| *times[1..].select_nth_unstable_by(runs / 2, f64::total_cmp).1);
        println!(
            "| {name} | {plain:.0} | {pushing:.0} | {ours:.0} | {first:.0} | {:.2} |",
            plain.min(pushing) / ours
        );
        if explain && name != "Q15" {
            for context in [&contexts[0], &contexts[2]] {
                println!(
                    "{}",
                    rows(&run(context, &format!("EXPLAIN ANALYZE {sql}")).await).concat()
                );
            }
        }
    }
}
