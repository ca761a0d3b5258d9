//! Runs a kernel's blocks one after another, each of their threads as a fiber.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::{fmt, io, ptr};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::memory::{JUNK, Memory, Space};
use crate::Entry;
use crate::abi::{BLOCK_THREADS, BLOCK_WARPS};

const THREADS: usize = BLOCK_THREADS as usize;
const WARPS: usize = BLOCK_WARPS as usize;
const LANES: usize = THREADS / WARPS;
const STACK_BYTES: usize = 128 << 10;

/// `Range` of kernels/emulator/access.cpp.
#[repr(C)]
#[derive(Clone, Copy)]
struct Range {
    begin: usize,
    size: usize,
}

unsafe extern "C" {
    safe fn pagelift_forget_ranges();
}

/// Why a fiber gave way.
enum Pause {
    Barrier { whole_block: bool, value: u64, line: u32 },
    Failure(String),
}

/// What the running fiber can see of its block.
struct Context<'a> {
    block: Cell<u32>,
    thread: Cell<usize>,
    yielders: RefCell<[*const Yielder<*const u64, Pause>; THREADS]>,
    memory: &'a Memory,
    /// Shared memory and the arguments.
    private: [Range; 2],
}

thread_local! {
    static CONTEXT: Cell<*const Context<'static>> = const { Cell::new(ptr::null()) };
}

fn with_context<T>(use_it: impl FnOnce(&Context) -> T) -> T {
    // SAFETY: only kernels call the functions below, and `launch` sets the context while they run.
    use_it(unsafe { &*CONTEXT.get() })
}

fn pause(reason: Pause) -> *const u64 {
    let yielder = with_context(|context| context.yielders.borrow()[context.thread.get()]);
    // SAFETY: the running fiber stored its own yielder before it entered the kernel.
    unsafe { &*yielder }.suspend(reason)
}

fn fail(message: String) -> ! {
    pause(Pause::Failure(message));
    unreachable!("a failed fiber is never resumed")
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_thread_index() -> u32 {
    with_context(|context| context.thread.get() as u32)
}

#[unsafe(no_mangle)]
extern "C" fn pagelift_block_index() -> u32 {
    with_context(|context| context.block.get())
}

#[unsafe(no_mangle)]
pub extern "C" fn pagelift_exchange(whole_block: bool, value: u64, line: u32) -> *const u64 {
    pause(Pause::Barrier { whole_block, value, line })
}

#[unsafe(no_mangle)]
extern "C" fn pagelift_find_range(at: usize, bytes: usize) -> Range {
    let found = with_context(|context| {
        let holds = |range: &Range| {
            at >= range.begin && at.saturating_add(bytes) <= range.begin + range.size
        };
        // As on a card, kernels reach pinned memory too.
        let global = [Space::Device, Space::Pinned]
            .into_iter()
            .find_map(|space| context.memory.find_buffer(space, at as u64, bytes as u64));
        let global = global.map(|range| Range {
            begin: range.start as usize,
            size: (range.end - range.start) as usize,
        });
        context.private.into_iter().find(holds).or(global)
    });
    found.unwrap_or_else(|| fail(format!("an access of {bytes} bytes at {at:#x} is out of bounds")))
}

#[unsafe(no_mangle)]
extern "C" fn pagelift_misaligned(at: usize) -> ! {
    fail(format!("an access at {at:#x} is misaligned"))
}

/// Threads that wait for the rest of their warp or block.
#[derive(Default, Clone)]
struct Barrier {
    arrived: usize,
    line: u32,
    posted: [u64; LANES],
}

/// Decides which fiber of a block runs next.
struct Scheduler<'a> {
    ready: VecDeque<usize>,
    /// One for each warp, then the block's.
    barriers: [Barrier; WARPS + 1],
    /// What each warp's last barrier gave. It lasts until all its lanes have reached the next.
    results: [[u64; LANES]; WARPS],
    random: &'a mut fastrand::Rng,
}

