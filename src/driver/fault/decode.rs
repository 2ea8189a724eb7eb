//! Every copy call as 3D copies and a way of submitting them, and every memset as a range.
#![allow(unsafe_code)]

use std::ops::Range;

use crate::driver::Call;
use crate::driver::abi::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Submit {
    Sync,
    Stream(Handle),
    /// One of a batch on this stream.
    Batch(Handle),
    Node,
}

impl Submit {
    /// The stream that orders the copy. A synchronous call is ordered by the default one.
    pub fn stream(self) -> Handle {
        match self {
            Submit::Stream(stream) | Submit::Batch(stream) => stream,
            Submit::Sync | Submit::Node => STREAM_NULL,
        }
    }
}

/// The normal form of a copy call.
#[derive(Debug, PartialEq)]
pub(super) struct Decoded {
    /// Each linear side has its pitch and slice height spelled out. Only a peer call's sides have contexts.
    pub copies: Vec<Memcpy3D>,
    pub submit: Submit,
    /// Whether the caller passed a 3D description itself.
    pub is_3d: bool,
}

/// Decodes any copy call but a 1D one from device to host. `element` gives an array's element size.
///
/// # Safety
///
/// The call's pointers must be null or valid.
pub(super) unsafe fn copies(call: Call, element: impl Fn(Handle) -> Option<u64>) -> Option<Decoded> {
    use Submit::{Batch, Node, Stream, Sync};
    let line = |dst, src, width_bytes| vec![Memcpy3D { src, dst, width_bytes, height: 1, depth: 1 }];
    let peer = |address, context| Side3D { context, ..device(address) };
    // SAFETY: the caller vouches for each pointer that is not null, and for the counts that go with them.
    let (mut copies, submit, is_3d) = unsafe {
        match call {
            Call::MemcpyHtoD { dst, src, bytes } => (line(device(dst), host(src), bytes), Sync, false),
            Call::MemcpyDtoD { dst, src, bytes } => (line(device(dst), device(src), bytes), Sync, false),
            Call::MemcpyHtoA { dst, dst_offset, src, bytes } => {
                (line(array(dst, dst_offset), host(src), bytes), Sync, false)
            }
            Call::MemcpyDtoA { dst, dst_offset, src, bytes } => {
                (line(array(dst, dst_offset), device(src), bytes), Sync, false)
            }
            Call::MemcpyAtoH { dst, src, src_offset, bytes } => {
                (line(host(dst), array(src, src_offset), bytes), Sync, false)
            }
            Call::MemcpyAtoD { dst, src, src_offset, bytes } => {
                (line(device(dst), array(src, src_offset), bytes), Sync, false)
            }
            Call::MemcpyAtoA { dst, dst_offset, src, src_offset, bytes } => {
                (line(array(dst, dst_offset), array(src, src_offset), bytes), Sync, false)
            }
            Call::MemcpyPeer { dst, dst_context, src, src_context, bytes } => {
                (line(peer(dst, dst_context), peer(src, src_context), bytes), Sync, false)
            }
            Call::MemcpyAsync { dst, src, bytes, stream } => {
                (line(unified(dst), unified(src), bytes), Stream(stream), false)
            }
            Call::MemcpyHtoDAsync { dst, src, bytes, stream } => {
                (line(device(dst), host(src), bytes), Stream(stream), false)
            }
            Call::MemcpyDtoDAsync { dst, src, bytes, stream } => {
                (line(device(dst), device(src), bytes), Stream(stream), false)
            }
            Call::MemcpyHtoAAsync { dst, dst_offset, src, bytes, stream } => {
                (line(array(dst, dst_offset), host(src), bytes), Stream(stream), false)
            }
            Call::MemcpyAtoHAsync { dst, src, src_offset, bytes, stream } => {
                (line(host(dst), array(src, src_offset), bytes), Stream(stream), false)
            }
            Call::MemcpyPeerAsync { dst, dst_context, src, src_context, bytes, stream } => {
                (line(peer(dst, dst_context), peer(src, src_context), bytes), Stream(stream), false)
            }
            Call::Memcpy2D { copy } | Call::Memcpy2DUnaligned { copy } => (vec![from_2d(copy.as_ref()?)], Sync, false),
            Call::Memcpy2DAsync { copy, stream } => (vec![from_2d(copy.as_ref()?)], Stream(stream), false),
            Call::Memcpy3D { copy } | Call::Memcpy3DPeer { copy } => (vec![*copy.as_ref()?], Sync, true),
            Call::Memcpy3DAsync { copy, stream } | Call::Memcpy3DPeerAsync { copy, stream } => {
                (vec![*copy.as_ref()?], Stream(stream), true)
            }
            Call::GraphAddMemcpyNode { copy, .. } => (vec![*copy.as_ref()?], Node, true),
            Call::MemcpyBatchAsync { dsts, srcs, sizes, count, stream, .. }
            | Call::MemcpyBatchAsync12 { dsts, srcs, sizes, count, stream, .. } => {
                let all = items(dsts, count)?.iter().zip(items(srcs, count)?).zip(items(sizes, count)?);
                let lines = all.flat_map(|((dst, src), bytes)| line(unified(*dst), unified(*src), *bytes));
                (lines.collect(), Batch(stream), false)
            }
            Call::Memcpy3DBatchAsync { count, ops, stream, .. }
            | Call::Memcpy3DBatchAsync12 { count, ops, stream, .. } => {
                let copies = items(ops, count)?.iter().map(|op| from_batch(op, &element));
                (copies.collect::<Option<_>>()?, Batch(stream), false)
            }
            _ => return None,
        }
    };
    for copy in &mut copies {
        for side in [&mut copy.src, &mut copy.dst].into_iter().filter(|side| side.memory_type != MEMORY_ARRAY) {
            side.pitch = if side.pitch == 0 { copy.width_bytes } else { side.pitch };
            side.height = if side.height == 0 { copy.height } else { side.height };
        }
    }
    // The driver refuses a batch on the default stream, and a fault must not turn that into a success.
    (!matches!(submit, Batch(STREAM_NULL | STREAM_LEGACY))).then_some(Decoded { copies, submit, is_3d })
}

