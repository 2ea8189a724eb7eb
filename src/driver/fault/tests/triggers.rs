//! Which calls a fault picks.

use rstest::rstest;

use super::rig::*;
use crate::driver::abi::*;
use crate::driver::fault::CATALOGUE;
use crate::driver::fault::decode::{device, host};
use crate::driver::{Call, Status};

#[rstest]
#[case("flip-bit", 3, &[1, 2, 3])]
#[case("flip-bit:every=3", 7, &[3, 6])]
#[case("flip-bit:after=2:times=2", 6, &[3, 4])]
#[case("flip-bit:after=1:every=2:times=2", 8, &[3, 5])]
#[case("rare-flip", 3100, &[3000])]
fn counts_choose_the_copies(#[case] spec: &str, #[case] copies: u64, #[case] expected: &[u64]) {
    let (rig, right) = (Rig::new(spec), pattern(8, 0));
    let (dst, src) = (rig.buffer(&right), rig.array([8, 1, 1], &right).array);
    let is_struck = |_: &u64| {
        rig.run(Call::MemcpyAtoD { dst, src, src_offset: 0, bytes: 8 });
        rig.read(device(dst), [8, 1, 1]) != right
    };
    assert_eq!((1..=copies).filter(is_struck).collect::<Vec<_>>(), expected);
    assert_eq!(rig.strikes(), expected.len() as u64);
}

#[test]
fn a_fault_stays_due_until_it_can_change_something() {
    let rig = Rig::new("swap-rows:every=2:times=1");
    for _ in 0..2 {
        rig.download([16, 1, 1], &pattern(16, 0));
    }
    assert_eq!([rig.is_struck(), rig.is_struck(), rig.is_struck()], [true, false, false]);
}

#[rstest]
#[case("drop-copy", [true, false, false, true])]
#[case("drop-copy:context=2", [false, false, true, false])]
#[case("drop-copy:gpu=1", [false, true, false, false])]
#[case("flip-bit:gpu=0", [true, false, true, true])]
fn lanes_are_chosen_by_gpu_or_by_order_of_context(#[case] spec: &str, #[case] expected: [bool; 4]) {
    let rig = Rig::new(spec);
    let primary = |device| rig.make(|out| Call::PrimaryCtxRetain { out, device });
    let struck = [primary(0), primary(1), rig.context(0), primary(0)].map(|context| {
        rig.bind(context);
        rig.is_struck()
    });
    assert_eq!(struck, expected);
}

#[test]
fn a_memory_key_picks_that_kind_and_no_other() {
    let kinds = ["device", "pitched", "pool", "vmm", "managed", "pinned", "registered", "pageable"];
    let specs = kinds.map(|kind| (format!("flip-bit:memory={kind}"), kind));
    for (spec, kind) in specs.into_iter().chain([("pinned-flip".to_owned(), "pinned")]) {
        let (rig, right, bytes) = (Rig::new(&spec), pattern(32, 0), 32);
        let mut pages = vec![0u8; 3 * 4096];
        let registered = (pages.as_mut_ptr() as Handle).next_multiple_of(4096);
        rig.run(Call::MemHostRegister { address: registered, bytes: 4096, flags: 0 });
        let mut pitch = 0;
        let pitch = &raw mut pitch;
        let sides = [
            device(rig.buffer(&right)),
            device(rig.make(|out| Call::MemAllocPitch { out, pitch, width: 32, height: 1, element: 4 })),
            device(rig.make(|out| Call::MemAllocAsync { out, bytes, stream: STREAM_NULL })),
            device(mapping(&rig)),
            device(rig.make(|out| Call::MemAllocManaged { out, bytes, flags: ATTACH_GLOBAL })),
            host(rig.make(|out| Call::MemHostAlloc { out, bytes, flags: 0 })),
            host(registered),
            host(registered + 4096),
        ];
        let src = rig.array([32, 1, 1], &right);
        let struck = sides.map(|dst| {
            rig.submit("stream", &copy(dst, src, [32, 1, 1]));
            rig.read(dst, [32, 1, 1]) != right
        });
        assert_eq!(struck, kinds.map(|other| other == kind), "{spec}");
        rig.run(Call::MemHostUnregister { address: registered });
    }
}

/// An address 16 bytes before the seam of two mappings.
fn mapping(rig: &Rig) -> Handle {
    let location = Location { kind: LOCATION_DEVICE, id: 0 };
    let properties = &AllocationProperties { kind: ALLOCATION_PINNED, location, ..Default::default() };
    let bytes = rig.make(|out| Call::MemGetAllocationGranularity { out, properties, option: 0 });
    let start = rig.make(|out| Call::MemAddressReserve { out, bytes: 2 * bytes, alignment: 0, hint: 0, flags: 0 });
    for address in [start, start + bytes] {
        let memory = rig.make(|out| Call::MemCreate { out, bytes, properties, flags: 0 });
        rig.run(Call::MemMap { address, bytes, offset: 0, memory, flags: 0 });
    }
    let access = &AccessDescriptor { location, flags: ACCESS_READ_WRITE };
    rig.run(Call::MemSetAccess { address: start, bytes: 2 * bytes, access, count: 1 });
    start + bytes - 16
}

#[test]
fn no_fault_touches_bookkeeping_or_a_copy_that_is_refused() {
    for entry in CATALOGUE.iter().filter(|entry| !entry.name.starts_with("init-")) {
        let spec = format!("{}:leg=any", entry.name);
        let rig = Rig::new(if spec.parse::<crate::driver::fault::Fault>().is_ok() { &spec } else { entry.name });
        let (results, stream, mut found) = (rig.buffer(&[BLANK; 64]), rig.stream(), [0u8; 8]);
        rig.run(Call::MemsetD8Async { dst: results, value: 3, count: 8, stream });
        rig.run(Call::MemcpyDtoHAsync { dst: found.as_mut_ptr() as Handle, src: results, bytes: 8, stream });
        rig.run(Call::CtxSynchronize {});
        let too_tall = &copy(device(results), rig.array([16, 2, 1], &pattern(32, 0)), [16, 3, 1]);
        let status = call(&rig.faulty, Call::Memcpy3D { copy: too_tall });
        assert_eq!((found, status, rig.strikes()), ([3; 8], Status::INVALID_VALUE, 0), "{}", entry.name);
    }
}

#[test]
fn freed_memory_is_forgotten() {
    let rig = Rig::new("drop-copy");
    let (dst, src) = (rig.buffer(&[BLANK; 8]), rig.array([8, 1, 1], &[1; 8]).array);
    rig.run(Call::MemFree { address: dst });
    assert_eq!(call(&rig.faulty, Call::MemcpyAtoD { dst, src, src_offset: 0, bytes: 8 }), Status::INVALID_VALUE);
}
