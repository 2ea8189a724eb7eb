//! Allocation of each kind of linear memory, and memsets.

use copycheck::driver::abi::*;

use super::session::*;

const GRANULE: u64 = 2 << 20;

pub fn probe(s: &Session) {
    allocations(s);
    mappings(s);
    memsets(s);
}

fn allocations(s: &Session) {
    s.probe("allocate nothing", || Ok(call!(s, MemAlloc { out: &mut 0, bytes: 0 })));
    s.probe("allocate a petabyte", || Ok(call!(s, MemAlloc { out: &mut 0, bytes: 1 << 50 })));
    s.probe("free null", || Ok(call!(s, MemFree { address: 0 })));
    s.probe("free the middle of an allocation", || Ok(call!(s, MemFree { address: s.zeros(64)? + 16 })));
    for (width, element) in [(1, 4), (513, 16), (64, 2)] {
        s.probe(&format!("pitch for {width} bytes in elements of {element}"), || {
            let mut pitch = 0;
            ok!(s, MemAllocPitch { out: &mut 0, pitch: &mut pitch, width, height: 2, element });
            Ok(show(pitch))
        });
    }
    s.probe("register, again, beside it, unregister, again", || {
        let address = s.pageable(3 * 4096).next_multiple_of(4096) + 1;
        let register = |address| call!(s, MemHostRegister { address, bytes: 100, flags: HOST_PORTABLE });
        let statuses = [register(address), register(address), register(address + 200)];
        call!(s, MemHostUnregister { address: address + 200 });
        Ok([statuses.text(), [(); 2].map(|()| call!(s, MemHostUnregister { address })).text()])
    });
    s.probe("pool memory set and read", || {
        let stream = s.stream(STREAM_NON_BLOCKING)?;
        let dst = get!(s, MemAllocAsync { bytes: 8, stream });
        ok!(s, MemsetD16Async { dst, value: 0x0201, count: 4, stream });
        let bytes = s.read(dst, 8)?;
        ok!(s, MemFreeAsync { address: dst, stream });
        Ok(bytes)
    });
}

fn mappings(s: &Session) {
    let location = Location { kind: LOCATION_DEVICE, id: 0 };
    let properties = &AllocationProperties { kind: ALLOCATION_PINNED, location, ..Default::default() };
    s.probe("mapping granularity", || {
        let granularity: u64 = get!(s, MemGetAllocationGranularity { properties, option: 0 });
        Ok(show(granularity))
    });
    s.probe("physical memory of half a granule", || {
        Ok(call!(s, MemCreate { out: &mut 0, bytes: GRANULE / 2, properties, flags: 0 }))
    });
    s.probe("copy across two mappings", || {
        let start: Handle = get!(s, MemAddressReserve { bytes: 2 * GRANULE, alignment: 0, hint: 0, flags: 0 });
        for address in [start, start + GRANULE] {
            let memory = get!(s, MemCreate { bytes: GRANULE, properties, flags: 0 });
            ok!(s, MemMap { address, bytes: GRANULE, offset: 0, memory, flags: 0 });
            ok!(s, MemRelease { memory });
        }
        let access = &AccessDescriptor { location, flags: ACCESS_READ_WRITE };
        ok!(s, MemSetAccess { address: start, bytes: 2 * GRANULE, access, count: 1 });
        let (dst, src) = (start + GRANULE - 4, in_device(s.counting(8)?));
        ok!(s, MemsetD8 { dst, value: 0, count: 8 });
        let status = s.copy(Side3D { pitch: 3, ..in_device(dst) }, src, [2, 3, 1]);
        let bytes = s.read(dst, 8)?;
        ok!(s, MemUnmap { address: start, bytes: 2 * GRANULE });
        ok!(s, MemAddressFree { address: start, bytes: 2 * GRANULE });
        Ok([status.text(), bytes])
    });
}

fn memsets(s: &Session) {
    let probe = |name: &str, set: &dyn Fn(Handle) -> copycheck::driver::Status| {
        s.probe(&format!("memset {name}"), || {
            let dst = s.zeros(64)?;
            Ok([set(dst).text(), s.read(dst, 16)?])
        });
    };
    let value = 0x0201;
    probe("of nothing", &|dst| call!(s, MemsetD8 { dst, value: 1, count: 0 }));
    probe("16 misaligned", &|dst| call!(s, MemsetD16 { dst: dst + 1, value, count: 2 }));
    probe("32 misaligned", &|dst| call!(s, MemsetD32 { dst: dst + 2, value: 1, count: 2 }));
    probe("32 in byte order", &|dst| call!(s, MemsetD32 { dst: dst + 4, value: 0x0403_0201, count: 2 }));
    probe("2d 8 with an odd pitch", &|dst| call!(s, MemsetD2D8 { dst, pitch: 5, value: 1, width: 3, height: 3 }));
    probe("2d 16 with an odd pitch", &|dst| call!(s, MemsetD2D16 { dst, pitch: 5, value, width: 2, height: 2 }));
    probe("2d 16 of one odd row", &|dst| call!(s, MemsetD2D16 { dst, pitch: 5, value, width: 2, height: 1 }));
    probe("2d wider than its pitch", &|dst| call!(s, MemsetD2D8 { dst, pitch: 2, value: 1, width: 3, height: 2 }));
    probe("2d of one row with pitch 0", &|dst| call!(s, MemsetD2D8 { dst, pitch: 0, value: 1, width: 3, height: 1 }));
}
