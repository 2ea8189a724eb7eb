//! Which copies are accepted, and the bytes that they deliver.

use copycheck::driver::abi::{format as f, *};
use copycheck::driver::{CallId, Status};

use super::session::*;

pub fn probe(s: &Session) {
    boxes(s);
    arrays(s);
    batches(s);
}

/// Makes a 1D batch of one copy with whichever version of the call the driver has.
pub fn batch_1d(s: &Session, dst: Handle, src: Handle, bytes: u64, stream: Handle) -> Status {
    let attributes = &BatchAttributes { access_order: ACCESS_IN_STREAM_ORDER, ..Default::default() };
    let (dsts, srcs, sizes, count, attribute_starts, attribute_count) = (&dst, &src, &bytes, 1, &0, 1);
    if s.driver.has(CallId::MemcpyBatchAsync) {
        return call!(
            s,
            MemcpyBatchAsync { dsts, srcs, sizes, count, attributes, attribute_starts, attribute_count, stream }
        );
    }
    let failed = &mut 0;
    call!(
        s,
        MemcpyBatchAsync12 { dsts, srcs, sizes, count, attributes, attribute_starts, attribute_count, failed, stream }
    )
}

pub fn batch_3d(s: &Session, dst: BatchOperand, src: BatchOperand, extent: [u64; 3], stream: Handle) -> Status {
    let ops = &BatchOp { src, dst, extent, access_order: ACCESS_IN_STREAM_ORDER, flags: 0 };
    if s.driver.has(CallId::Memcpy3DBatchAsync) {
        return call!(s, Memcpy3DBatchAsync { count: 1, ops, flags: 0, stream });
    }
    call!(s, Memcpy3DBatchAsync12 { count: 1, ops, failed: &mut 0, flags: 0, stream })
}

pub fn pointer(handle: Handle, row: u64) -> BatchOperand {
    BatchOperand { kind: OPERAND_POINTER, handle, fields: [row, 0, 0] }
}

fn array_at(handle: Handle, fields: [u64; 3]) -> BatchOperand {
    BatchOperand { kind: OPERAND_ARRAY, handle, fields }
}

fn boxes(s: &Session) {
    // The source's offsets, pitch and slice height, and the box.
    let sources = [
        ("with odd offsets and pitch", [1, 1, 1], 7, 3, [3, 2, 2]),
        ("with pitch and slice height 0", [0, 0, 0], 0, 0, [3, 2, 2]),
        ("with pitch 0 and an offset", [1, 1, 0], 0, 0, [3, 2, 1]),
        ("of one row with a pitch above 4 GiB", [0, 0, 0], 5 << 30, 1, [3, 1, 1]),
        ("wider than its pitch", [0, 0, 0], 2, 2, [3, 2, 1]),
        ("of one row wider than its pitch", [0, 0, 0], 2, 1, [3, 1, 1]),
        ("offset past its pitch", [2, 0, 0], 4, 2, [3, 2, 1]),
        ("higher than its slice", [0, 0, 0], 4, 1, [3, 2, 2]),
        ("of one slice higher than its slice", [0, 0, 0], 4, 1, [3, 2, 1]),
        ("offset past its slice", [0, 1, 0], 4, 2, [3, 2, 2]),
        ("of width 0", [0, 0, 0], 4, 2, [0, 2, 2]),
        ("of height 0", [0, 0, 0], 4, 2, [3, 0, 2]),
        ("of depth 0", [0, 0, 0], 4, 2, [3, 2, 0]),
        ("to the end of the allocation", [0, 0, 0], 509, 2, [3, 2, 1]),
        ("past the allocation", [0, 0, 0], 510, 2, [3, 2, 1]),
    ];
    for (name, [x_bytes, y, z], pitch, height, size) in sources {
        s.probe(&format!("3d copy {name}"), || {
            let (dst, src) = (s.zeros(64)?, Side3D { x_bytes, y, z, pitch, height, ..in_device(s.counting(512)?) });
            Ok([s.copy(in_device(dst), src, size).text(), s.read(dst, 12)?])
        });
    }
    for (name, pitch) in [("an odd pitch and base", 7), ("pitch 0", 0), ("a pitch below its width", 2)] {
        s.probe(&format!("2d copy, plain and unaligned, with {name}"), || {
            let side = |device, pitch| Side2D { memory_type: MEMORY_DEVICE, device, pitch, ..Default::default() };
            let (src, dst) = (side(s.counting(64)? + 1, pitch), s.zeros(16)?);
            let to = |dst| Memcpy2D { src, dst: side(dst, 3), width_bytes: 3, height: 2 };
            let statuses = [call!(s, Memcpy2D { copy: &to(dst) }), call!(s, Memcpy2DUnaligned { copy: &to(dst + 8) })];
            Ok([statuses.text(), s.read(dst, 16)?])
        });
    }
    s.probe("3d copy from pageable memory called unified", || {
        let (dst, src) = (s.zeros(8)?, Side3D { memory_type: MEMORY_UNIFIED, ..in_device(s.pageable(8)) });
        Ok([s.copy(in_device(dst), src, [4, 2, 1]).text(), s.read(dst, 8)?])
    });
    s.probe("3d copy from pinned memory called device", || {
        let src = in_device(get!(s, MemHostAlloc { bytes: 8, flags: HOST_PORTABLE }));
        Ok(s.copy(in_device(s.zeros(8)?), src, [4, 2, 1]))
    });
}

