//! Every query gives the answer that it gives with DataFusion's own scan.

mod support;

use std::path::Path;
use std::sync::Arc;

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::prelude::{SessionConfig, SessionContext};
use pagelift::DeviceChoice;
use support::{rows, run, tpch};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../datasets/lineitem.parquet");

/// With DataFusion's scan, and with ours. Even small files are split by byte range.
fn contexts() -> [SessionContext; 2] {
    let config = SessionConfig::new().with_target_partitions(3).with_repartition_file_min_size(1);
    let contexts = [(); 2].map(|()| SessionContext::new_with_config(config.clone()));
    pagelift_datafusion::register(&contexts[1], support::engine(DeviceChoice::Emulator)).unwrap();
    contexts
}

async fn plan(context: &SessionContext, sql: &str) -> String {
    rows(&run(context, &format!("EXPLAIN ANALYZE {sql}")).await).concat()
}

/// Returns how many rows the answer has.
async fn assert_same([theirs, ours]: &[SessionContext; 2], sql: &str) -> usize {
    let expected = rows(&run(theirs, sql).await);
    assert_eq!(rows(&run(ours, sql).await), expected, "{sql}");
    expected.len()
}

async fn create_table(contexts: &[SessionContext], columns: &str, location: &Path, options: &str) {
    for context in contexts {
        run(
            context,
            &format!(
                "CREATE EXTERNAL TABLE t {columns} STORED AS PARQUET {options} LOCATION '{}'",
                location.display()
            ),
        )
        .await;
    }
}

