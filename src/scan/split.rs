//! Parts of a scan that other processes can read.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::Field;
use serde::{Deserialize, Serialize};

use super::choices::Choices;
use super::dataset::{GroupRows, Scan};
use super::open::File;
use super::partitions::typical_partitions;
use crate::error::{Error, Result};
use crate::io::{Backing, Url};
use crate::io::{Input, Partition};
use crate::rows::RowSet;

/// A part of a read, from [`ReadBuilder::splits`](crate::ReadBuilder::splits), for
/// [`Engine::read_split`](crate::Engine::read_split).
///
/// It has the read's columns, types and filter, but no keys or credentials. Serialise it with a
/// format that names fields, such as JSON, and later releases will read it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split(Versioned);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Versioned {
    /// Version 1 is the same without fingerprints, pruning and the typed kinds of literal.
    #[serde(rename = "pagelift_split_2", alias = "pagelift_split_1")]
    V2 { choices: Choices, files: Vec<FilePart> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct FilePart {
    path: PathBuf,
    bytes: u64,
    #[serde(default)]
    fingerprint: Option<String>,
    partitions: Vec<Partition>,
    row_groups: Vec<usize>,
    /// Among those of the row groups.
    rows: RowSet,
}

impl Split {
    /// The rows that it covers, before the filter.
    pub fn total_rows(&self) -> u64 {
        let Versioned::V2 { files, .. } = &self.0;
        files.iter().map(|file| file.rows.count()).fold(0, u64::saturating_add)
    }

    pub(crate) fn open(&self) -> (Choices, Vec<Input>) {
        let Versioned::V2 { choices, files } = &self.0;
        let input = |file: &FilePart| {
            let mut input = Input::file(&file.path).row_groups(file.row_groups.iter().copied());
            input.partitions = file.partitions.clone();
            input.known_as = Some((file.bytes, file.fingerprint.clone()));
            input.rows = Some(Arc::new(file.rows.clone()));
            input
        };
        (choices.clone(), files.iter().map(input).collect())
    }
}

impl FilePart {
    /// `groups` are of this file.
    fn new(input: &Input, file: &File, groups: &[GroupRows]) -> Result<Self> {
        if input.has_secret {
            return Err(Error::InvalidArgument(format!(
                "{}: a split would have to hold this URL's password or signature; name the object \
                 in its store instead, as in s3://bucket/key, and give each reader the keys",
                input.path.display()
            )));
        }
        let path = match &input.backing {
            Backing::FileSystem => std::path::absolute(&input.path).ok(),
            Backing::Remote(_) => Url::parse(&input.path).map(|_| input.path.clone()),
            Backing::Url(_) | Backing::Memory(_) => None,
        };
        let unnamed = || {
            Error::InvalidArgument(format!(
                "{}: a split can only name files and URLs",
                input.path.display()
            ))
        };
        let (mut rows, mut before) = (Vec::new(), 0u64);
        for wanted in groups {
            rows.extend(
                wanted.rows.ranges().iter().map(|range| {
                    before.saturating_add(range.start)..before.saturating_add(range.end)
                }),
            );
            before = before.saturating_add(wanted.group.rows);
        }
        Ok(Self {
            path: path.ok_or_else(unnamed)?,
            bytes: file.source().bytes(),
            fingerprint: file.source().fingerprint()?,
            partitions: input.partitions.clone(),
            row_groups: groups.iter().map(|wanted| wanted.group.index).collect(),
            rows: rows.into(),
        })
    }
}

impl Scan {
    /// At most `count` splits of whole row groups, with about as many rows each.
    pub fn splits(&self, inputs: &[Input], choices: &Choices, count: usize) -> Result<Vec<Split>> {
        // Each split opens the first file of each schema, and knows the type of each partition
        // key, so that it unifies them as the whole read does.
        let mut schemas = HashSet::new();
        let examples = inputs.iter().zip(&self.files).filter(|(_, file)| {
            let fields = file.stored_schema().fields();
            let orders =
                file.stored_schema().flattened_fields().into_iter().map(Field::dict_is_ordered);
            schemas.insert((fields, orders.collect::<Vec<_>>()))
        });
        let examples: Vec<_> =
            examples.map(|(input, file)| FilePart::new(input, file, &[])).collect::<Result<_>>()?;
        let choices = Choices {
            partitions: typical_partitions(inputs, &choices.partitions),
            ..choices.clone()
        };

        let (total, mut before) = (u128::from(self.total_rows()), 0);
        let mut dealt = Vec::<(u128, Vec<GroupRows>)>::new();
        for wanted in &self.groups {
            let number = (before + u128::from(wanted.rows.count() / 2)).min(total - 1)
                * count as u128
                / total;
            before += u128::from(wanted.rows.count());
            match dealt.last_mut() {
                Some((last, groups)) if *last == number => groups.push(wanted.clone()),
                _ => dealt.push((number, vec![wanted.clone()])),
            }
        }
        let split = |(_, groups): &(u128, Vec<GroupRows>)| {
            let by_file = groups.chunk_by(|a, b| a.file_number == b.file_number);
            let own = by_file.map(|groups| {
                FilePart::new(
                    &inputs[groups[0].file_number],
                    &self.files[groups[0].file_number],
                    groups,
                )
            });
            let files = examples.iter().cloned().map(Ok).chain(own).collect::<Result<_>>()?;
            Ok(Split(Versioned::V2 { choices: choices.clone(), files }))
        };
        dealt.iter().map(split).collect()
    }
}
