//! Keeps the waves of row groups running while earlier ones are written.
//!
//! One thread writes a file, several times slower than a card fills it. So files take turns, a wave
//! each, and are all written at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use super::file::Framed;
use super::groups::RowGroup;
use super::output::{Destination, Files, Written};
use super::plan::Plan;
use super::scatter::Rows;
use super::waves::{WavePlanner, run_wave};
use super::workers::Workers;
use crate::cancel::Cancellation;
use crate::encode::Piece;
use crate::engine::Engine;
use crate::error::{Error, Result, catch_internal};

/// The budget has room for eight waves. The other threads add headers to pages, or wait for a lease.
const WAVE_THREADS: usize = 12;
/// So many more waves may be complete and wait for an earlier one, or wait for a thread.
const QUEUED_WAVES: usize = 6;

/// What has not been started for a destination.
enum Due {
    Group(Vec<Rows>),
    Wave(Vec<Piece>),
    Step(Step),
}

/// What is left to do to a file.
enum Step {
    BeginGroup,
    Wave(Receiver<Result<Vec<Framed>>>),
    EndGroup { rows: u64 },
    EndFile,
}

/// Dropping it waits for the waves, which may still read the caller's buffers.
pub struct Schedule {
    workers: Workers,
    engine: Engine,
    plan: Arc<Plan>,
    planner: WavePlanner,
    cancellation: Cancellation,
    steps: VecDeque<(Destination, Step)>,
    running_waves: usize,
    max_waves: usize,
    files: Files,
}

impl Schedule {
    pub fn new(engine: Engine, plan: Arc<Plan>, files: Files, cancellation: Cancellation) -> Self {
        let (threads, queued) = match engine.scratch_limits() {
            Some(_) => (WAVE_THREADS, QUEUED_WAVES),
            None => (engine.threads().current_num_threads(), 0),
        };
        let (workers, max_waves) = (Workers::new("pagelift-write", threads), threads + queued);
        let (planner, steps, running_waves) = Default::default();
        Self {
            workers,
            engine,
            plan,
            planner,
            cancellation,
            steps,
            running_waves,
            max_waves,
            files,
        }
    }

    /// Returns once all waves of the row groups have been started.
    pub fn start(&mut self, mut groups: Vec<RowGroup>) -> Result<()> {
        groups.sort_by(|a, b| a.destination.cmp(&b.destination));
        let mut later = groups.chunk_by_mut(|a, b| a.destination == b.destination).map(|own| {
            let ending = own[own.len() - 1].is_last.then_some(Due::Step(Step::EndFile));
            let due = own.iter_mut().map(|group| Due::Group(std::mem::take(&mut group.parts)));
            let due = VecDeque::from_iter(due.chain(ending));
            (own[0].destination.clone(), due)
        });
        let mut turns = VecDeque::from_iter(later.by_ref().take(self.files.at_once()));
        while let Some((destination, mut due)) = turns.pop_front() {
            self.take_turn(&destination, &mut due)?;
            turns.extend(if due.is_empty() { later.next() } else { Some((destination, due)) });
        }
        Ok(())
    }

    /// Waits for all waves, completes the files, and gives them their names.
    pub fn finish(&mut self) -> Result<Written> {
        self.advance(0)?;
        self.files.commit()
    }

    /// Starts a destination's next wave, with the steps on both sides of it.
    fn take_turn(&mut self, destination: &Destination, due: &mut VecDeque<Due>) -> Result<()> {
        let mut has_started = false;
        while let Some(next) = due.pop_front_if(|next| !has_started || matches!(next, Due::Step(_)))
        {
            match next {
                Due::Group(parts) => {
                    for planned in self.plan_group(&parts)?.into_iter().rev() {
                        due.push_front(planned);
                    }
                }
                Due::Wave(pieces) => {
                    let wave = self.start_wave(pieces)?;
                    self.steps.push_back((destination.clone(), Step::Wave(wave)));
                    has_started = true;
                }
                Due::Step(step) => self.steps.push_back((destination.clone(), step)),
            }
        }
        Ok(())
    }

    /// A row group whose dictionary arrays cannot be joined becomes two.
    fn plan_group(&mut self, parts: &[Rows]) -> Result<Vec<Due>> {
        let waves = match self.planner.plan_waves(&self.engine, &self.plan, parts) {
            Err(Error::TooLarge { .. }) if parts.len() > 1 => {
                let halves = parts.chunks(parts.len().div_ceil(2));
                return Ok(halves.map(|half| Due::Group(half.to_vec())).collect());
            }
            waves => waves?.into_iter().map(Due::Wave),
        };
        let rows = parts.iter().map(|(_, rows)| rows.end - rows.start).sum();
        let [begin, end] = [Step::BeginGroup, Step::EndGroup { rows }].map(Due::Step);
        Ok([begin].into_iter().chain(waves).chain([end]).collect())
    }

    fn start_wave(&mut self, pieces: Vec<Piece>) -> Result<Receiver<Result<Vec<Framed>>>> {
        self.advance(self.max_waves - 1)?;
        let (engine, plan, cancellation) =
            (self.engine.clone(), self.plan.clone(), self.cancellation.clone());
        let (sender, receiver) = channel();
        self.workers.start(move || {
            let wave = cancellation
                .check()
                .and_then(|()| catch_internal(|| run_wave(&engine, &plan, &pieces)));
            // Nobody waits for the wave of a write that has been given up.
            let _ = sender.send(wave);
        })?;
        self.running_waves += 1;
        Ok(receiver)
    }

    /// Takes the steps that are ready, and waits until no more than so many waves are left.
    fn advance(&mut self, max_waves: usize) -> Result<()> {
        loop {
            self.cancellation.check()?;
            let Some((destination, step)) = self.steps.pop_front() else { return Ok(()) };
            match step {
                Step::BeginGroup => self.files.begin_row_group(&destination)?,
                Step::EndGroup { rows } => self.files.end_row_group(&destination, rows)?,
                Step::EndFile => self.files.end_file(&destination)?,
                Step::Wave(wave) => {
                    let lost = || Error::Internal("a wave was lost".into());
                    let pieces = if self.running_waves > max_waves {
                        wave.recv().map_err(|_| lost())?
                    } else if let Ok(pieces) = wave.try_recv() {
                        pieces
                    } else {
                        self.steps.push_front((destination, Step::Wave(wave)));
                        return Ok(());
                    };
                    self.running_waves -= 1;
                    self.files.add(&destination, pieces?)?;
                }
            }
        }
    }
}