impl Scheduler<'_> {
    /// Queues a warp's lanes, either way round, to run first or last.
    fn release(&mut self, warp: usize) {
        let (flip, runs_ahead) = (self.random.usize(..LANES), self.random.u8(..8) == 0);
        for thread in (0..LANES).map(|lane| warp * LANES + (lane ^ flip)) {
            if runs_ahead { self.ready.push_front(thread) } else { self.ready.push_back(thread) }
        }
    }

    fn release_block(&mut self) {
        let flip = self.random.usize(..WARPS);
        (0..WARPS).for_each(|warp| self.release(warp ^ flip));
    }

    fn arrive(
        &mut self,
        thread: usize,
        whole_block: bool,
        value: u64,
        line: u32,
    ) -> Result<(), String> {
        let (index, members) = if whole_block { (WARPS, THREADS) } else { (thread / LANES, LANES) };
        let barrier = &mut self.barriers[index];
        if barrier.arrived > 0 && barrier.line != line {
            return Err(format!(
                "threads wait at different barriers, on lines {} and {line}",
                barrier.line
            ));
        }
        barrier.posted[if whole_block { 0 } else { thread % LANES }] += value;
        barrier.line = line;
        barrier.arrived += 1;
        if barrier.arrived == members {
            let posted = std::mem::take(barrier).posted;
            if whole_block {
                self.results = [posted; WARPS];
                self.release_block();
            } else {
                self.results[index] = posted;
                self.release(index);
            }
        }
        Ok(())
    }

    fn run(&mut self, context: &Context, fibers: &mut [Fiber]) -> Result<(), String> {
        self.release_block();
        while let Some(thread) = self.ready.pop_front() {
            context.thread.set(thread);
            match fibers[thread].resume(self.results[thread / LANES].as_ptr()) {
                CoroutineResult::Yield(Pause::Barrier { whole_block, value, line }) => {
                    self.arrive(thread, whole_block, value, line)?
                }
                CoroutineResult::Yield(Pause::Failure(message)) => {
                    return Err(format!("thread {thread}: {message}"));
                }
                CoroutineResult::Return(()) => {}
            }
        }
        match self.barriers.iter().find(|barrier| barrier.arrived > 0) {
            Some(Barrier { arrived, line, .. }) => {
                Err(format!("only {arrived} threads reach the barrier on line {line}"))
            }
            None => Ok(()),
        }
    }
}

type Fiber<'a> = Coroutine<*const u64, Pause, (), &'a mut DefaultStack>;

pub struct Launcher {
    stacks: Vec<DefaultStack>,
}

impl fmt::Debug for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Launcher")
    }
}

impl Launcher {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            stacks: (0..THREADS)
                .map(|_| DefaultStack::new(STACK_BYTES))
                .collect::<io::Result<_>>()?,
        })
    }

    pub fn run(
        &mut self,
        entry: &Entry,
        blocks: u32,
        args: &[u8],
        memory: &Memory,
        random: &mut fastrand::Rng,
    ) -> Result<(), String> {
        let aligned_args: Vec<u128> = bytemuck::pod_collect_to_vec(args);
        let mut shared = vec![0u128; entry.shared_bytes.div_ceil(size_of::<u128>())];
        let (args_at, shared_at) = (aligned_args.as_ptr(), shared.as_mut_ptr());
        let context = Context {
            block: Cell::new(0),
            thread: Cell::new(0),
            yielders: RefCell::new([ptr::null(); THREADS]),
            memory,
            private: [
                Range { begin: shared_at.addr(), size: entry.shared_bytes },
                Range { begin: args_at.addr(), size: args.len() },
            ],
        };
        CONTEXT.set(ptr::from_ref(&context).cast());
        pagelift_forget_ranges();

        let mut order: Vec<u32> = (0..blocks).collect();
        random.shuffle(&mut order);
        let run = entry.run;
        let body = move |yielder: &Yielder<*const u64, Pause>, _| {
            with_context(|context| context.yielders.borrow_mut()[context.thread.get()] = yielder);
            // SAFETY: both blocks of memory have the kernel's types, and its accesses are checked.
            unsafe { run(args_at.cast(), shared_at.cast()) }
        };
        order.into_iter().try_for_each(|block| {
            context.block.set(block);
            // SAFETY: `shared` has at least this size, and no fiber exists yet.
            unsafe { shared_at.cast::<u8>().write_bytes(JUNK, entry.shared_bytes) };
            // SAFETY: the fibers end with this closure, before their stacks are used again.
            let mut fibers: Vec<_> = self
                .stacks
                .iter_mut()
                .map(|stack| unsafe { Fiber::with_stack_unchecked(stack, body) })
                .collect();
            let mut scheduler = Scheduler {
                ready: VecDeque::new(),
                barriers: Default::default(),
                results: Default::default(),
                random,
            };
            let result = scheduler.run(&context, &mut fibers);
            // SAFETY: an unfinished fiber holds only kernel frames, which have no destructors.
            fibers
                .iter_mut()
                .filter(|fiber| fiber.started())
                .for_each(|fiber| unsafe { fiber.force_reset() });
            result.map_err(|message| format!("block {block}: {message}"))
        })
    }
}
