//! Which columns a read returns, and which it only tests. With a read schema, no file has a say.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use super::choices::Choices;
use super::partitions::{PartitionKey, partition_keys, text_type};
use crate::error::{Error, Result};
use crate::filter::{Predicate, Subject};
use crate::io::Input;
use crate::schema::{MatchColumns, Names, ReadField, tree};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Files store it, or it has a constant for each.
    Data,
    FileName,
    /// The number of the row in its file.
    RowIndex,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub wanted: ReadField,
    pub kind: Kind,
    /// How many structs lie around the field that the filter tests. Each of them has only that part.
    pub depth: usize,
}

impl Column {
    fn new(field: &FieldRef, ordinal: usize, kind: Kind) -> Self {
        Self { wanted: ReadField::new(field, ordinal), kind, depth: 0 }
    }

    pub fn field(&self) -> &FieldRef {
        &self.wanted.field
    }

    /// The field that the filter tests.
    pub fn tested(&self) -> &ReadField {
        (0..self.depth).fold(&self.wanted, |parent, _| &parent.children[0])
    }
}

#[derive(Debug, Clone)]
pub struct Projection {
    pub schema: SchemaRef,
    /// Those of the schema, and then those that only the filter needs.
    pub columns: Vec<Column>,
    pub predicate: Option<Predicate>,
    /// Whether any input has deleted rows.
    pub has_deletions: bool,
    pub(super) mode: MatchColumns,
    /// Whether a folder's value stands for a column even in a file that stores it.
    pub(super) trusts_folders: bool,
    /// The columns that some input has a constant, a folder or bounds for, by that name.
    pub(super) keyed: HashMap<String, Vec<usize>>,
}

impl Choices {
    /// Refuses a name that does not `exist` but should, and one that does but should not.
    pub(super) fn check_names(
        &self,
        exists: impl Fn(&str) -> bool,
        unknown: impl Fn(&str) -> Error,
    ) -> Result<()> {
        let added = [("row index", &self.row_index), ("file name", &self.file_name)];
        let is_added = |name: &&str| added.iter().any(|(_, own)| own.as_deref() == Some(name));
        let named = self.columns.iter().flatten().chain(&self.types.dictionaries);
        let named = named.chain(self.defaults.iter().map(|(name, _)| name)).map(String::as_str);
        let mut names =
            named.chain(self.filter_columns().into_iter().filter(|name| !is_added(name)));
        if let Some(name) = names.find(|name| !exists(name)) {
            return Err(unknown(name));
        }
        for (what, name) in added {
            if let Some(name) =
                name.as_ref().filter(|name| exists(name) || self.row_index == self.file_name)
            {
                let reason = format!("the {what} cannot be called {name:?}, because a column is");
                return Err(Error::InvalidArgument(reason));
            }
        }
        if self.schema.is_none()
            && (self.match_columns != MatchColumns::Name || !self.defaults.is_empty())
        {
            return Err(Error::InvalidArgument(
                "defaults, and other ways than names to match columns, need a schema from `--schema` or \
                 `ReadBuilder::read_schema`".into(),
            ));
        }
        Ok(())
    }
}

impl Projection {
    /// That of a read with this schema.
    pub fn of_schema(schema: &Schema, inputs: &[Input], choices: &Choices) -> Result<Self> {
        let (fields, names) = (schema.fields(), LazyCell::new(|| Names::new(schema.fields())));
        let unknown =
            |name: &str| Error::unknown_column(Path::new("the read's schema"), name, fields);
        choices.check_names(|name| names.find(name).is_some(), unknown)?;
        let typed = Schema::new_with_metadata(
            choices.types.apply(fields, &|_| false),
            schema.metadata().clone(),
        );
        Ok(Self { trusts_folders: true, ..Self::new(&typed, &[], inputs, choices)? })
    }

    /// One that has only the partition columns, and of the filter only their tests.
    pub fn of_folders(inputs: &[Input], choices: &Choices) -> Result<Self> {
        let keys = partition_keys(inputs, &choices.partitions);
        let schema = Schema::new(Fields::from_iter(keys.iter().map(|key| key.field.clone())));
        let choices = Choices { filter: choices.filter.clone(), ..Choices::default() };
        Ok(Self { trusts_folders: true, ..Self::new(&schema, &keys, inputs, &choices)? })
    }

