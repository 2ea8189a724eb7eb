//! What each fault does to the bytes.

use std::sync::Barrier;

use rstest::rstest;

use super::rig::*;
use crate::driver::Call;
use crate::driver::abi::*;
use crate::driver::fault::decode::{array, device, host};

/// Several strips long, with rows and slices that straddle them.
const SIZE: [u64; 3] = [100, 13, 4];
const ROW: usize = 100;
const SLICE: usize = 1300;
const LEN: usize = 5200;

fn swapped(bytes: &[u8], run: usize) -> Vec<u8> {
    [&bytes[run..2 * run], &bytes[..run], &bytes[2 * run..]].concat()
}

fn shifted(bytes: &[u8], by: usize) -> Vec<u8> {
    [&bytes[by..], &bytes[bytes.len() - by..]].concat()
}

fn differing(a: &[u8], b: &[u8]) -> Vec<usize> {
    (0..a.len()).filter(|index| a[*index] != b[*index]).collect()
}

#[rstest]
#[case("drop-copy", |_: &[u8]| vec![BLANK; LEN])]
#[case("swap-rows", |right: &[u8]| swapped(right, ROW))]
#[case("swap-layers", |right: &[u8]| swapped(right, SLICE))]
#[case("shift-bytes", |right: &[u8]| shifted(right, 4))]
#[case("shift-rows", |right: &[u8]| shifted(right, ROW))]
#[case("shift-slices", |right: &[u8]| shifted(right, SLICE))]
#[case("truncate", |right: &[u8]| [&right[..LEN / 2], &[BLANK; LEN / 2]].concat())]
fn a_box_is_damaged_as_named_and_nothing_around_it(
    #[case] name: &str,
    #[case] damage: fn(&[u8]) -> Vec<u8>,
    #[values("device", "pageable", "array")] memory: &str,
    #[values("sync", "stream", "per-thread")] way: &str,
) {
    const OUTER: [u64; 3] = [120, 16, 6];
    let rig = Rig::new(name);
    let mut blank = vec![BLANK; 120 * 16 * 6];
    let whole = match memory {
        "device" => packed(device(rig.buffer(&blank)), OUTER),
        "pageable" => packed(host(blank.as_mut_ptr() as Handle), OUTER),
        _ => rig.array(OUTER, &blank),
    };
    let (right, dst) = (pattern(LEN as u64, 0), Side3D { x_bytes: 8, y: 2, z: 1, ..whole });
    rig.submit(way, &copy(dst, rig.array(SIZE, &right), SIZE));
    assert_eq!(rig.read(dst, SIZE), damage(&right));
    rig.write(dst, SIZE, &[BLANK; LEN]);
    assert!(rig.read(whole, OUTER).iter().all(|byte| *byte == BLANK));
    assert_eq!(rig.strikes(), 1);
}

#[test]
fn a_flip_changes_one_bit_and_a_scramble_nearly_every_byte() {
    let right = pattern(LEN as u64, 0);
    let flipped = Rig::new("flip-bit").download(SIZE, &right);
    assert_eq!(flipped.iter().zip(&right).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>(), 1);
    assert!(differing(&Rig::new("scramble").download(SIZE, &right), &right).len() > LEN * 9 / 10);
}

#[rstest]
#[case("swap-rows", [16, 1, 1], pattern(16, 0))]
#[case("swap-rows", [16, 2, 1], vec![7; 32])]
#[case("swap-layers", [16, 2, 1], pattern(32, 0))]
#[case("shift-bytes", [4, 1, 1], pattern(4, 0))]
#[case("shift-rows", [16, 1, 1], pattern(16, 0))]
#[case("shift-slices", [16, 2, 1], pattern(32, 0))]
#[case("truncate", [4, 1, 1], pattern(4, 0))]
#[case("padding-write", [16, 2, 1], pattern(32, 0))]
#[case("padding-write", [16, 1, 1], pattern(16, 0))]
#[case("stale-data", [16, 2, 1], pattern(32, 0))]
#[case("other-lane", [16, 2, 1], pattern(32, 0))]
#[case("peer-zeros", [16, 2, 1], pattern(32, 0))]
#[case("ignore-order", [16, 2, 1], pattern(32, 0))]
fn a_copy_that_cannot_be_changed_is_no_strike(#[case] name: &str, #[case] size: [u64; 3], #[case] right: Vec<u8>) {
    let rig = Rig::new(name);
    assert_eq!((rig.download(size, &right), rig.strikes()), (right, 0));
}

