//! Lists and opens the files of a read.
//!
//! Without a read schema every footer has a say in the schema, so all are read first. With one,
//! files that the filter rules out stay closed, and the others are opened in growing *windows*, on a
//! thread of their own while the first are read.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::Mutex;

use super::instance::Engine;
use crate::decode::check_schema;
use crate::error::{Error, Result, catch_internal};
use crate::io::{Input, Listing, map_files, map_waiting};
use crate::scan::{File, OpenFile, Opening, Paging, Projection, Request, Scan};
use crate::schema::without_range_index;

/// Small remote files are kept whole from their first request, in this fraction of the fetch limit.
const KEPT_DIVISOR: u64 = 2;
const FIRST_WINDOW_FILES: usize = 16;
const WINDOW_GROWTH: usize = 8;

/// The files of a read, listed.
#[derive(Debug)]
pub struct Opener {
    engine: Engine,
    request: Request,
    opening: Opening,
    paging: Paging,
    /// One for each file, also for those that are ruled out.
    pub listed: Arc<[Input]>,
}

/// The scans of a read, in the order of their files.
#[derive(Debug)]
pub struct Scans {
    pub first: Arc<Scan>,
    /// Each is set in turn; to `None` once the read has failed or has its rows.
    later: Vec<OnceLock<Option<Arc<Scan>>>>,
    failure: Mutex<Option<Error>>,
}

impl Opener {
    pub fn list(
        engine: &Engine,
        inputs: &[Input],
        listing: &Listing,
        request: Request,
    ) -> Result<Self> {
        let expand = |input: &Input| listing.expand(input, &request.cancellation);
        let listed = if inputs.iter().any(|input| listing.is_remote(input)) {
            map_waiting(inputs, expand)?
        } else {
            let listed = for_files(engine, inputs.len(), || map_files(inputs, expand));
            listed.into_iter().collect::<Result<_>>()?
        };
        let listed: Arc<[_]> = listed.into_iter().flatten().collect();
        let is_cold = listed.len() > 1 && request.choices.schema.is_none() && listed[0].is_cold();
        Ok(Self {
            engine: engine.clone(),
            opening: Opening::new(is_cold, engine.0.fetch_limit / KEPT_DIVISOR),
            paging: Paging { skip: request.offset, take: request.limit.unwrap_or(u64::MAX) },
            request,
            listed,
        })
    }

    /// That of the read schema, if there is one.
    pub fn projection(&self) -> Result<Option<Arc<Projection>>> {
        let choices = &self.request.choices;
        let of_schema =
            choices.schema.as_ref().map(|own| Projection::of_schema(&own.0, &self.listed, choices));
        Ok(of_schema.transpose()?.map(Arc::new))
    }

    /// One scan of all files, with the input of each.
    pub fn open_all(mut self) -> Result<(Arc<[Input]>, Scan)> {
        if let Some(projection) = self.projection()? {
            let inputs = self.possible_inputs(&projection)?;
            return Ok((inputs.clone(), self.scan(&inputs, Some(projection))?));
        }
        let all = self.listed.clone();
        let error = match self.scan(&all, None) {
            Ok(scan) => return Ok((all, scan)),
            Err(error) => error,
        };
        // The files that their folders rule out must not fail the read, though they add to its schema.
        let by_folders = Projection::of_folders(&all, &self.request.choices);
        let possible = by_folders.and_then(|projection| self.possible_inputs(&projection));
        let Some(possible) = possible.ok().filter(|possible| possible.len() < all.len()) else {
            return Err(error);
        };
        self.request.choices.keep_partition_types(&all);
        if !possible.is_empty() {
            return self.scan(&possible, None).map(|scan| (possible, scan));
        }
        let mut scans = all.chunks(1).map(|one| Some((one.into(), self.scan(one, None).ok()?)));
        scans.find_map(|scan| scan).ok_or(error)
    }

    /// `is_windowed` allows the later files of a read with a schema to be opened after this returns.
    pub fn open(mut self, is_windowed: bool) -> Result<Arc<Scans>> {
        let Some(projection) = self.projection()?.filter(|_| is_windowed) else {
            let engine = self.engine.clone();
            let first = checked(&engine, self.open_all()?.1)?;
            return Ok(Arc::new(Scans { first, later: Vec::new(), failure: None.into() }));
        };
        let inputs = self.possible_inputs(&projection)?;
        let mut ends = vec![FIRST_WINDOW_FILES.min(inputs.len())];
        while let Some(&end) = ends.last().filter(|&&end| end < inputs.len()) {
            ends.push(inputs.len().min(end * WINDOW_GROWTH));
        }
        let open = move |opener: &mut Self, files: Range<usize>| {
            let scan = opener.scan(&inputs[files], Some(projection.clone()))?;
            checked(&opener.engine, scan)
        };
        let scans = Arc::new(Scans {
            first: open(&mut self, 0..ends[0])?,
            later: ends[1..].iter().map(|_| OnceLock::new()).collect(),
            failure: None.into(),
        });
        let shared = scans.clone();
        let open_later = move || {
            let mut has_failed = false;
            for (slot, ends) in shared.later.iter().zip(ends.windows(2)) {
                let is_wanted = self.paging.take > 0 && !has_failed;
                let scan = is_wanted.then(|| catch_internal(|| open(&mut self, ends[0]..ends[1])));
                let scan = scan.transpose().map_err(|error| *shared.failure.lock() = Some(error));
                has_failed |= scan.is_err();
                slot.get_or_init(|| scan.ok().flatten());
            }
        };
        if !scans.later.is_empty() {
            let thread = thread::Builder::new().name("pagelift-open".into());
            thread.spawn(open_later).map_err(|error| Error::Internal(error.to_string()))?;
        }
        Ok(scans)
    }