    /// `all` has every column that the read can name; `keys` are those of them that only folders give.
    pub(super) fn new(
        all: &Schema,
        keys: &[PartitionKey],
        inputs: &[Input],
        choices: &Choices,
    ) -> Result<Self> {
        let names = LazyCell::new(|| Names::new(all.fields()));
        let mut columns = match &choices.columns {
            Some(chosen) => named_columns(all.fields(), &names, chosen),
            None => {
                let fields = tree::distinct_names(all.fields()).zip(all.fields());
                fields
                    .map(|((_, ordinal), field)| Column::new(field, ordinal, Kind::Data))
                    .collect()
            }
        };
        let added = [
            (&choices.row_index, DataType::Int64, Kind::RowIndex),
            (&choices.file_name, text_type(), Kind::FileName),
        ];
        for (name, data_type, kind) in added {
            let field = name.as_ref().map(|name| Arc::new(Field::new(name, data_type, false)));
            columns.extend(field.map(|field| Column::new(&field, 0, kind)));
        }
        let shown = Fields::from_iter(columns.iter().map(|column| column.field().clone()));

        let mut tested = HashMap::new();
        for name in choices.filter_columns() {
            if let Some((place, _)) = shown.find(name) {
                tested.insert(name, place);
            } else if let Some(((place, leaves), depth)) = names.find_in_structs(name) {
                tested.insert(name, columns.len());
                let part = names.part(place, &leaves.into_iter().collect());
                columns.push(Column { depth, ..Column::new(&part, 0, Kind::Data) });
            } else if names.find(name).is_some() {
                return Err(Error::InvalidArgument(format!(
                    "a filter takes columns and the fields of structs, but {name:?} is inside a list or a map"
                )));
            }
        }
        add_defaults(&mut columns, choices)?;
        let subject = |name: &str| {
            let (column, key) =
                (*tested.get(name)?, keys.iter().find(|key| key.field.name() == name));
            let data_type = columns[column].tested().field.data_type();
            Some(Subject { column, data_type, texts: key.map_or(&[], |key| &key.texts) })
        };
        let predicate = choices.filter.as_ref().map(|filter| Predicate::bind(filter, &subject));
        Ok(Self {
            schema: Arc::new(Schema::new_with_metadata(shown, all.metadata().clone())),
            predicate: predicate.transpose()?,
            has_deletions: inputs.iter().any(|input| input.deleted.is_some()),
            mode: choices.match_columns,
            trusts_folders: false,
            keyed: keyed_columns(&columns, inputs, choices.match_columns),
            columns,
        })
    }

    /// Whether the rows that it returns of a unit are only known once that is read.
    pub fn drops_rows(&self) -> bool {
        self.predicate.is_some() || self.has_deletions
    }
}

/// The fields of one column stay together in it, where the first of them is named.
fn named_columns(fields: &Fields, names: &Names, chosen: &[String]) -> Vec<Column> {
    let (mut parts, mut firsts) = (Vec::<(usize, BTreeSet<usize>)>::new(), HashMap::new());
    for (place, leaves) in chosen.iter().filter_map(|name| names.find(name)) {
        let first = *firsts.entry(place).or_insert(parts.len());
        match parts.get_mut(first).filter(|_| fields[place].data_type().is_nested()) {
            Some((_, earlier)) => earlier.extend(leaves),
            None => parts.push((place, leaves.into_iter().collect())),
        }
    }
    parts
        .iter()
        .map(|(place, leaves)| Column::new(&names.part(*place, leaves), 0, Kind::Data))
        .collect()
}

fn add_defaults(columns: &mut [Column], choices: &Choices) -> Result<()> {
    let defaults: HashMap<_, _> =
        choices.defaults.iter().map(|(name, value)| (&**name, value)).collect();
    let mut add = |name: &str, field: &mut ReadField| {
        let Some(value) = defaults.get(name) else { return Ok(()) };
        let (data_type, is_nullable) = (field.field.data_type(), field.field.is_nullable());
        let cast =
            value.cast(data_type).filter(|cast| is_nullable || cast.logical_null_count() == 0);
        let refuse = || {
            Error::InvalidArgument(format!("the default of {name:?} is no value of {data_type}"))
        };
        cast.ok_or_else(refuse).map(|cast| field.default = Some(cast))
    };
    let mut columns = columns.iter_mut().filter(|_| !defaults.is_empty());
    columns.try_for_each(|column| column.wanted.visit(&column.field().name().clone(), &mut add))
}

fn keyed_columns(
    columns: &[Column],
    inputs: &[Input],
    mode: MatchColumns,
) -> HashMap<String, Vec<usize>> {
    let mut names = BTreeSet::new();
    for Input { partitions, constants, bounds, .. } in inputs {
        names.extend(partitions.iter().map(|(name, _)| name));
        names.extend(
            constants.iter().map(|(name, _)| name).chain(bounds.iter().map(|(name, _)| name)),
        );
    }
    let find = |name: &String| {
        let data = columns.iter().zip(0..).filter(|(column, _)| column.kind == Kind::Data);
        let places = |is_it: &dyn Fn(&String) -> bool| {
            Vec::from_iter(
                data.clone()
                    .filter(|(column, _)| is_it(column.field().name()))
                    .map(|(_, place)| place),
            )
        };
        let mut own = places(&|own| own == name);
        if own.is_empty() && mode == MatchColumns::CaseInsensitive {
            own = places(&|own| own.to_lowercase() == name.to_lowercase());
        }
        (name.clone(), own)
    };
    names.into_iter().map(find).collect()
}
