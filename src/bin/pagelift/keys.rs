//! The file that `--keys` names. Keys on a command line would show in the list of processes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use pagelift::parquet::encryption::decrypt::FileDecryptionProperties;
use serde::Deserialize;

#[derive(Deserialize)]
struct Key(#[serde(with = "hex")] Vec<u8>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    footer: Key,
    #[serde(default)]
    columns: BTreeMap<String, Key>,
    aad_prefix: Option<String>,
}

pub fn load(path: &Path) -> Result<Arc<FileDecryptionProperties>> {
    let load = || -> Result<_> {
        let Keys { footer, columns, aad_prefix } = serde_json::from_slice(&std::fs::read(path)?)?;
        let mut builder = FileDecryptionProperties::builder(footer.0);
        for (column, key) in columns {
            builder = builder.with_column_key(&column, key.0);
        }
        Ok(aad_prefix
            .into_iter()
            .fold(builder, |builder, prefix| builder.with_aad_prefix(prefix.into()))
            .build()?)
    };
    load().with_context(|| format!("cannot read the keys in {}", path.display()))
}