/// Runs a copy into a zeroed array of 8-byte rows, and gives its status and the array's bytes.
fn into_array(
    s: &Session,
    name: &str,
    size: [u64; 3],
    flags: u32,
    copy: impl FnOnce(Handle, Handle) -> Outcome<Status>,
) {
    s.probe(name, || {
        let (array, whole) = (s.array(size, f::U32, 1, flags)?, [8, size[1].max(1), size[2].max(1)]);
        let out = s.zeros(64)?;
        ok!(s, Memcpy3D { copy: &copy_3d(in_array(array), in_device(out), whole) });
        let status = copy(array, s.counting(64)?)?;
        ok!(s, CtxSynchronize {});
        ok!(s, Memcpy3D { copy: &copy_3d(in_device(out), in_array(array), whole) });
        Ok([status.text(), s.read(out, whole.iter().product::<u64>() as usize)?])
    });
}

fn arrays(s: &Session) {
    let boxes = [
        ("that splits elements", [1, 1, 0], [5, 1, 2]),
        ("past the width", [4, 0, 0], [8, 1, 1]),
        ("past the height", [0, 1, 0], [8, 2, 1]),
        ("past the depth", [0, 0, 1], [8, 1, 2]),
    ];
    for (name, [x_bytes, y, z], size) in boxes {
        into_array(s, &format!("3d copy to an array {name}"), [2, 2, 2], 0, |array, src| {
            Ok(s.copy(Side3D { x_bytes, y, z, ..in_array(array) }, in_device(src), size))
        });
    }
    for (name, y, z) in [("z", 0, 1), ("y", 1, 0)] {
        into_array(s, &format!("3d copy to a 1d layer chosen by {name}"), [2, 0, 2], ARRAY_LAYERED, |array, src| {
            Ok(s.copy(Side3D { y, z, ..in_array(array) }, in_device(src), [8, 1, 1]))
        });
    }
    let shapes =
        [("1d", [2, 0, 0], 0), ("2d", [2, 2, 0], 0), ("3d", [2, 2, 2], 0), ("layered", [2, 2, 2], ARRAY_LAYERED)];
    for (shape, size, flags) in shapes {
        for (name, dst_offset, bytes) in [("part of a row", 1, 6), ("two rows", 0, 16), ("the second row", 8, 8)] {
            into_array(s, &format!("1d copy of {name} to a {shape} array"), size, flags, |dst, src| {
                Ok(call!(s, MemcpyDtoA { dst, dst_offset, src, bytes }))
            });
        }
        into_array(s, &format!("2d copy of two rows to a {shape} array"), size, flags, |array, device| {
            let src = Side2D { memory_type: MEMORY_DEVICE, device, pitch: 8, ..Default::default() };
            let dst = Side2D { memory_type: MEMORY_ARRAY, array, ..Default::default() };
            Ok(call!(s, Memcpy2D { copy: &Memcpy2D { src, dst, width_bytes: 4, height: 2 } }))
        });
    }
    into_array(s, "1d upload of two rows to a 2d array", [2, 2, 0], 0, |dst, _| {
        Ok(call!(s, MemcpyHtoA { dst, dst_offset: 0, src: s.pageable(16), bytes: 16 }))
    });
    for call in ["1d", "3d", "batch"] {
        into_array(s, &format!("{call} copy between arrays of different elements"), [2, 0, 0], 0, |dst, bytes| {
            let src = s.array([8, 0, 0], f::U8, 1, 0)?;
            ok!(s, MemcpyDtoA { dst: src, dst_offset: 0, src: bytes, bytes: 8 });
            Ok(match call {
                "1d" => call!(s, MemcpyAtoA { dst, dst_offset: 0, src, src_offset: 0, bytes: 8 }),
                "3d" => s.copy(in_array(dst), in_array(src), [8, 1, 1]),
                _ => batch_3d(s, array_at(dst, [0; 3]), array_at(src, [0; 3]), [2, 1, 1], s.stream(0)?),
            })
        });
    }
}

fn batches(s: &Session) {
    let streams =
        [("null", Some(STREAM_NULL)), ("legacy", Some(STREAM_LEGACY)), ("per-thread", Some(STREAM_PER_THREAD))];
    for (name, stream) in streams.into_iter().chain([("created", None)]) {
        s.probe(&format!("batch on the {name} stream"), || {
            let (dst, stream) = (s.zeros(4)?, stream.map_or_else(|| s.stream(0), Ok)?);
            Ok([batch_1d(s, dst, s.counting(4)?, 4, stream).text(), s.read(dst, 4)?])
        });
    }
    s.probe("batch with an empty copy", || Ok(batch_1d(s, s.zeros(4)?, s.counting(4)?, 0, s.stream(0)?)));
    s.probe("batch from pageable memory", || {
        let dst = s.zeros(4)?;
        Ok([batch_1d(s, dst, s.pageable(4), 4, s.stream(0)?).text(), s.read(dst, 4)?])
    });
    let ops = [("in elements", 3, [1, 2, 1]), ("of width 0", 3, [0, 2, 1]), ("past the width", 3, [2, 1, 1])];
    for (name, row, extent) in ops {
        into_array(s, &format!("3d batch to an array {name}"), [2, 2, 2], 0, |array, src| {
            Ok(batch_3d(s, array_at(array, [1, 0, 1]), pointer(src, row), extent, s.stream(0)?))
        });
    }
    s.probe("3d batch to a bc1 array in blocks", || {
        let (array, out) = (s.array([8, 8, 0], f::BC1, 4, 0)?, s.zeros(32)?);
        ok!(s, Memcpy3D { copy: &copy_3d(in_array(array), in_device(out), [16, 2, 1]) });
        let status = batch_3d(s, array_at(array, [1, 0, 0]), pointer(s.counting(512)?, 2), [1, 2, 1], s.stream(0)?);
        ok!(s, Memcpy3D { copy: &copy_3d(in_device(out), in_array(array), [16, 2, 1]) });
        Ok([status.text(), s.read(out, 32)?])
    });
}
