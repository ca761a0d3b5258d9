//! Lists a key, a prefix or a pattern of an object store, or of the caller's file system.

use std::collections::HashSet;
use std::io;

use super::tables::{LOGS, may_be_inside_table};
use super::{WILDCARDS, Wanted, at_least_one};
use crate::cancel::Cancellation;
use crate::io::input::Input;
use crate::io::parallel::map_waiting;
use crate::io::{Backing, FileSystem, Listed};

impl Input {
    /// `root` is what stands in front of a key in the name of its file.
    pub(super) fn list_objects(
        &self,
        (root, key): (&str, &str),
        store: &dyn FileSystem,
        cancellation: &Cancellation,
    ) -> io::Result<Vec<Self>> {
        let own = store.file(key, self.size, cancellation)?;
        let found =
            |source| Self { backing: Backing::Remote(source), is_listed: true, ..self.clone() };
        let alone = |own: Listed| found(own.source);
        // An empty object may only mark a folder.
        if let Some(own) = own.clone().filter(|own| own.source.size() > 0 || self.size.is_some()) {
            return Ok(vec![alone(own)]);
        }
        let (mut folder, mut wanted) = (key.trim_end_matches('/'), Wanted::default());
        let mut objects = store.list(folder, cancellation)?;
        if let Some(wildcard) = key.find(WILDCARDS).filter(|_| objects.is_empty()) {
            let start = key[..wildcard].rfind('/').map_or(0, |slash| slash + 1);
            (folder, wanted) =
                (key[..start].trim_end_matches('/'), Wanted::matching(&key[start..])?);
            objects = list_matching(folder, &wanted, store, cancellation)?;
        }

        let parents: HashSet<_> =
            objects.iter().flat_map(|object| folders_of(&object.key)).collect();
        let (mut members, mut tables) = (Vec::new(), HashSet::new());
        for Listed { key, source } in &objects {
            let names: Vec<_> = key.split('/').skip(folder.split_terminator('/').count()).collect();
            let is_marker = source.size() == 0 || names.is_empty() || parents.contains(&**key);
            if !is_marker && wanted.includes(&names) {
                members.push(found(source.clone()).member(format!("{root}{key}").into(), &names));
                tables.extend(folders_of(key));
            }
        }
        let mut logs = objects.clone();
        let mut above = folder;
        while may_be_inside_table(above.rsplit('/').next().unwrap_or_default()) {
            above = above.rsplit_once('/').map_or("", |(parent, _)| parent);
            // The keys may allow no look above the folder that was named.
            let list = |log| store.list(&format!("{above}/{log}"), cancellation);
            logs.extend(LOGS.iter().filter_map(|log| list(log.folder).ok()).flatten());
        }
        refuse_tables(root, &logs, &tables)?;
        members.extend(own.filter(|_| members.is_empty()).map(alone));
        at_least_one(members, "no object has this name, is below it, or matches it")
    }
}

/// Leaves out the subfolders that a pattern's first name rules out, apart from the logs of tables.
fn list_matching(
    folder: &str,
    wanted: &Wanted,
    store: &dyn FileSystem,
    cancellation: &Cancellation,
) -> io::Result<Vec<Listed>> {
    if wanted.leading.first().is_none_or(|name| name.as_str() == "*") {
        return store.list(folder, cancellation);
    }
    let (mut objects, mut subfolders) = store.list_level(folder, cancellation)?;
    subfolders.retain(|key| {
        let name = key.rsplit('/').next().unwrap_or_default();
        wanted.may_include(&[name]) || LOGS.iter().any(|log| log.folder == name)
    });
    objects.extend(
        map_waiting(&subfolders, |key| store.list(key, cancellation))?.into_iter().flatten(),
    );
    Ok(objects)
}

/// The folders that an object is in, from the store's root on.
fn folders_of(key: &str) -> impl Iterator<Item = &str> {
    std::iter::once("").chain(key.match_indices('/').map(|(slash, _)| &key[..slash]))
}

/// Fails if an object is in the log of one of these folders.
fn refuse_tables(root: &str, objects: &[Listed], folders: &HashSet<&str>) -> io::Result<()> {
    for (log_folder, name) in objects.iter().filter_map(|object| object.key.rsplit_once('/')) {
        let (table, log_name) = log_folder.rsplit_once('/').unwrap_or(("", log_folder));
        if let Some(log) = LOGS.iter().find(|log| log.folder == log_name && folders.contains(table))
        {
            log.check(format!("{root}{table}"), name)?;
        }
    }
    Ok(())
}