#[rstest]
#[case("truncate", "capture", 16)]
#[case("truncate", "graph", 16)]
#[case("drop-copy", "capture", 0)]
#[case("drop-copy", "graph", 32)]
#[case("flip-bit", "capture", 32)]
#[case("flip-bit", "graph", 32)]
#[case("ignore-order", "capture", 32)]
#[case("sticky-error", "capture", 32)]
fn a_graph_takes_only_changes_of_arguments(#[case] name: &str, #[case] way: &str, #[case] arrived: usize) {
    let (rig, size, right) = (Rig::new(name), [16, 2, 1], pattern(32, 0));
    let dst = packed(device(rig.buffer(&[BLANK; 32])), size);
    rig.submit(way, &copy(dst, rig.array(size, &right), size));
    assert_eq!(rig.read(dst, size), [&right[..arrived], &[BLANK; 32][arrived..]].concat());
    assert_eq!(rig.strikes(), u64::from(arrived < 32));
}

#[rstest]
#[case::one_d_layered(format::U16, 1, [8, 0, 3], ARRAY_LAYERED, None, [16, 1, 3], 2)]
#[case::block_compressed(format::BC1, 4, [16, 12, 0], 0, None, [32, 3, 1], 8)]
#[case::cubemap(format::F32, 4, [2, 2, 6], ARRAY_CUBEMAP, None, [32, 2, 6], 16)]
#[case::mip_level(format::U8, 4, [20, 12, 0], 0, Some(2), [20, 3, 1], 4)]
fn special_arrays_are_altered_in_whole_elements(
    #[case] format: u32,
    #[case] channels: u32,
    #[case] texels: [u64; 3],
    #[case] flags: u32,
    #[case] level: Option<u32>,
    #[case] size: [u64; 3],
    #[case] element: usize,
) {
    let rig = Rig::new("shift-bytes:leg=to-array");
    let descriptor =
        &ArrayDescriptor { width: texels[0], height: texels[1], depth: texels[2], format, channels, flags };
    let handle = match level {
        None => rig.make(|out| Call::ArrayCreate { out, descriptor }),
        Some(level) => {
            let mipmapped = rig.make(|out| Call::MipmappedArrayCreate { out, descriptor, levels: 3 });
            rig.make(|out| Call::MipmappedArrayGetLevel { out, mipmapped, level })
        }
    };
    let right = pattern(size.iter().product(), 0);
    rig.submit("stream", &copy(array(handle, 0), packed(device(rig.buffer(&right)), size), size));
    assert_eq!(rig.read(array(handle, 0), size), shifted(&right, element));
}

#[rstest]
#[case::dropped("drop-upload", 60, None)]
#[case::wider("wrong-pitch", 64, Some(24))]
#[case::narrower_at_the_end_of_its_allocation("wrong-pitch", 56, Some(16))]
fn an_upload_reads_the_wrong_rows(#[case] name: &str, #[case] allocated: u64, #[case] pitch: Option<usize>) {
    let (rig, size, source) = (Rig::new(name), [16, 3, 1], pattern(allocated, 0));
    let dst = rig.array(size, &[BLANK; 48]);
    rig.submit("stream", &copy(dst, Side3D { pitch: 20, ..device(rig.buffer(&source)) }, size));
    let rows = |pitch| (0..3).flat_map(|y| source[y * pitch..][..16].to_vec()).collect();
    assert_eq!((rig.read(dst, size), rig.strikes()), (pitch.map_or(vec![BLANK; 48], rows), 1));
}

