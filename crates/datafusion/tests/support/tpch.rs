//! TPC-H's tables and queries, from the `tpchgen` crate.

use std::fs::File;
use std::path::Path;

use datafusion::arrow::array::RecordBatchReader;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::SessionContext;
use tpchgen::generators as rows;
use tpchgen::q_and_a::queries;
use tpchgen_arrow as batches;

const TABLES: [&str; 8] =
    ["lineitem", "orders", "partsupp", "part", "customer", "supplier", "nation", "region"];

/// The specification's values for validation, apart from Q11's fraction, which depends on the scale.
const PARAMETERS: [&str; 22] = [
    "90",
    "15,BRASS,EUROPE",
    "BUILDING,1995-03-15",
    "1993-07-01",
    "ASIA,1994-01-01",
    "1994-01-01,0.06,24",
    "FRANCE,GERMANY",
    "BRAZIL,AMERICA,ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY",
    "MAIL,SHIP,1994-01-01",
    "special,requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45,MEDIUM POLISHED,49,14,23,45,19,3,36,9",
    "Brand#23,MED BOX",
    "300",
    "Brand#12,Brand#23,Brand#34,1,10,20",
    "forest,1994-01-01,CANADA",
    "SAUDI ARABIA",
    "13,31,23,29,30,18,17",
];

pub fn query(number: usize, scale: f64) -> String {
    let fraction = (0.0001 / scale).to_string();
    let values: Vec<_> = PARAMETERS[number - 1].split(',').chain([&*fraction]).collect();
    let template =
        queries::query(number as i32).unwrap().replace(" day (3)", " day").replace(":s", "0");
    // From the last, so that `:1` does not take a part of `:10`.
    values
        .iter()
        .enumerate()
        .rfold(template, |sql, (index, value)| sql.replace(&format!(":{}", index + 1), value))
}

fn generate(table: &str, scale: f64, part: i32, parts: i32) -> Box<dyn RecordBatchReader> {
    match table {
        "lineitem" => {
            Box::new(batches::LineItemArrow::new(rows::LineItemGenerator::new(scale, part, parts)))
        }
        "orders" => {
            Box::new(batches::OrderArrow::new(rows::OrderGenerator::new(scale, part, parts)))
        }
        "partsupp" => {
            Box::new(batches::PartSuppArrow::new(rows::PartSuppGenerator::new(scale, part, parts)))
        }
        "part" => Box::new(batches::PartArrow::new(rows::PartGenerator::new(scale, part, parts))),
        "customer" => {
            Box::new(batches::CustomerArrow::new(rows::CustomerGenerator::new(scale, part, parts)))
        }
        "supplier" => {
            Box::new(batches::SupplierArrow::new(rows::SupplierGenerator::new(scale, part, parts)))
        }
        "nation" => Box::new(batches::NationArrow::new(rows::NationGenerator::default())),
        _ => Box::new(batches::RegionArrow::new(rows::RegionGenerator::default())),
    }
}

/// A folder for each table, with the `parquet` crate's defaults and zstd at level 3.
pub fn write(root: &Path, scale: f64, parts: i32) {
    let write_part = |part: i32| {
        for table in
            TABLES.into_iter().filter(|table| part == 1 || !["nation", "region"].contains(table))
        {
            std::fs::create_dir_all(root.join(table)).unwrap();
            let (mut batches, file) = (
                generate(table, scale, part, parts),
                File::create(root.join(format!("{table}/{part:02}.parquet"))),
            );
            let properties = WriterProperties::builder()
                .set_compression(Compression::ZSTD(ZstdLevel::try_new(3).unwrap()));
            let mut writer =
                ArrowWriter::try_new(file.unwrap(), batches.schema(), Some(properties.build()))
                    .unwrap();
            batches.try_for_each(|batch| writer.write(&batch?)).unwrap();
            writer.close().unwrap();
        }
    };
    std::thread::scope(|scope| {
        (1..=parts).for_each(|part| drop(scope.spawn(move || write_part(part))))
    });
}

pub async fn register(context: &SessionContext, root: &Path) {
    for table in TABLES {
        context
            .register_parquet(table, root.join(table).to_str().unwrap(), Default::default())
            .await
            .unwrap();
    }
}
