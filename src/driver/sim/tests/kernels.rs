//! The kernels' twins, against a byte-at-a-time reading of the comments in `kernels/`.

use rstest::rstest;

use super::rig::*;
use crate::driver::Status;
use crate::driver::abi::*;
use crate::driver::kernel::{ImageArgs, Kernel, LinearArgs, Paint, Tally, view};

const PAINT: Paint = Paint { key: u64::MAX - 1000, keep: [!0, !0xff, !0, !0], set: [0, 0, 0, 0xf0 << 8] };
const BACKGROUND: u64 = 77;

fn mix(x: u64) -> u64 {
    let x = x.wrapping_mul(0x9e3779b97f4a7c15);
    let x = (x ^ x >> 32).wrapping_mul(0xd6e8feb86659fd93);
    x ^ x >> 32
}

fn box_byte(width: u64, row: u64, column: u64) -> u8 {
    let (word, mask) = (PAINT.key.wrapping_add(row * width.div_ceil(8) + column / 8), column as usize / 8 % 4);
    (mix(word) & PAINT.keep[mask] | PAINT.set[mask]).to_le_bytes()[column as usize % 8]
}

fn box_bytes(width: u64, rows: u64) -> Vec<u8> {
    (0..width * rows).map(|index| box_byte(width, index / width, index % width)).collect()
}

fn box_sum(width: u64, rows: u64) -> u64 {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    let bytes = box_bytes(width, rows);
    let words = bytes.chunks(width as usize).flat_map(|row| row.chunks(4)).map(word);
    words.fold(0, |sum, word| sum.wrapping_add(word * word))
}

/// What a memory holds after a fill.
fn filled(a: &LinearArgs) -> Vec<u8> {
    let mut bytes: Vec<u8> = (0..a.size).map(|at| mix(BACKGROUND + at / 8).to_le_bytes()[at as usize % 8]).collect();
    for (row, content) in (0..).zip(box_bytes(a.width, a.height * a.depth).chunks(a.width as usize)) {
        let at = (a.start + row / a.height * a.slice + row % a.height * a.pitch) as usize;
        bytes[at..at + content.len()].copy_from_slice(content);
    }
    bytes
}

/// A box of 2 rows by 2 slices, in a new memory.
fn linear(rig: &Rig, start: u64, width: u64, pitch: u64) -> LinearArgs {
    let (slice, size) = (3 * pitch, (9 * pitch).next_multiple_of(16));
    let (base, tally) = (rig.upload(&vec![0; size as usize]), rig.upload(&[0; 64]));
    let (height, depth, paint, background) = (2, 2, PAINT, BACKGROUND);
    LinearArgs { base, size, start, width, height, depth, pitch, slice, paint, background, element: 4, tally, token: 5 }
}

fn tally_at(rig: &Rig, address: Handle) -> Tally {
    let words: [u64; 8] = bytemuck::pod_read_unaligned(&rig.read(address, 64));
    let [token, examined, sum, wrong, first_wrong, stray, first_stray, nans_changed] = words;
    Tally { token, examined, sum, wrong, first_wrong, stray, first_stray, nans_changed }
}

/// Runs an image kernel on a fresh tally.
fn tally_of(rig: &Rig, kernel: Kernel, a: ImageArgs) -> Tally {
    let tally = rig.upload(&[0; 64]);
    rig.launch(kernel, ImageArgs { tally, token: 5, ..a }, STREAM_NULL);
    tally_at(rig, tally)
}

fn clean(examined: u64, sum: u64) -> Tally {
    Tally { token: 5, examined, sum, ..Default::default() }
}

#[rstest]
fn fill_writes_the_pattern_and_check_accepts_it(#[values(1, 13, 32, 5003)] width: u64, #[values(0, 3)] gap: u64) {
    let rig = Rig::new("");
    let a = linear(&rig, gap, width, width + gap);
    rig.launch(Kernel::Fill, a, STREAM_NULL);
    assert_eq!(rig.read(a.base, a.size as usize), filled(&a));
    rig.launch(Kernel::Check, a, STREAM_NULL);
    assert_eq!(tally_at(&rig, a.tally), clean(a.size, box_sum(width, 4)));
    rig.launch(Kernel::Check, LinearArgs { size: 0, ..a }, STREAM_NULL);
    assert_eq!(tally_at(&rig, a.tally), clean(a.size + 4 * width, box_sum(width, 4).wrapping_mul(2)));
}

#[test]
fn check_counts_wrong_elements_and_stray_bytes() {
    let rig = Rig::new("");
    let a = linear(&rig, 1, 12, 16);
    let mut bytes = filled(&a);
    [14, 15, 17 + 5, 17 + 6, 17 + 8].into_iter().for_each(|at| bytes[at] ^= 1);
    rig.write(a.base, &bytes);
    rig.launch(Kernel::Check, a, STREAM_NULL);
    let tally = tally_at(&rig, a.tally);
    assert_eq!((tally.wrong, !tally.first_wrong), (2, (12 + 5) << 8 | u64::from(bytes[22])));
    assert_eq!((tally.stray, !tally.first_stray), (2, 14 << 8 | u64::from(bytes[14])));
}

#[test]
fn a_kernel_past_its_allocation_faults_at_the_next_wait() {
    let rig = Rig::new("");
    let a = linear(&rig, 0, 16, 16);
    rig.launch(Kernel::Fill, LinearArgs { size: a.size + 16, ..a }, STREAM_NULL);
    ok!(rig, MemAlloc { out: &mut 0, bytes: 1 });
    assert_eq!(call!(rig, StreamSynchronize { stream: STREAM_NULL }), Status::ILLEGAL_ADDRESS);
}