/// # Safety
///
/// `first` must be null, or point to `count` items that outlive the result.
unsafe fn items<'a, T>(first: *const T, count: u64) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, count as usize) })
}

pub(super) fn host(host: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_HOST, host, ..Side3D::default() }
}

pub(super) fn device(device: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_DEVICE, device, ..Side3D::default() }
}

pub(super) fn array(array: Handle, x_bytes: u64) -> Side3D {
    Side3D { memory_type: MEMORY_ARRAY, array, x_bytes, ..Side3D::default() }
}

fn unified(address: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_UNIFIED, ..device(address) }
}

fn from_2d(copy: &Memcpy2D) -> Memcpy3D {
    let side = |Side2D { x_bytes, y, memory_type, host, device, array, pitch }| {
        let height = y.saturating_add(copy.height);
        Side3D { x_bytes, y, memory_type, host, device, array, pitch, height, ..Side3D::default() }
    };
    Memcpy3D { src: side(copy.src), dst: side(copy.dst), width_bytes: copy.width_bytes, height: copy.height, depth: 1 }
}

/// A batch counts in the elements of its array, or in bytes if it has none.
fn from_batch(op: &BatchOp, element: impl Fn(Handle) -> Option<u64>) -> Option<Memcpy3D> {
    let first_array = [op.src, op.dst].into_iter().find(|operand| operand.kind == OPERAND_ARRAY);
    let element = first_array.map_or(Some(1), |operand| element(operand.handle))?;
    let side = |BatchOperand { kind, handle, fields: [first, second, third] }| match kind {
        OPERAND_ARRAY => Some(Side3D { y: second, z: third, ..array(handle, first.checked_mul(element)?) }),
        OPERAND_POINTER => Some(Side3D { pitch: first.checked_mul(element)?, height: second, ..unified(handle) }),
        _ => None,
    };
    let [width, height, depth] = op.extent;
    Some(Memcpy3D { src: side(op.src)?, dst: side(op.dst)?, width_bytes: width.checked_mul(element)?, height, depth })
}

/// The addresses from the first byte of a memset to its last, unless it is empty or misaligned.
///
/// `cuMemsetD8Async` is not decoded, and nor is a graph node, which cannot be left out of its graph.
pub(super) fn memset(call: Call) -> Option<Range<Handle>> {
    let (dst, element, pitch, width, height) = match call {
        Call::MemsetD8 { dst, count, .. } => (dst, 1, 0, count, 1),
        Call::MemsetD16 { dst, count, .. } | Call::MemsetD16Async { dst, count, .. } => (dst, 2, 0, count, 1),
        Call::MemsetD32 { dst, count, .. } | Call::MemsetD32Async { dst, count, .. } => (dst, 4, 0, count, 1),
        Call::MemsetD2D8 { dst, pitch, width, height, .. }
        | Call::MemsetD2D8Async { dst, pitch, width, height, .. } => (dst, 1, pitch, width, height),
        Call::MemsetD2D16 { dst, pitch, width, height, .. }
        | Call::MemsetD2D16Async { dst, pitch, width, height, .. } => (dst, 2, pitch, width, height),
        Call::MemsetD2D32 { dst, pitch, width, height, .. }
        | Call::MemsetD2D32Async { dst, pitch, width, height, .. } => (dst, 4, pitch, width, height),
        _ => return None,
    };
    let row = width.checked_mul(element)?;
    let end = height.checked_sub(1)?.checked_mul(pitch)?.checked_add(row)?.checked_add(dst)?;
    (row > 0 && (dst | pitch).is_multiple_of(element) && (height == 1 || pitch >= row)).then_some(dst..end)
}

#[cfg(test)]
mod tests {
    use std::ptr::null;

    use rstest::rstest;

    use super::*;

    fn decode(call: Call) -> Option<Decoded> {
        // SAFETY: the tests pass null or a reference.
        unsafe { copies(call, |handle| (handle == 7).then_some(8)) }
    }

