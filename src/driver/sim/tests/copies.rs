//! Where copies and memsets put their bytes, in every kind of memory.

use rstest::rstest;

use super::rig::*;
use crate::driver::Status;
use crate::driver::abi::*;
use crate::driver::kernel::{Kernel, LinearArgs};

#[test]
fn a_box_moves_between_offsets_and_leaves_the_rest() {
    let rig = Rig::new("");
    let (array, out) = (rig.array([4, 3, 3], format::U8, 1), rig.upload(&[0; 36]));
    assert_eq!(rig.copy(in_array(array), in_device(out), [4, 3, 3]), Status::SUCCESS);
    let src = Side3D { x_bytes: 2, y: 1, z: 1, pitch: 5, height: 4, ..in_device(rig.upload(&counting(60))) };
    assert_eq!(rig.copy(Side3D { x_bytes: 1, z: 1, ..in_array(array) }, src, [2, 2, 2]), Status::SUCCESS);
    assert_eq!(rig.copy(in_device(out), in_array(array), [4, 3, 3]), Status::SUCCESS);
    let slices = [[0; 12], [0, 28, 29, 0, 0, 33, 34, 0, 0, 0, 0, 0], [0, 48, 49, 0, 0, 53, 54, 0, 0, 0, 0, 0]];
    assert_eq!(rig.read(out, 36), slices.concat());
}

#[rstest]
#[case::past_the_allocation(Side3D { z: 1, ..Default::default() })]
#[case::past_the_pitch(Side3D { x_bytes: 1, pitch: 4, ..Default::default() })]
#[case::low_slice(Side3D { height: 1, ..Default::default() })]
#[case::overflowing(Side3D { pitch: u64::MAX, ..Default::default() })]
fn a_box_that_does_not_fit_is_refused_and_writes_nothing(#[case] dst: Side3D) {
    let rig = Rig::new("");
    let (src, device) = (rig.upload(&counting(16)), rig.upload(&[0; 20]));
    let dst = Side3D { memory_type: MEMORY_DEVICE, device, ..dst };
    assert_eq!(rig.copy(dst, in_device(src), [4, 2, 2]), Status::INVALID_VALUE);
    assert_eq!(rig.read(device, 20), [0; 20]);
}

#[test]
fn a_new_array_holds_the_data_of_the_last_one() {
    let rig = Rig::new("");
    let (old, out) = (rig.array([8, 0, 0], format::U8, 1), rig.upload(&[0; 8]));
    ok!(rig, MemcpyDtoA { dst: old, dst_offset: 0, src: rig.upload(&counting(8)), bytes: 8 });
    ok!(rig, ArrayDestroy { array: old });
    ok!(rig, MemcpyAtoD { dst: out, src: rig.array([2, 0, 0], format::F32, 1), src_offset: 0, bytes: 8 });
    assert_eq!(rig.read(out, 8), counting(8));
}

#[test]
fn a_compressed_array_is_copied_in_rows_of_blocks() {
    let rig = Rig::new("");
    let (array, src) = (in_array(rig.array([32, 32, 0], format::BC1, 4)), in_device(rig.upload(&[0; 1024])));
    let statuses = [[64, 8, 1], [65, 8, 1], [64, 9, 1]].map(|size| rig.copy(array, src, size));
    assert_eq!(statuses, [Status::SUCCESS, Status::INVALID_VALUE, Status::INVALID_VALUE]);
}

#[rstest]
#[case::volume(0, [2, 1, 1])]
#[case::layers(ARRAY_LAYERED, [2, 1, 5])]
fn mip_levels_halve_all_but_layers(#[case] flags: u32, #[case] third: [u64; 3]) {
    let rig = Rig::new("");
    let descriptor = ArrayDescriptor { width: 9, height: 2, depth: 5, format: format::U8, channels: 1, flags };
    let mipmapped = get!(rig, MipmappedArrayCreate { descriptor: &descriptor, levels: 99 });
    let array = get!(rig, MipmappedArrayGetLevel { mipmapped, level: 2 });
    let level: ArrayDescriptor = get!(rig, ArrayGetDescriptor { array });
    assert_eq!([level.width, level.height, level.depth], third);
    assert_eq!(call!(rig, MipmappedArrayGetLevel { out: &mut 0, mipmapped, level: 4 }), Status::INVALID_VALUE);
    ok!(rig, MipmappedArrayDestroy { mipmapped });
    assert_eq!(rig.free_memory(), 1 << 30);
}

