use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use parquet::file::properties::WriterProperties;
use serde_json::Value;
use tempfile::TempDir;

use super::{names_in, succeed, text};
use crate::program::SAMPLE;
use crate::support::device;
use crate::support::files::{named, write};

const RESULTS: [&str; 3] = ["report.html", "results.csv", "results.json"];
const HOSTILE_COLUMN: &str =
    "=1+1,\"></td><img src=x onerror=alert(1)><script>document.title='x'</script>{{ 7*7 }}";
const HOSTILE_FILE: &str = "@<b>a, b&amp;.parquet";

fn results(folder: &Path) -> Vec<Value> {
    serde_json::from_slice(&fs::read(folder.join("results.json")).unwrap()).unwrap()
}

/// Four layouts with two budgets, of which the second is too small for the larger pages.
fn hostile_sweep() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let values: ArrayRef = Arc::new(Int64Array::from_iter_values(0..20_000));
    let file = write(
        &named([(HOSTILE_COLUMN, values)]),
        WriterProperties::builder().set_dictionary_enabled(false),
    );
    fs::copy(&file, folder.path().join(HOSTILE_FILE)).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_pagelift"))
        .args([
            "sweep",
            HOSTILE_FILE,
            "--out",
            "out",
            "--runs",
            "2",
            "--device",
            &device().to_string(),
        ])
        .args([
            "--page-sizes",
            "8KiB, 64kb",
            "--codecs",
            "SNAPPY,zstd:1",
            "--scratch",
            "64MiB,48KiB",
        ])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let advice = String::from_utf8(output.stdout).unwrap();
    assert!(
        ["5 GB/s", "pyarrow:", "Spark:", "DuckDB:", "parquet-rs:", "written by pagelift on"]
            .iter()
            .all(|part| advice.contains(part))
    );
    folder
}

#[test]
fn it_records_each_layout_and_names_stay_text() {
    let folder = hostile_sweep();
    let out = folder.path().join("out");
    assert_eq!(names_in(&out), RESULTS);
    let layouts = results(&out);
    assert_eq!(layouts.len(), 4);
    for layout in &layouts {
        let number = |value: &Value| value.as_f64().unwrap();
        assert_eq!(layout["writer"], format!("pagelift on {}", device()));
        let asked = number(&layout["page_size"]);
        assert!((0.9..1.1).contains(&(number(&layout["typical_page_bytes"]) / asked)));
        assert_eq!(
            (&layout["source"], &layout["largest_page_column"]),
            (&HOSTILE_FILE.into(), &HOSTILE_COLUMN.into())
        );
        for stage in ["decompress_seconds", "decode_seconds", "read_seconds"] {
            let spread =
                ["min", "median", "max"].map(|name| number(&layout["reads"][0][stage][name]));
            assert!(spread[0] > 0.0 && spread.is_sorted());
        }
        let tight = &layout["reads"][1];
        assert_eq!(tight["read_seconds"].is_null(), asked > 8192.0);
        assert!(tight["peak_scratch_bytes"].as_u64().is_none_or(|peak| peak <= 48 << 10));
    }

    let rows: Vec<HashMap<String, String>> = csv::Reader::from_path(out.join("results.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rows.len(), 8);
    assert_eq!(
        [&rows[0]["source"], &rows[0]["largest_page_column"]],
        [HOSTILE_FILE, HOSTILE_COLUMN].map(|name| format!("'{name}")).each_ref()
    );
    assert_eq!(rows[0]["file_bytes"], layouts[0]["file_bytes"].to_string());
}

/// Frames the report, and leaves what the browser has made of it as its only text.
const PROBE: &str = r#"<iframe src="out/report.html" width="1200" height="900" onload="
  const page = this.contentDocument, all = (from, selector) => [...from.querySelectorAll(selector)];
  const inside = (a, b) => a.width > 0 && a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const chart = figure => {
    const box = figure.querySelector('svg').getBoundingClientRect();
    return [figure.id, {
      width: box.width,
      points: all(figure, 'circle').filter(point => inside(point.getBoundingClientRect(), box)).length,
      labels: all(figure, 'text').map(label => label.textContent.trim()),
    }];
  };
  document.body.textContent = 'FOUND' + encodeURIComponent(JSON.stringify({
    title: page.title,
    foreign: all(page, 'script, img, b, link, [src], [href]').length,
    cells: all(page, 'td').map(cell => cell.textContent),
    charts: Object.fromEntries(all(page, 'figure').map(chart)),
  })) + '<';
"></iframe>"#;

#[test]
#[ignore = "it needs Chromium; CI runs it"]
fn a_browser_draws_the_charts_and_shows_names_as_text() {
    let folder = hostile_sweep();
    fs::write(folder.path().join("probe.html"), PROBE).unwrap();
    // SAFETY: it only reads the process's credentials.
    let is_root = unsafe { libc::geteuid() } == 0;
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
        .args([
            "--disable-component-update",
            "--disable-sync",
            "--allow-file-access-from-files",
            "--dump-dom",
        ])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}/profile", text(folder.path())))
        .arg(folder.path().join("probe.html"))
        .output()
        .unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let encoded = dom.split_once("FOUND").unwrap().1.split_once('&').unwrap().0;
    let page: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8().unwrap())
            .unwrap();

    assert_eq!(
        (&page["title"], &page["foreign"]),
        (&format!("Layouts of {HOSTILE_FILE}").into(), &0.into())
    );
    assert_eq!(
        page["cells"].as_array().unwrap().iter().filter(|cell| *cell == HOSTILE_COLUMN).count(),
        8
    );
    for (id, points) in [
        ("front", 4),
        ("size", 4),
        ("throughput-0", 4),
        ("peak-0", 4),
        ("throughput-1", 2),
        ("scratch", 4),
    ] {
        let chart = &page["charts"][id];
        assert!(
            chart["points"] == points && chart["width"].as_f64() > Some(400.0),
            "{id}: {chart}"
        );
        let label = if id == "front" { "file size, MB" } else { "64 KiB" };
        assert!(chart["labels"].as_array().unwrap().contains(&label.into()), "{id}: {chart}");
    }
}

