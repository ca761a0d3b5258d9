use std::process::Command;

use fastrand::Rng;
use pagelift_pack::{Codec, ElementType, Error, Plan, PlanBuilder};

use crate::support::*;

struct Case {
    float: ElementType,
    shape: Vec<u64>,
    rate: f64,
    raw: Vec<u8>,
}

impl Case {
    fn builder(&self) -> PlanBuilder {
        Plan::builder(Codec::Zfp, self.float, self.shape.clone()).rate(self.rate)
    }

    /// The reference library's scale overflows for a block that has no larger value than these.
    fn has_tiny_values(&self) -> bool {
        let least = if self.float == ElementType::F32 { 2f64.powi(-98) } else { 2f64.powi(-962) };
        numbers(self.float, &self.raw).iter().any(|value| *value != 0.0 && value.abs() < least)
    }
}

fn numbers(float: ElementType, raw: &[u8]) -> Vec<f64> {
    if float == ElementType::F32 {
        bytemuck::pod_collect_to_vec::<_, f32>(raw).into_iter().map(f64::from).collect()
    } else {
        bytemuck::pod_collect_to_vec(raw)
    }
}

/// Smooth, noisy, sparse, huge and tiny values, in shapes whose last blocks are not full.
fn cases(rng: &mut Rng) -> Vec<Case> {
    let shapes: [&[u64]; 9] = [
        &[1],
        &[130],
        &[1027],
        &[3, 2],
        &[37, 41],
        &[1, 1, 1],
        &[8, 8, 8],
        &[17, 14, 15],
        &[5, 3, 70],
    ];
    let mut cases = Vec::new();
    for (shape, float) in
        shapes.into_iter().flat_map(|shape| [(shape, ElementType::F32), (shape, ElementType::F64)])
    {
        for rate in [3.0, 4.7, 16.0, 32.0, 32.5, 64.0] {
            let scales = if float == ElementType::F32 {
                [1.0, 1e3, 1e38, 1e-28, 1e-31, 1e-40]
            } else {
                [1.0, 1e3, 4e307, 1e-288, 1e-300, 1e-312]
            };
            let (kind, scale) = (rng.u8(..3), scales[rng.usize(..6) >> rng.u32(..2)]);
            let value = |place: u64| match kind {
                0 => {
                    ((place % shape[0]) as f64 / 9.0).sin()
                        * ((place / shape[0]) as f64 / 50.0).cos()
                        * scale
                }
                1 => (rng.f64() - 0.5) * scale,
                _ => f64::from(u8::from(rng.u8(..40) == 0)) * scale,
            };
            let bits = (0..shape.iter().product()).map(value).map(|value| {
                if float == ElementType::F32 {
                    (value as f32).to_bits().into()
                } else {
                    value.to_bits()
                }
            });
            cases.push(Case { float, shape: shape.to_vec(), rate, raw: narrowed(float, bits) });
        }
    }
    cases
}

#[test]
fn both_devices_write_the_same_bits_and_read_any_range() {
    let mut rng = rng();
    for case in cases(&mut rng) {
        let (whole, [ours, theirs]) = both_ways(&case.builder(), &case.raw);
        assert!(ours == theirs, "{:?}", case.builder());
        let (count, width) = (case.shape.iter().product(), case.float.bytes());
        let start = rng.u64(..=count);
        let range = start..rng.u64(start..=count);
        let expected = &whole[(range.start * width) as usize..(range.end * width) as usize];
        for (engine, plan) in [engine(), cpu()].iter().zip(plans(&case.builder())) {
            let (mut part, mut stream) = (vec![0; expected.len()], vec![1; ours.len()]);
            plan.decompress_slice(&ours, range.clone(), &mut part).unwrap();
            plan.compress_slice(&case.raw, &mut stream).unwrap();
            let on_device =
                plan.decompress_buffer(&engine.upload(&ours).unwrap(), range.clone()).unwrap();
            assert!(
                part == expected
                    && on_device.to_host().unwrap().as_slice() == expected
                    && stream == ours
            );
        }
    }
}

