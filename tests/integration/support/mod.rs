pub mod compress;
#[allow(dead_code, reason = "a part is for the fuzz targets")]
pub mod craft;
pub mod data;
pub mod files;
pub mod footer;
pub mod nested;
pub mod oracle;
pub mod server;

use std::io::Write;
use std::sync::OnceLock;

use pagelift::{DeviceChoice, Engine, EngineBuilder};
use proptest::test_runner::{Config, RngSeed};

pub fn device() -> DeviceChoice {
    std::env::var("PAGELIFT_DEVICE").map_or(DeviceChoice::Emulator, |name| name.parse().unwrap())
}

pub fn on_card() -> bool {
    matches!(device(), DeviceChoice::Cuda(_))
}

/// Whether there is one. If not, it says that the test is skipped.
pub fn needs_card() -> bool {
    if !on_card() {
        skip("it needs a card");
    }
    on_card()
}

/// `PAGELIFT_SEED` changes both the generated cases and the emulator's thread order.
pub fn seed() -> u64 {
    std::env::var("PAGELIFT_SEED").map_or(0, |seed| seed.parse().unwrap())
}

pub fn builder() -> EngineBuilder {
    Engine::builder().device(device()).emulator_seed(seed()).threads(4).scratch_budget(256 << 20)
}

/// A card's engine is shared. Emulators are not, since each runs one kernel at a time.
pub fn engine() -> Engine {
    static SHARED: OnceLock<Engine> = OnceLock::new();
    thread_local!(static OWN: Engine = builder().build().unwrap());
    if on_card() {
        SHARED.get_or_init(|| builder().build().unwrap()).clone()
    } else {
        OWN.with(Engine::clone)
    }
}

pub fn cpu_engine() -> Engine {
    static CPU: OnceLock<Engine> = OnceLock::new();
    CPU.get_or_init(|| Engine::builder().device(DeviceChoice::Cpu).build().unwrap()).clone()
}

pub fn cases(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..Config::default()
    }
}

/// Says so past the test harness's capture of output.
#[allow(clippy::explicit_write, reason = "`eprintln!` is captured")]
pub fn skip(why: &str) {
    writeln!(std::io::stderr(), "SKIPPED {}: {why}", std::thread::current().name().unwrap())
        .unwrap();
}

/// The one that is tested, and the CPU's.
pub fn engines() -> [Engine; 2] {
    [engine(), cpu_engine()]
}
