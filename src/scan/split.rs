//! Parts of a scan that other processes can read.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::Field;
use base64::prelude::{BASE64_STANDARD, Engine};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::bind::BoundFile;
use super::choices::Choices;
use super::dataset::{GroupRows, Scan};
use super::unify::constant_fields;
use crate::error::{Error, Result};
use crate::io::{Backing, Input, Partition};
use crate::rows::RowSet;
use crate::schema::Value;

/// A part of a read, from [`ReadBuilder::splits`](crate::ReadBuilder::splits), for
/// [`Engine::read_split`](crate::Engine::read_split).
///
/// It has the read's schema, filter, constants and deleted rows, but no keys or credentials. Serialise it with a
/// format that names fields, such as JSON, and later releases will read it too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split(Versioned);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Versioned {
    /// Version 2 is the same without a read schema, constants, deleted rows, file names and
    /// patterns. Version 1 also lacks fingerprints, pruning and the typed kinds of literal.
    #[serde(rename = "pagelift_split_3", alias = "pagelift_split_2", alias = "pagelift_split_1")]
    V3 { choices: Choices, files: Vec<FilePart> },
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
    /// What the whole read called it, if it returns file names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    constants: Vec<(String, Value)>,
    /// Those of `rows` that are deleted, by their numbers in the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted: Option<Deleted>,
}

/// It is stored as Roaring's portable format for 64 bits, in Base64.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Deleted(RoaringTreemap);

impl From<Deleted> for String {
    fn from(Deleted(rows): Deleted) -> Self {
        let mut bytes = Vec::new();
        rows.serialize_into(&mut bytes).expect("a vector takes any bytes");
        BASE64_STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Deleted {
    type Error = std::io::Error;

    fn try_from(text: String) -> std::io::Result<Self> {
        let bytes = BASE64_STANDARD.decode(text).map_err(std::io::Error::other)?;
        RoaringTreemap::deserialize_from(&bytes[..]).map(Self)
    }
}

impl Split {
    /// The rows that it covers and that are not deleted, before the filter.
    pub fn total_rows(&self) -> u64 {
        let Versioned::V3 { files, .. } = &self.0;
        let live = |file: &FilePart| {
            file.rows.count().saturating_sub(file.deleted.as_ref().map_or(0, |own| own.0.len()))
        };
        files.iter().map(live).fold(0, u64::saturating_add)
    }

    pub(crate) fn open(&self) -> (Choices, Vec<Input>) {
        let Versioned::V3 { choices, files } = &self.0;
        let input = |file: &FilePart| {
            let mut input = Input::file(&file.path).row_groups(file.row_groups.iter().copied());
            input.partitions = file.partitions.clone();
            input.known_as = Some((file.bytes, file.fingerprint.clone()));
            input.rows = Some(Arc::new(file.rows.clone()));
            (input.listed_as, input.constants) = (file.name.clone(), file.constants.clone());
            input.deletion_vector(file.deleted.clone().map(|own| own.0).unwrap_or_default())
        };
        (choices.clone(), files.iter().map(input).collect())
    }
}

impl FilePart {
    /// `groups` are of this file.
    fn new(
        input: &Input,
        bound: &BoundFile,
        groups: &[GroupRows],
        choices: &Choices,
    ) -> Result<Self> {
        if input.has_secret {
            return Err(Error::InvalidArgument(format!(
                "{}: a split would have to hold this URL's password or signature; name the object \
                 in its store instead, as in s3://bucket/key, and give each reader the keys",
                input.path.display()
            )));
        }
        let path = match &input.backing {
            Backing::FileSystem => std::path::absolute(&input.path).ok(),
            Backing::Remote(_) => input.is_listed.then(|| input.path.clone()),
            Backing::Url(_) | Backing::Memory(_) => None,
        };
        let unnamed = || {
            Error::InvalidArgument(format!(
                "{}: a split can only name files and URLs",
                input.path.display()
            ))
        };
        let (mut rows, mut before, mut covered) = (Vec::new(), 0u64, RoaringTreemap::new());
        for wanted in groups {
            rows.extend(
                wanted.rows.ranges().iter().map(|range| {
                    before.saturating_add(range.start)..before.saturating_add(range.end)
                }),
            );
            before = before.saturating_add(wanted.group.rows);
            // No deleted row lies further on, however many the footer declares.
            let end =
                bound.deleted.as_deref().and_then(RoaringTreemap::max).map_or(0, |last| last + 1);
            for range in wanted.rows.ranges() {
                let [start, stop] = [range.start, range.end]
                    .map(|row| wanted.group.first_row.saturating_add(row).min(end));
                covered.insert_range(start..stop);
            }
        }
        Ok(Self {
            path: path.ok_or_else(unnamed)?,
            bytes: bound.file.source().bytes(),
            fingerprint: bound.file.source().fingerprint()?,
            partitions: input.partitions.clone(),
            row_groups: groups.iter().map(|wanted| wanted.group.index).collect(),
            rows: rows.into(),
            name: choices.file_name.as_ref().map(|_| input.listed_name().into()),
            constants: input.constants.clone(),
            deleted: bound.deleted.as_ref().map(|all| Deleted(covered & &**all)),
        })
    }
}

impl Scan {
    /// At most `count` splits of whole row groups, with about as many rows each. `choices` have
    /// the types of the whole read's partition keys.
    pub fn splits(&self, inputs: &[Input], choices: &Choices, count: usize) -> Result<Vec<Split>> {
        // Without a read schema, each split opens the first file of each schema, so that it
        // unifies them as the whole read does.
        let mut schemas = HashSet::new();
        let examples = inputs.iter().zip(&self.files).filter(|(input, BoundFile { file, .. })| {
            let schema = file.stored_schema();
            let orders = schema.flattened_fields().into_iter().map(Field::dict_is_ordered);
            let constants = Vec::from_iter(constant_fields(input));
            choices.schema.is_none()
                && schemas.insert((schema.fields(), Vec::from_iter(orders), constants))
        });
        let examples: Vec<_> = examples
            .map(|(input, file)| FilePart::new(input, file, &[], choices))
            .collect::<Result<_>>()?;

        let (total, mut before) = (u128::from(self.total_rows()), 0);
        let mut dealt = Vec::<(u128, Vec<GroupRows>)>::new();
        for wanted in self.groups.iter().filter(|wanted| self.live_rows(wanted) > 0) {
            let number = (before + u128::from(self.live_rows(wanted) / 2)).min(total - 1)
                * count as u128
                / total;
            before += u128::from(self.live_rows(wanted));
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
                    choices,
                )
            });
            let files = examples.iter().cloned().map(Ok).chain(own).collect::<Result<_>>()?;
            Ok(Split(Versioned::V3 { choices: choices.clone(), files }))
        };
        dealt.iter().map(split).collect()
    }
}