#[test]
fn tiny_values_come_back_as_closely_as_others() {
    let scales = [1e-29, 1e-33, 1e-37, 1e-40].map(|scale| (ElementType::F32, scale));
    let more = [1e-290, 1e-305, 1e-312].map(|scale| (ElementType::F64, scale));
    for (float, scale) in scales.into_iter().chain(more) {
        let values = (0..64).map(|place| (f64::from(place) / 9.0).sin() * scale);
        let bits = |value: f64| {
            if float == ElementType::F32 {
                (value as f32).to_bits().into()
            } else {
                value.to_bits()
            }
        };
        let raw = narrowed(float, values.clone().map(bits));
        let builder = Plan::builder(Codec::Zfp, float, [8, 8]).rate(6.0 * float.bytes() as f64);
        let found = numbers(float, &both_ways(&builder, &raw).0);
        assert!(values.zip(&found).all(|(a, b)| (a - b).abs() < scale / 200.0), "{found:?}");
    }
}

const ORACLE: &str = "
import pathlib, sys, numpy, zfpy
for path in pathlib.Path(sys.argv[1]).glob('*.raw'):
    _, bits, rate, *shape = path.stem.split()
    array = numpy.fromfile(path, f'float{bits}').reshape([int(size) for size in reversed(shape)])
    stream = zfpy.compress_numpy(array, rate=float(rate))
    path.with_suffix('.zfp').write_bytes(stream)
    zfpy.decompress_numpy(path.with_suffix('.ours').read_bytes()).tofile(path.with_suffix('.out'))
";

#[test]
#[ignore = "it needs Python with zfpy; CI runs it"]
fn streams_and_values_are_the_reference_librarys() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng());
    let cases: Vec<_> = (0..3).flat_map(|_| cases(&mut rng)).collect();
    let path = |number: usize, ending: &str| {
        let Case { float, shape, rate, .. } = &cases[number];
        let sizes: Vec<_> = shape.iter().map(u64::to_string).collect();
        folder.path().join(format!(
            "{number} {} {rate} {}.{ending}",
            8 * float.bytes(),
            sizes.join(" ")
        ))
    };
    for (number, case) in cases.iter().enumerate() {
        std::fs::write(path(number, "raw"), &case.raw).unwrap();
        std::fs::write(path(number, "ours"), compress(&cpu(), &case.builder(), &case.raw)).unwrap();
    }
    assert!(
        Command::new("python3").args(["-c", ORACLE]).arg(folder.path()).status().unwrap().success()
    );
    for (number, case) in cases.iter().enumerate() {
        let [stream, values] =
            ["zfp", "out"].map(|ending| std::fs::read(path(number, ending)).unwrap());
        let (unpacked, packed) = both_ways(&case.builder(), &case.raw);
        let is_same = packed.iter().all(|own| *own == stream);
        assert!(is_same || case.has_tiny_values(), "the stream of {:?}", path(number, ""));
        assert!(unpacked == values, "the values of {:?}", path(number, ""));
    }
}

#[test]
fn nan_and_infinity_are_refused() {
    for (value, engine) in [f32::NAN, f32::NEG_INFINITY]
        .into_iter()
        .flat_map(|value| [(value, engine()), (value, cpu())])
    {
        let raw = engine.upload(bytemuck::cast_slice(&[1.0, 2.0, 3.0, 4.0, value])).unwrap();
        let plan =
            Plan::builder(Codec::Zfp, ElementType::F32, [5]).rate(8.0).build(&engine).unwrap();
        assert!(matches!(plan.compress_buffer(&raw), Err(Error::NotFinite)));
    }
}

#[test]
fn any_bits_decode_alike_but_a_short_stream_is_an_error() {
    let mut rng = rng();
    for case in cases(&mut rng).iter().step_by(5) {
        let mut stream = compress(&cpu(), &case.builder(), &case.raw);
        let header = if case.shape.len() == 3 && case.rate > 32.0 { 19 } else { 12 };
        rng.fill(&mut stream[header..]);
        let [ours, theirs] = [engine(), cpu()].map(|engine| decompress(&engine, &stream).unwrap());
        assert!(ours == theirs, "{:?}", case.builder());
        for engine in [engine(), cpu()] {
            assert!([5, header, stream.len() - 8].iter().all(|&bytes| matches!(
                decompress(&engine, &stream[..bytes]),
                Err(Error::Truncated)
            )));
        }
    }
}