#[test]
fn a_2d_memset_skips_the_padding() {
    let rig = Rig::new("");
    let dst = rig.upload(&[9; 12]);
    ok!(rig, MemsetD2D16 { dst: dst + 2, pitch: 6, value: 0x0201, width: 2, height: 2 });
    assert_eq!(rig.read(dst, 12), [9, 9, 1, 2, 1, 2, 9, 9, 1, 2, 1, 2]);
}

#[test]
fn a_3d_batch_counts_in_the_elements_of_its_array() {
    let rig = Rig::new("");
    let (array, out, stream) = (rig.array([3, 2, 0], format::U16, 1), rig.upload(&[0; 4]), rig.stream(0));
    let src = BatchOperand { kind: OPERAND_POINTER, handle: rig.upload(&counting(16)), fields: [4, 0, 0] };
    let dst = BatchOperand { kind: OPERAND_ARRAY, handle: array, fields: [1, 0, 0] };
    let good = BatchOp { src, dst, extent: [2, 2, 1], access_order: ACCESS_IN_STREAM_ORDER, flags: 0 };
    let (ops, mut failed) = ([good, BatchOp { extent: [3, 2, 1], ..good }], 0);
    let status =
        call!(rig, Memcpy3DBatchAsync12 { count: 2, ops: ops.as_ptr(), failed: &mut failed, flags: 0, stream });
    assert_eq!((status, failed), (Status::INVALID_VALUE, 1));
    ok!(rig, Memcpy3DBatchAsync { count: 1, ops: ops.as_ptr(), flags: 0, stream });
    assert_eq!(rig.copy(in_device(out), Side3D { x_bytes: 4, ..in_array(array) }, [2, 2, 1]), Status::SUCCESS);
    assert_eq!(rig.read(out, 4), [3, 4, 11, 12]);
}

#[test]
fn a_copy_spans_neighbouring_mappings_and_a_kernel_faults_without_access() {
    const GRANULE: u64 = 2 << 20;
    let rig = Rig::new("");
    let location = Location { kind: LOCATION_DEVICE, id: 0 };
    let properties = AllocationProperties { kind: ALLOCATION_PINNED, location, ..Default::default() };
    let start: Handle = get!(rig, MemAddressReserve { bytes: 3 * GRANULE, alignment: 0, hint: 0, flags: 0 });
    for address in [start, start + GRANULE, start + 2 * GRANULE] {
        let memory = get!(rig, MemCreate { bytes: GRANULE, properties: &properties, flags: 0 });
        ok!(rig, MemMap { address, bytes: GRANULE, offset: 0, memory, flags: 0 });
        ok!(rig, MemRelease { memory });
    }
    let access = AccessDescriptor { location, flags: ACCESS_READ_WRITE };
    ok!(rig, MemSetAccess { address: start, bytes: 2 * GRANULE, access: &access, count: 1 });
    rig.write(start + GRANULE - 3, &counting(8));
    assert_eq!(rig.read(start + GRANULE - 3, 8), counting(8));
    ok!(rig, MemUnmap { address: start, bytes: GRANULE });
    assert_eq!(rig.read(start + GRANULE, 5), counting(8)[3..]);
    assert_eq!(rig.free_memory(), (1 << 30) - 2 * GRANULE);

    let across = LinearArgs { base: start + 2 * GRANULE - 16, size: 32, ..Default::default() };
    rig.launch(Kernel::Fill, across, STREAM_NULL);
    assert_eq!(call!(rig, CtxSynchronize {}), Status::ILLEGAL_ADDRESS);
}
