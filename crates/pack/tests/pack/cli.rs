//! The program, as a user runs it.

use std::fs;
use std::process::Command;

use pagelift_pack::ElementType;
use tempfile::TempDir;

use crate::support::*;

struct Folder(TempDir);

impl Folder {
    fn with(input: &[u8]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("in"), input).unwrap();
        Self(folder)
    }

    /// The exit code, and what it has said.
    fn run(&self, words: &str) -> (i32, String) {
        let output = Command::new(env!("CARGO_BIN_EXE_pagelift-pack"))
            .args(words.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    #[track_caller]
    fn output_of(&self, words: &str) -> Vec<u8> {
        assert_eq!(self.run(words), (0, String::new()));
        fs::read(self.0.path().join(words.split(' ').nth(2).unwrap())).unwrap()
    }
}

#[test]
fn a_level_that_the_kernels_lack_is_announced() {
    let folder = Folder::with(&pattern(2000));
    let words = format!("compress in packed --device {} --codec zstd", device());
    assert!(folder.output_of(&words).len() < 1000);
    let said = "using the CPU, because the kernels compress zstd at level 1, and not at level 9\n";
    assert_eq!(folder.run(&format!("{words} --level 9")), (0, said.into()));
}

#[test]
fn files_go_from_one_device_to_the_other() {
    for raw in [pattern(20_000), Vec::new()] {
        let folder = Folder::with(&raw);
        for (settings, [first, second]) in [
            ("LZ4", [device().to_string(), "cpu".into()]),
            ("cascaded --type INT32 --passes 2,1,1", ["CPU".into(), device().to_string()]),
        ] {
            let packed = folder
                .output_of(&format!("compress in packed --device {first} --codec {settings}"));
            assert!(packed.len() < raw.len() / 4 + 64);
            assert!(folder.output_of(&format!("decompress packed out --device {second}")) == raw);
        }
        if !raw.is_empty() {
            assert_eq!(
                folder.output_of("decompress packed out --device cpu --range 4_090..4100"),
                raw[4 * 4090..4 * 4100]
            );
            assert_eq!(
                folder.output_of("decompress packed out --device cpu --range 19999.."),
                raw[4 * 19_999..]
            );
        }
    }
}

#[test]
fn x_varies_fastest() {
    // Only with the right shape is each block constant.
    let raw = narrowed(
        ElementType::F32,
        (0..8 * 4 * 12).map(|place| ((place % 8 / 4 + place / 128 * 7) as f32).to_bits().into()),
    );
    let folder = Folder::with(&raw);
    for (shape, is_exact) in [("8,4,12", true), ("8x4x12", true), ("12,4,8", false)] {
        folder.output_of(&format!(
            "compress in packed --device cpu --codec zfp --rate 1 --shape {shape}"
        ));
        assert_eq!(folder.output_of("decompress packed out --device cpu") == raw, is_exact);
    }
}

#[test]
fn a_failure_names_its_cause_and_leaves_no_file() {
    let folder = Folder::with(&pattern(20_001));
    let mut packed = folder.output_of("compress in packed --device cpu --codec snappy");
    *packed.last_mut().unwrap() ^= 1;
    fs::write(folder.0.path().join("damaged"), packed).unwrap();
    let cases = [
        ("compress in out --codec bitplane --type f64", 1, "not a whole number of f64"),
        (
            "compress in out --codec zfp --rate 8 --shape 100,200",
            1,
            "80004 bytes, but a shape of [100, 200] of f32 has 80000",
        ),
        ("compress in out --codec lzma", 2, "lz4, snappy, zstd, deflate, cascaded, bitplane, zfp"),
        ("compress in out --codec bitplane", 2, "needs a --type"),
        ("compress in out --codec bitplane --type f32 --error -1", 2, "from 0"),
        ("compress in out --codec zfp", 2, "needs a rate"),
        ("compress missing out --codec lz4", 1, "cannot read missing"),
        ("compress in ./in --codec lz4", 1, "one of the files being read"),
        ("decompress packed packed", 1, "one of the files being read"),
        ("decompress in out", 1, "neither"),
        ("decompress damaged out", 1, "chunk 1 does not match"),
        ("decompress packed out --range 9..3", 2, "1000..2000"),
        ("decompress packed out --range 0..80005", 1, "only 80004 elements"),
    ];
    for (words, code, cause) in cases {
        let (found, message) = folder.run(&format!("{words} --device cpu"));
        assert!(found == code && message.contains(cause), "{words}: {message}");
    }
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 3);
}