async fn copy(select: &str, to: &Path, options: &str) {
    run(
        &SessionContext::new(),
        &format!("COPY ({select}) TO '{}' STORED AS PARQUET {options}", to.display()),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn all_tpch_queries_agree() {
    const SCALE: f64 = 0.01;
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    tpch::write(folder.path(), SCALE, 2);
    for context in &contexts {
        tpch::register(context, folder.path()).await;
    }
    for number in 1..=22 {
        assert!(
            assert_same(&contexts, &tpch::query(number, SCALE)).await > 0,
            "Q{number} has no rows"
        );
    }
    let plan = plan(&contexts[1], tpch::query(6, SCALE).trim_end_matches(';')).await;
    assert!(plan.contains("file_type=pagelift") && !plan.contains("FilterExec"), "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn predicates_keep_datafusions_meaning() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    let select = "SELECT CAST(nullif(value % 50, 7) AS INT) AS i, value AS n, value % 3 AS part, nullif(value % 2, value % 5) = 1 AS b,
        CAST(value % 90 / 7.0 AS DECIMAL(7, 2)) AS d, 'w_' || nullif(value % 31, 3) AS s, to_timestamp_micros(value * 1000000) AS at,
        CASE value % 9 WHEN 0 THEN CAST('NaN' AS DOUBLE) WHEN 1 THEN -CAST('NaN' AS DOUBLE) WHEN 2 THEN -0.0 ELSE value % 11 - 5.0 END AS f,
        arrow_cast('k' || (value % 4), 'Dictionary(Int32, Utf8)') AS k FROM range(3000)";
    copy(
        select,
        &folder.path().join("my data/"),
        "PARTITIONED BY (part) OPTIONS (max_row_group_size 300)",
    )
    .await;
    create_table(&contexts, "", &folder.path().join("my data/"), "PARTITIONED BY (part)").await;
    // DataFusion's own scan prunes NaNs that its operators keep, so the reference is in memory.
    let in_memory = contexts[0].table("t").await.unwrap().cache().await.unwrap().into_view();
    contexts[0].deregister_table("t").unwrap();
    contexts[0].register_table("t", in_memory).unwrap();
    for predicate in [
        "i < 10 OR i IS NULL",
        "NOT (i BETWEEN 3 AND 40)",
        "i NOT IN (1, 2, 3, 4, 5)",
        "i IN (1, 2, 3, 4, NULL)",
        "i > 47.5",
        "i < n",
        "d >= 3.141",
        "d = 2",
        "s LIKE 'w\\_1%'",
        "s LIKE 'w_2%'",
        "s NOT LIKE 'w%' OR b",
        "s ILIKE 'W%' AND NOT b",
        "k = 'k2' AND part = '1'",
        "f > 3",
        "f < -3",
        "f = 0",
        "NOT (f >= 0 AND i > 5)",
        "f = CAST('NaN' AS DOUBLE)",
        "f > -CAST('NaN' AS DOUBLE)",
        "at > '1970-01-01T00:40:00.5'",
        "n % 7 = 0 AND n > 2000",
        "(n < 9 AND i % 2 = 0) OR n > 2990",
    ] {
        assert!(
            assert_same(&contexts, &format!("SELECT * FROM t WHERE {predicate}")).await > 0,
            "{predicate}"
        );
    }
    assert_same(&contexts, "SELECT count(*) FROM t WHERE i > 3").await;
    assert_same(&contexts, "SELECT n + 1, part FROM t ORDER BY n DESC LIMIT 5").await;
    assert_same(&contexts, "SELECT a.n FROM t a JOIN t b ON a.n = b.i WHERE b.n < 20").await;
    assert_eq!(rows(&run(&contexts[1], "SELECT s FROM t WHERE i = 8 LIMIT 11").await).len(), 11);
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_with_small_dictionaries_keep_their_values() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    let file = folder.path().join("few values.parquet");
    let select = "SELECT value AS n, repeat('é', nullif(value % 11, 3)) AS s, CAST(nullif(value % 7, 2) / -4.0 AS DECIMAL(15, 2)) AS d,
        CAST(repeat('b', value % 15) AS BYTEA) AS b, CAST(NULL AS VARCHAR) AS nothing FROM range(20000)";
    copy(select, &file, "").await;
    create_table(&contexts, "", &file, "").await;
    for (predicate, rows) in
        [("true", 20000), ("n % 1000 = 3", 20), ("s = 'éé' AND d < -1", 519), ("d IS NULL", 2857)]
    {
        assert_eq!(
            assert_same(&contexts, &format!("SELECT * FROM t WHERE {predicate}")).await,
            rows,
            "{predicate}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_whose_types_differ_from_the_tables_are_filtered_on_the_host() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    copy(
        "SELECT CAST(value AS VARCHAR) AS a, value AS n FROM range(100)",
        &folder.path().join("0.parquet"),
        "",
    )
    .await;
    copy(
        "SELECT value AS n, value AS a, value AS c FROM range(100)",
        &folder.path().join("1.parquet"),
        "",
    )
    .await;
    create_table(&contexts, "(a BIGINT, n BIGINT, c BIGINT)", &folder.path().join(""), "").await;
    assert_eq!(assert_same(&contexts, "SELECT n FROM t WHERE a < 20 AND n > 3").await, 32);
    assert_eq!(assert_same(&contexts, "SELECT a FROM t WHERE c IS NULL").await, 100);
    assert!(
        plan(&contexts[1], "SELECT n FROM t WHERE a < 20").await.contains("host_filtered_rows=100")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_analyze_shows_what_was_pruned_and_a_limit_reads_little() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    let file = folder.path().join("sorted.parquet");
    copy(
        "SELECT value AS n FROM range(10000) ORDER BY n",
        &file,
        "OPTIONS (max_row_group_size 1000, dictionary_enabled false)",
    )
    .await;
    create_table(&contexts, "", &file, "").await;
    let filtered = plan(&contexts[1], "SELECT n FROM t WHERE n >= 9500").await;
    for expected in [
        "filter=n@0 >= 9500",
        "row_groups_pruned=9,",
        " pages=1,",
        "decompress_time=",
        "download_time=",
    ] {
        assert!(filtered.contains(expected), "{expected} in {filtered}");
    }
    let limited = plan(&contexts[1], "SELECT n FROM t LIMIT 3").await;
    assert!((1..=3).any(|pages| limited.contains(&format!(" pages={pages},"))), "{limited}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_joins_keys_prune_between_its_bounds() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    let file = folder.path().join("sorted.parquet");
    let select = "SELECT CAST(value - 5000 AS INT) AS n FROM range(10000) ORDER BY n";
    copy(select, &file, "OPTIONS (max_row_group_size 1000)").await;
    create_table(&contexts, "", &file, "").await;
    // With more keys than a list takes, the join publishes its table.
    let sql =
        "SELECT count(*), sum(b.n) FROM t a JOIN t b ON a.n = b.n WHERE a.n < -4800 OR a.n > 4800";
    assert_same(&contexts, sql).await;
    let plan = plan(&contexts[1], sql).await;
    assert_eq!(plan.matches("row_groups_pruned=8,").count(), 2, "{plan}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nested_columns_and_other_stores_are_read() {
    let (contexts, store) = (contexts(), Arc::new(InMemory::new()));
    store.put(&"items.parquet".into(), std::fs::read(SAMPLE).unwrap().into()).await.unwrap();
    for context in &contexts {
        context.register_object_store(&"memory://".parse().unwrap(), store.clone());
        context
            .register_parquet("items", "memory:///items.parquet", Default::default())
            .await
            .unwrap();
    }
    assert!(
        assert_same(
            &contexts,
            "SELECT * FROM items WHERE l_shipmode = 'AIR' AND l_commitdate < l_receiptdate"
        )
        .await
            > 0
    );

    let folder = tempfile::tempdir().unwrap();
    let select = "SELECT value % 40 AS n, array_agg(named_struct('s', 'x' || value, 'd', CAST(value AS DECIMAL(8, 1))) ORDER BY value) AS l FROM range(300) GROUP BY 1";
    copy(select, &folder.path().join("nested.parquet"), "").await;
    create_table(&contexts, "", &folder.path().join("nested.parquet"), "").await;
    assert_eq!(assert_same(&contexts, "SELECT * FROM t WHERE n > 29").await, 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_on_the_host_count_against_the_memory_pool() {
    for (limit, fits) in [(64 << 10, false), (64 << 20, true)] {
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(limit, 1.0).build_arc().unwrap();
        let context = SessionContext::new_with_config_rt(SessionConfig::new(), runtime.clone());
        context.register_parquet("items", SAMPLE, Default::default()).await.unwrap();
        pagelift_datafusion::register(&context, support::engine(DeviceChoice::Emulator)).unwrap();
        match context.sql("SELECT * FROM items").await.unwrap().collect().await {
            Ok(_) => assert!(fits),
            Err(error) => assert!(!fits && error.to_string().contains("PageliftScan"), "{error}"),
        }
        assert_eq!(runtime.memory_pool.reserved(), 0);
    }
}
