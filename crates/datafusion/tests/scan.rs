//! Every query gives the answer that it gives with DataFusion's own scan.

mod support;

use std::path::Path;
use std::sync::Arc;

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::object_store::ObjectStoreExt;
use datafusion::object_store::memory::InMemory;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use pagelift::DeviceChoice;
use support::{queries, rows, run, tpch};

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

/// The first context has the tables in memory.
async fn tables_for_queries(folder: &Path, target_partitions: usize) -> [SessionContext; 2] {
    let contexts = contexts();
    let columns = "nullif(value * 7 % 12, 3) AS g, CAST('w' || (value * 13 % 100) AS VARCHAR) AS s";
    let selects = [
        format!("SELECT value AS k, {columns} FROM range(4000) ORDER BY k"),
        format!("SELECT value * 37 % 3001 AS k, {columns} FROM range(3001)"),
        format!("SELECT value AS k, {columns} FROM (VALUES (5), (50), (51), (2999)) v(value)"),
    ];
    for (name, select) in queries::TABLES.into_iter().zip(selects) {
        let file = folder.join(format!("{name}.parquet"));
        copy(&select, &file, "OPTIONS (max_row_group_size 500)").await;
        let order = if name == "sorted" { "WITH ORDER (k)" } else { "" };
        let columns = "(k BIGINT, g BIGINT, s VARCHAR)";
        run(&contexts[0], &format!("CREATE TABLE {name} AS {select}")).await;
        let create = format!(
            "SET datafusion.execution.target_partitions = {target_partitions};
            CREATE EXTERNAL TABLE {name} {columns} STORED AS PARQUET {order} LOCATION '{}'",
            file.display()
        );
        run(&contexts[1], &create).await;
    }
    contexts
}

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_agree_with_tables_in_memory() {
    let seed = std::env::var("PAGELIFT_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut rng, mut with_rows) = (fastrand::Rng::with_seed(seed), 0);
    for target_partitions in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        let contexts = tables_for_queries(folder.path(), target_partitions).await;
        for _ in 0..100 {
            with_rows += assert_same(&contexts, &queries::any_query(&mut rng)).await.min(1);
        }
    }
    assert!(with_rows > 100, "{with_rows}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_joins_keys_do_not_pass_a_limit() {
    for target_partitions in [1, 3] {
        let folder = tempfile::tempdir().unwrap();
        let contexts = tables_for_queries(folder.path(), target_partitions).await;
        let sql = "SELECT few.k FROM few JOIN (SELECT * FROM sorted ORDER BY k LIMIT 10) u ON few.k = u.k";
        assert_eq!(assert_same(&contexts, sql).await, 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn datafusions_pruning_settings_hold() {
    let folder = tempfile::tempdir().unwrap();
    for (settings, expected) in [(&[][..], 7), (&["pruning", "enable_page_index"], 0)] {
        let [_, context] = contexts();
        for setting in settings {
            run(&context, &format!("SET datafusion.execution.parquet.{setting} = false")).await;
        }
        let file = folder.path().join("sorted.parquet");
        let options = "OPTIONS (max_row_group_size 100, dictionary_enabled false)";
        copy("SELECT value AS n FROM range(800) ORDER BY n", &file, options).await;
        create_table(std::slice::from_ref(&context), "", &file, "").await;
        let plan = plan(&context, "SELECT n FROM t WHERE n >= 750").await;
        assert!(plan.contains(&format!("row_groups_pruned={expected},")), "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_trusted_writers_statistics_answer_a_query() {
    for (writer, is_scanned) in [("Polars", true), ("another", false)] {
        let (folder, [_, context]) = (tempfile::tempdir().unwrap(), contexts());
        let file = folder.path().join("a.parquet");
        let select = "SELECT nullif(value, 1) AS n FROM range(3)";
        copy(select, &file, &format!("OPTIONS (created_by '{writer}')")).await;
        create_table(std::slice::from_ref(&context), "", &file, "").await;
        let plan = plan(&context, "SELECT count(n) FROM t").await;
        assert_eq!(plan.contains("file_type=pagelift"), is_scanned, "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_intervals_months_are_never_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.parquet");
    let select = "SELECT arrow_cast(CAST(14 AS INT), 'Interval(YearMonth)') AS i";
    copy(select, &file, "OPTIONS (skip_arrow_metadata true)").await;
    let ([_, inferred], [_, declared]) = (contexts(), contexts());
    create_table(std::slice::from_ref(&inferred), "", &file, "").await;
    let error = inferred.sql("SELECT i FROM t").await.unwrap().collect().await.unwrap_err();
    assert!(error.to_string().contains("declare its column as INTERVAL"), "{error}");
    create_table(std::slice::from_ref(&declared), "(i INTERVAL)", &file, "").await;
    assert!(rows(&run(&declared, "SELECT i FROM t").await)[0].starts_with("14 mons"));
}

#[tokio::test(flavor = "multi_thread")]
async fn plans_that_are_built_by_hand_are_read_and_keep_their_reader_factory() {
    let [_, context] = contexts();
    let table = context.read_parquet(SAMPLE, Default::default()).await.unwrap();
    let source = ParquetSource::new(table.schema().inner().clone());
    let url = ObjectStoreUrl::local_filesystem();
    let factory =
        DefaultParquetFileReaderFactory::new(context.runtime_env().object_store(&url).unwrap());
    let hooked = source.clone().with_parquet_file_reader_factory(Arc::new(factory));
    let path = std::fs::canonicalize(SAMPLE).unwrap();
    let file = PartitionedFile::new(path.to_str().unwrap(), path.metadata().unwrap().len());
    for (source, file_type) in [(source, "file_type=pagelift"), (hooked, "file_type=parquet")] {
        let config =
            FileScanConfigBuilder::new(url.clone(), Arc::new(source)).with_file(file.clone());
        let (mut plan, state): (Arc<dyn ExecutionPlan>, _) =
            (DataSourceExec::from_data_source(config.build()), context.state());
        for rule in state.physical_optimizers() {
            plan = rule.optimize(plan, state.config_options()).unwrap();
        }
        assert!(displayable(&*plan).indent(true).to_string().contains(file_type));
        assert_eq!(rows(&collect(plan, context.task_ctx()).await.unwrap()).len(), 6005);
    }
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
async fn evolved_files_are_filtered_on_the_device() {
    let (folder, contexts) = (tempfile::tempdir().unwrap(), contexts());
    let old = "SELECT CAST(value AS INT) AS n, CAST(value / 3.0 AS REAL) AS f, CAST(value AS DECIMAL(5, 1)) AS d,
        CAST(value AS SMALLINT) AS m, arrow_cast(value, 'Timestamp(s)') AS at FROM range(100)";
    copy(old, &folder.path().join("0.parquet"), "").await;
    copy("SELECT value AS n, 'new' AS s FROM range(100)", &folder.path().join("1.parquet"), "")
        .await;
    let columns =
        "(n BIGINT, f DOUBLE, d DECIMAL(20, 3), m DECIMAL(9, 2), at TIMESTAMP, s VARCHAR)";
    create_table(&contexts, columns, &folder.path().join(""), "").await;
    for (predicate, rows) in [
        ("n < 20 AND n > -5000000000", 40),
        ("s IS NULL AND d >= 89.001", 10),
        ("s = 'new' OR m = 3", 101),
        ("at < '1970-01-01 00:00:02.5'", 3),
        ("f > 32.5", 2),
    ] {
        let query = format!("SELECT * FROM t WHERE {predicate}");
        assert_eq!(assert_same(&contexts, &query).await, rows, "{predicate}");
        assert!(plan(&contexts[1], &query).await.contains("host_filtered_rows=0"), "{predicate}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_whose_types_only_datafusion_casts_are_filtered_on_the_host() {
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
