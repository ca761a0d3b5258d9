//! Modules that were compiled when the crate was built, and which of them a card can run.

/// What NVRTC compiles for. An architecture is 90 for sm_90.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// Machine code, for the cards of this architecture's major version, from its minor version on.
    Cubin(u32),
    /// Code that the driver compiles, for this architecture or any later one.
    Ptx(u32),
}

/// What a build carries, in the order in which it is preferred. The PTX serves the cards that the
/// others do not, such as those of the future.
pub const TARGETS: [Target; 5] =
    [Target::Cubin(80), Target::Cubin(90), Target::Cubin(100), Target::Cubin(120), Target::Ptx(90)];

/// Each compiled module's name, target and contents.
pub type Binaries = &'static [(&'static str, Target, &'static [u8])];

impl Target {
    fn runs_on(self, architecture: u32) -> bool {
        match self {
            Self::Cubin(own) => own / 10 == architecture / 10 && own <= architecture,
            Self::Ptx(own) => own <= architecture,
        }
    }
}

/// The first of a module's binaries that runs on a card.
pub fn find(binaries: Binaries, module: &str, architecture: u32) -> Option<&'static [u8]> {
    let mut own = binaries.iter().filter(|(name, ..)| *name == module);
    own.find(|(_, target, _)| target.runs_on(architecture)).map(|(.., binary)| *binary)
}

#[cfg(test)]
mod tests {
    use super::TARGETS;
    use super::Target::{Cubin, Ptx};

    #[test]
    fn every_card_from_sm_80_on_has_a_target() {
        let first = |card| TARGETS.into_iter().find(|target| target.runs_on(card));
        assert_eq!(first(75), None);
        assert_eq!([80, 86, 89, 90].map(first), [80, 80, 80, 90].map(Cubin).map(Some));
        assert_eq!([100, 103, 120, 121].map(first), [100, 100, 120, 120].map(Cubin).map(Some));
        assert_eq!([110, 130].map(first), [Some(Ptx(90)); 2]);
    }
}