    fn possible_inputs(&mut self, projection: &Projection) -> Result<Arc<[Input]>> {
        let uses_bounds = self.request.choices.pruning.statistics;
        let test =
            |input: &Input| Ok(projection.may_pass(input, uses_bounds)?.then(|| input.clone()));
        let tested = for_files(&self.engine, self.listed.len(), || map_files(&self.listed, test));
        let possible: Arc<[Input]> =
            tested.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        self.opening.is_cold |= possible.len() > 1 && possible[0].is_cold();
        Ok(possible)
    }

    fn is_one_whole_file(&self) -> bool {
        let Request { choices, offset, limit, .. } = &self.request;
        let takes_all = choices.filter.is_none() && *offset == 0 && limit.is_none();
        takes_all && matches!(&*self.listed, [input] if input.is_whole())
    }

    /// Without a projection, the files make their own.
    fn scan(&mut self, inputs: &[Input], projection: Option<Arc<Projection>>) -> Result<Scan> {
        let is_one_whole_file = self.is_one_whole_file();
        let Self { engine, request, opening, paging, .. } = self;
        let open = |input: &Input| OpenFile::open(input, request, opening);
        let is_slow = opening.is_cold || inputs.iter().any(Input::is_remote);
        let opened = is_slow.then(|| map_waiting(inputs, open)).transpose()?;
        for_files(engine, inputs.len(), || {
            let files: Vec<_> =
                opened.map_or_else(|| map_files(inputs, open).into_iter().collect(), Ok)?;
            let of_files = || {
                let mut own = Projection::of_files(inputs, &files, &request.choices)?;
                if !is_one_whole_file && let Some(schema) = without_range_index(&own.schema) {
                    own.schema = schema.into();
                }
                Ok::<_, Error>(Arc::new(own))
            };
            let projection = projection.map_or_else(of_files, Ok)?;
            Scan::new(projection, (inputs, files), request.choices.pruning, paging)
        })
    }
}

/// Refuses a scan with a column that the kernels cannot decode, before any of it is read.
fn checked(engine: &Engine, scan: Scan) -> Result<Arc<Scan>> {
    if engine.0.pipeline.is_some() {
        let mut files: Vec<_> =
            scan.groups.iter().map(|own| &scan.files[own.file_number].file).collect();
        files.dedup_by(|a, b| a.shares_columns(b));
        let check = |file: &&File| check_schema(file);
        let checks = for_files(engine, files.len(), || map_files(&files, check));
        checks.into_iter().collect::<Result<()>>()?;
    }
    Ok(Arc::new(scan))
}

/// Runs `work` in the engine's pool, unless it is for one file. Waking the pool takes longer than
/// one footer, and other reads' units may hold all of its threads.
fn for_files<T: Send>(engine: &Engine, count: usize, work: impl FnOnce() -> T + Send) -> T {
    if count <= 1 { work() } else { engine.0.threads.install(work) }
}

impl Scans {
    pub fn is_single(&self) -> bool {
        self.later.is_empty()
    }

    /// Whether the one that follows so many later ones is known to be there, or not to be.
    pub fn is_settled(&self, place: usize) -> bool {
        self.later.get(place).is_none_or(|slot| slot.get().is_some())
    }

    /// Waits for the one that follows so many later ones.
    pub fn later(&self, place: usize) -> Option<&Arc<Scan>> {
        self.later.get(place)?.wait().as_ref()
    }

    /// Why there are no more, unless all have been opened.
    pub fn take_failure(&self) -> Option<Error> {
        self.failure.lock().take()
    }

    /// Those that have been opened so far.
    pub fn opened(&self) -> impl Iterator<Item = &Arc<Scan>> + Clone {
        [&self.first].into_iter().chain(self.later.iter().map_while(|slot| slot.get()?.as_ref()))
    }

    /// Waits until no more files are being opened.
    pub fn wait(&self) {
        if let Some(last) = self.later.last() {
            last.wait();
        }
    }

    /// Waits for all that can be opened.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Scan>> + Clone {
        self.wait();
        self.opened()
    }
}