#[rstest]
#[case(format::U8, 1, 1)]
#[case(format::F16, 2, 2)]
#[case(format::F32, 4, 4)]
fn paint_witness_and_dump_agree_with_fill(#[case] format: u32, #[case] channel_bytes: u32, #[case] channels: u32) {
    let rig = Rig::new("");
    let (element, pitch) = (u64::from(channel_bytes * channels), u64::from(channel_bytes * channels) * 200);
    let (width, array) = (150 * element, rig.array([200, 3, 3], format, channels));
    let memory = linear(&rig, 4 * pitch + 3 * element, width, pitch);
    let a = ImageArgs {
        image: get!(rig, SurfObjectCreate { resource: &ResourceDescriptor { handle: array, ..Default::default() } }),
        pitch,
        slice: memory.slice,
        paint: PAINT,
        background: BACKGROUND,
        extent: [200, 3, 3],
        at: [3, 1, 1],
        region: [150, 2, 2],
        view: view::D3,
        is_surface: 1,
        is_float: (format != format::U8).into(),
        channel_bytes,
        element: element as u32,
        ..Default::default()
    };
    rig.launch(Kernel::Paint, a, STREAM_NULL);
    assert_eq!(rig.copy(in_device(memory.base), in_array(array), [pitch, 3, 3]), Status::SUCCESS);
    assert_eq!(rig.read(memory.base, 9 * pitch as usize), filled(&memory)[..9 * pitch as usize]);

    let through_texture = ImageArgs { image: rig.texture(array), is_surface: 0, ..a };
    for a in [a, through_texture] {
        assert_eq!(tally_of(&rig, Kernel::Witness, a), clean(9 * pitch, box_sum(width, 4)));
        let other = rig.upload(&vec![0; 4 * width as usize]);
        rig.launch(Kernel::Dump, ImageArgs { other, ..a }, STREAM_NULL);
        assert_eq!(rig.read(other, 4 * width as usize), box_bytes(width, 4));
    }
    let shifted = tally_of(&rig, Kernel::Witness, ImageArgs { at: [4, 1, 1], ..a });
    assert!(shifted.wrong > 500 && shifted.stray > 0, "{shifted:?}");
}

/// A texture over a new 8 by 2 array of 32-bit elements.
fn whole(rig: &Rig, format: u32, bytes: &[u8]) -> ImageArgs {
    let array = rig.array([8, 2, 0], format, 1);
    assert_eq!(rig.copy(in_array(array), in_device(rig.upload(bytes)), [32, 2, 1]), Status::SUCCESS);
    let (image, extent, region) = (rig.texture(array), [8, 2, 1], [8, 2, 1]);
    ImageArgs {
        image,
        extent,
        region,
        paint: PAINT,
        view: view::D2,
        channel_bytes: 4,
        element: 4,
        ..Default::default()
    }
}

#[rstest]
fn a_foreign_texture_reads_zeros_or_the_contexts_own(#[values(Kernel::Witness, Kernel::WitnessWhole)] kernel: Kernel) {
    let rig = Rig::new("");
    // The fast witness takes no masks.
    let words = (0..8).map(|word| mix(PAINT.key + word));
    let bytes: Vec<u8> = words.clone().flat_map(u64::to_le_bytes).collect();
    let sum =
        words.flat_map(|word| [word >> 32, word & 0xffff_ffff]).fold(0, |sum: u64, half| sum.wrapping_add(half * half));
    let a = ImageArgs { paint: Paint::random(PAINT.key), ..whole(&rig, format::U32, &bytes) };
    assert_eq!(tally_of(&rig, kernel, a), clean(64, sum));
    rig.context(0);
    assert_eq!(tally_of(&rig, kernel, a), Tally { wrong: 16, first_wrong: !0, ..clean(64, 0) });
    assert_eq!(whole(&rig, format::U32, &[3, 0, 0, 0].repeat(16)).image, a.image);
    assert_eq!(tally_of(&rig, kernel, a).sum, 16 * 9);
}

#[rstest]
#[case::quietened(0x7fc0_0001, (16, 0))]
#[case::another_payload(0x7f80_0002, (0, 16))]
fn only_a_fetchs_own_changes_to_a_nan_are_forgiven(#[case] stored: u32, #[case] forgiven_and_wrong: (u64, u64)) {
    let rig = Rig::new("");
    let paint = Paint { key: 0, keep: [0; 4], set: [0x7f80_0001_7f80_0001; 4] };
    let a = ImageArgs { paint, is_float: 1, ..whole(&rig, format::F32, &stored.to_le_bytes().repeat(16)) };
    let tally = tally_of(&rig, Kernel::Witness, a);
    assert_eq!((tally.nans_changed, tally.wrong), forgiven_and_wrong);
}

#[test]
fn twins_differ_in_every_texel_of_a_changed_block() {
    let rig = Rig::new("");
    let texture = |bytes: &[u8]| {
        let array = rig.array([8, 8, 0], format::BC1, 4);
        assert_eq!(rig.copy(in_array(array), in_device(rig.upload(bytes)), [16, 2, 1]), Status::SUCCESS);
        rig.texture(array)
    };
    let mut bytes = counting(32);
    let a = ImageArgs { image: texture(&bytes), extent: [8, 8, 1], view: view::D2, ..Default::default() };
    assert_eq!(tally_of(&rig, Kernel::Twins, ImageArgs { other: texture(&bytes), ..a }), clean(64, 0));
    bytes[31] ^= 1;
    let tally = tally_of(&rig, Kernel::Twins, ImageArgs { other: texture(&bytes), ..a });
    assert_eq!(tally, Tally { wrong: 16, first_wrong: !((4 * 8 + 4) << 8), ..clean(64, 0) });
}