#[test]
fn without_a_gpu_it_says_that_it_timed_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    let more = [
        "--device",
        "cpu",
        "--sample",
        "300kb",
        "--row-groups",
        "500,64KiB",
        "--page-sizes",
        "4k",
        "--codecs",
        "lz4",
        "--keep-files",
    ];
    let printed = succeed(
        &[&["sweep", "--dataset", "events", "--out", text(folder.path())], &more[..]].concat(),
    );
    let report = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!([printed, report].iter().all(|text| text.contains("No GPU was used")));
    let layouts = results(folder.path());
    assert_eq!((layouts.len(), &layouts[0]["device"]), (2, &"cpu".into()));
    assert_eq!(layouts[0]["writer"], "parquet-rs on cpu");
    assert!(layouts[0]["reads"][0]["decode_seconds"].is_null());
    assert!((300 << 10..310 << 10).contains(&layouts[0]["arrow_bytes"].as_u64().unwrap()));
    assert_eq!(names_in(&folder.path().join("layouts")).len(), 2);
}

#[test]
fn an_interrupted_sweep_keeps_its_results_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let sizes: Vec<_> = (1..200).map(|size| format!("{size}k")).collect();
    let mut sweep = Command::new(env!("CARGO_BIN_EXE_pagelift"))
        .args([
            "sweep",
            SAMPLE,
            "--device",
            "cpu",
            "--page-sizes",
            &sizes.join(","),
            "--out",
            text(folder.path()),
        ])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(sweep.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().starts_with("1/597: snappy"));
    // SAFETY: the child has not been waited for, so the number is still its own.
    unsafe { libc::kill(sweep.id() as i32, libc::SIGINT) };
    assert!(lines.last().unwrap().contains("interrupted"));
    assert_eq!(sweep.wait().unwrap().code(), Some(130));
    assert_eq!(names_in(folder.path()), RESULTS);
    assert!((1..597).contains(&results(folder.path()).len()));
    assert!(
        fs::read_to_string(folder.path().join("report.html"))
            .unwrap()
            .contains("of its 597 layouts")
    );
}