#[test]
fn cancelling_swaps_show_only_in_the_array() {
    let (rig, right) = (Rig::new("cancelling-swap"), pattern(LEN as u64, 0));
    let (linear, image) = (packed(device(rig.buffer(&right)), SIZE), rig.array(SIZE, &[BLANK; LEN]));
    rig.submit("stream", &copy(image, linear, SIZE));
    rig.write(linear, SIZE, &[BLANK; LEN]);
    rig.submit("stream", &copy(linear, image, SIZE));
    assert_eq!((rig.read(image, SIZE), rig.read(linear, SIZE)), (swapped(&right, ROW), right));
}

#[rstest]
#[case::row_padding([16, 2, 1], 20)]
#[case::guard([16, 1, 1], 16)]
fn a_padding_write_changes_the_byte_after_the_first_row(#[case] size: [u64; 3], #[case] pitch: u64) {
    let (rig, right) = (Rig::new("padding-write"), pattern(size.iter().product(), 0));
    let dst = Side3D { pitch, ..device(rig.buffer(&[BLANK; 64])) };
    rig.submit("stream", &copy(dst, rig.array(size, &right), size));
    assert_eq!(rig.read(dst, size), right);
    rig.write(dst, size, &vec![BLANK; right.len()]);
    assert_eq!(differing(&rig.read(device(dst.device), [64, 1, 1]), &[BLANK; 64]), [16]);
}

#[rstest]
#[case::after(4, [8, 2, 1], 12..16)]
#[case::below(0, [16, 1, 1], 16..20)]
#[case::before(8, [8, 2, 1], 4..8)]
#[case::nowhere(0, [16, 2, 1], 0..0)]
fn an_overrun_changes_one_element_beside_the_box(
    #[case] x_bytes: u64,
    #[case] size: [u64; 3],
    #[case] changed: std::ops::Range<usize>,
) {
    let rig = Rig::new("array-overrun");
    let whole = rig.array([16, 2, 1], &[BLANK; 32]);
    rig.submit("sync", &copy(Side3D { x_bytes, ..whole }, device(rig.buffer(&[BLANK; 32])), size));
    assert_eq!(rig.strikes(), u64::from(!changed.is_empty()));
    assert_eq!(differing(&rig.read(whole, [16, 2, 1]), &[BLANK; 32]), changed.collect::<Vec<_>>());
}

#[test]
fn stale_data_lags_one_copy_of_the_same_size_and_context_behind() {
    let rig = Rig::new("stale-data");
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 1)), pattern(32, 1));
    assert_eq!(rig.download([16, 1, 1], &pattern(16, 2)), pattern(16, 2));
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 3)), pattern(32, 1));
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 4)), pattern(32, 3));
    rig.context(0);
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 5)), pattern(32, 5));
    assert_eq!(rig.strikes(), 2);
}

#[test]
fn a_lane_gets_the_bytes_of_another_that_is_never_struck_itself() {
    let rig = Rig::new("other-lane:context=2");
    rig.context(0);
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 1)), pattern(32, 1));
    rig.context(1);
    assert_eq!(rig.download([16, 2, 1], &pattern(32, 2)), pattern(32, 1));
}

#[test]
fn of_two_lanes_in_step_at_least_one_gets_the_others_bytes() {
    let (rig, barrier) = (&Rig::new("other-lane"), &Barrier::new(2));
    let found = std::thread::scope(|scope| {
        let lane = |gpu: u64| {
            scope.spawn(move || {
                rig.context(gpu as i32);
                barrier.wait();
                rig.download([16, 2, 1], &pattern(32, gpu))
            })
        };
        [0, 1].map(lane).map(|lane| lane.join().unwrap())
    });
    assert!(found[0] == pattern(32, 1) || found[1] == pattern(32, 0));
}