    fn strided(side: Side3D, pitch: u64, height: u64) -> Side3D {
        Side3D { pitch, height, ..side }
    }

    #[rstest]
    #[case(Call::MemcpyHtoD { dst: 1, src: 2, bytes: 24 }, device(1), host(2), Submit::Sync)]
    #[case(Call::MemcpyDtoA { dst: 1, dst_offset: 8, src: 2, bytes: 24 }, array(1, 8), device(2), Submit::Sync)]
    #[case(Call::MemcpyAtoA { dst: 1, dst_offset: 8, src: 2, src_offset: 4, bytes: 24 }, array(1, 8), array(2, 4), Submit::Sync)]
    #[case(Call::MemcpyAtoHAsync { dst: 1, src: 2, src_offset: 4, bytes: 24, stream: 9 }, host(1), array(2, 4), Submit::Stream(9))]
    #[case(
        Call::MemcpyPeerAsync { dst: 1, dst_context: 3, src: 2, src_context: 4, bytes: 24, stream: 9 },
        Side3D { context: 3, ..device(1) }, Side3D { context: 4, ..device(2) }, Submit::Stream(9),
    )]
    fn a_1d_call_is_one_row(#[case] call: Call, #[case] dst: Side3D, #[case] src: Side3D, #[case] submit: Submit) {
        let [src, dst] = [src, dst].map(|side| if side.array == 0 { strided(side, 24, 1) } else { side });
        let copies = vec![Memcpy3D { src, dst, width_bytes: 24, height: 1, depth: 1 }];
        assert_eq!(decode(call), Some(Decoded { copies, submit, is_3d: false }));
    }

    #[test]
    fn a_2d_call_is_one_slice() {
        let src = Side2D { x_bytes: 4, y: 2, memory_type: MEMORY_DEVICE, device: 1, pitch: 64, ..Side2D::default() };
        let dst = Side2D { memory_type: MEMORY_HOST, host: 2, ..Side2D::default() };
        let decoded = decode(Call::Memcpy2D { copy: &Memcpy2D { src, dst, width_bytes: 24, height: 3 } }).unwrap();
        let src = Side3D { x_bytes: 4, y: 2, ..strided(device(1), 64, 5) };
        let dst = strided(host(2), 24, 3);
        assert_eq!(decoded.copies, [Memcpy3D { src, dst, width_bytes: 24, height: 3, depth: 1 }]);
    }

    #[test]
    fn a_3d_batch_counts_in_the_elements_of_its_array() {
        let pointer = BatchOperand { kind: OPERAND_POINTER, handle: 1, fields: [10, 0, 0] };
        let image = BatchOperand { kind: OPERAND_ARRAY, handle: 7, fields: [1, 2, 3] };
        let op = |dst| BatchOp { src: pointer, dst, extent: [4, 5, 6], ..BatchOp::default() };
        let ops = [op(image), op(pointer)];
        let decoded = decode(Call::Memcpy3DBatchAsync { count: 2, ops: ops.as_ptr(), flags: 0, stream: 9 }).unwrap();
        let (in_elements, in_bytes) = (strided(unified(1), 80, 5), strided(unified(1), 10, 5));
        let expected = [
            Memcpy3D {
                src: in_elements,
                dst: Side3D { y: 2, z: 3, ..array(7, 8) },
                width_bytes: 32,
                height: 5,
                depth: 6,
            },
            Memcpy3D { src: in_bytes, dst: in_bytes, width_bytes: 4, height: 5, depth: 6 },
        ];
        assert_eq!((decoded.copies.as_slice(), decoded.submit), (expected.as_slice(), Submit::Batch(9)));
    }

    #[rstest]
    #[case(Call::MemcpyDtoH { dst: 1, src: 2, bytes: 8 })]
    #[case(Call::MemcpyDtoHAsync { dst: 1, src: 2, bytes: 8, stream: 9 })]
    #[case(Call::Memcpy3D { copy: null() })]
    #[case(Call::Memcpy3DBatchAsync { count: 1, ops: null(), flags: 0, stream: 9 })]
    fn bookkeeping_and_malformed_calls_are_not_copies(#[case] call: Call) {
        assert_eq!(decode(call), None);
    }

    #[rstest]
    #[case(Call::MemsetD32 { dst: 64, value: 0, count: 3 }, Some(64..76))]
    #[case(Call::MemsetD2D16Async { dst: 64, pitch: 10, value: 0, width: 2, height: 3, stream: 9 }, Some(64..88))]
    #[case(Call::MemsetD8Async { dst: 64, value: 0, count: 3, stream: 9 }, None)]
    #[case(Call::MemsetD32 { dst: 66, value: 0, count: 3 }, None)]
    #[case(Call::MemsetD8 { dst: 64, value: 0, count: 0 }, None)]
    #[case(Call::MemsetD16 { dst: 64, value: 0, count: u64::MAX }, None)]
    fn a_legal_memset_is_a_range(#[case] call: Call, #[case] range: Option<Range<Handle>>) {
        assert_eq!(memset(call), range);
    }
}