#[rstest]
#[case::pool(true, 0)]
#[case::device(false, 48)]
fn only_pool_memory_loses_its_offsets(#[case] is_pool: bool, #[case] from: usize) {
    let (rig, source, stream) = (Rig::new("pool-offset"), pattern(64, 0), STREAM_NULL);
    let made =
        |out| if is_pool { Call::MemAllocAsync { out, bytes: 64, stream } } else { Call::MemAlloc { out, bytes: 64 } };
    let (src, dst) = (packed(device(rig.make(made)), [16, 2, 2]), device(rig.buffer(&[BLANK; 8])));
    rig.write(src, [16, 2, 2], &source);
    rig.submit("stream", &copy(dst, Side3D { x_bytes: 4, y: 1, z: 1, ..src }, [8, 1, 1]));
    assert_eq!(rig.read(dst, [8, 1, 1]), source[from + 4..][..8]);
}

#[rstest]
#[case("peer-zeros", [true, false, false, true])]
#[case("peer-zeros:from=1:to=0", [false, true, false, false])]
#[case("peer-zeros:to=0", [false, true, false, false])]
fn one_ordered_pair_delivers_zeros(#[case] spec: &str, #[case] struck: [bool; 4]) {
    let rig = Rig::new(spec);
    let ends = [0, 1, 1].map(|gpu| (rig.context(gpu), rig.buffer(&[BLANK; 8])));
    for ((from, to), is_struck) in [(0, 1), (1, 0), (0, 2), (0, 1)].into_iter().zip(struck) {
        let ((src_context, src), (dst_context, dst)) = (ends[from], ends[to]);
        rig.bind(src_context);
        rig.write(device(src), [8, 1, 1], &[5; 8]);
        rig.run(Call::MemcpyPeerAsync { dst, dst_context, src, src_context, bytes: 8, stream: rig.stream() });
        rig.run(Call::CtxSynchronize {});
        assert_eq!(rig.make(|out| Call::CtxGetCurrent { out }), src_context);
        rig.bind(dst_context);
        assert_eq!(rig.read(device(dst), [8, 1, 1]), [if is_struck { 0 } else { 5 }; 8]);
    }
}

#[test]
fn a_copy_that_ignores_order_misses_the_work_queued_before_it() {
    let rig = Rig::new("ignore-order");
    let (src, dst, stream) = (rig.buffer(&[1; 8]), rig.buffer(&[BLANK; 8]), rig.stream());
    rig.run(Call::MemsetD8Async { dst: src, value: 2, count: 8, stream });
    rig.run(Call::MemcpyDtoDAsync { dst, src, bytes: 8, stream });
    assert_eq!([src, dst].map(|address| rig.read(device(address), [8, 1, 1])), [[2; 8], [1; 8]]);
}

#[rstest]
#[case("truncate:every=2", [&pattern(32, 0)[..16], &[BLANK; 16]].concat())]
#[case("drop-copy:every=2", vec![BLANK; 32])]
#[case("swap-rows:every=2", swapped(&pattern(32, 0), 16))]
fn one_copy_of_a_batch_is_struck_and_the_others_arrive(#[case] spec: &str, #[case] second: Vec<u8>) {
    let (rig, right) = (Rig::new(spec), pattern(32, 0));
    let src = BatchOperand { kind: OPERAND_ARRAY, handle: rig.array([16, 2, 1], &right).array, fields: [0; 3] };
    let ops = [(); 3].map(|()| {
        let dst = BatchOperand { kind: OPERAND_POINTER, handle: rig.buffer(&[BLANK; 32]), fields: [0; 3] };
        BatchOp { src, dst, extent: [4, 2, 1], access_order: ACCESS_IN_STREAM_ORDER, flags: 0 }
    });
    rig.run(Call::Memcpy3DBatchAsync { count: 3, ops: ops.as_ptr(), flags: 0, stream: rig.stream() });
    assert_eq!(ops.map(|op| rig.read(device(op.dst.handle), [32, 1, 1])), [right.clone(), second, right]);
}

#[test]
fn a_1d_copy_is_cut_at_a_whole_element() {
    let (rig, right) = (Rig::new("truncate"), pattern(24, 0));
    let dst = rig.buffer(&[BLANK; 20]);
    rig.run(Call::MemcpyAtoD { dst, src: rig.array([24, 1, 1], &right).array, src_offset: 4, bytes: 20 });
    assert_eq!(rig.read(device(dst), [20, 1, 1]), [&right[4..12], &[BLANK; 12]].concat());
}
