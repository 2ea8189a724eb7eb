//! Events, what can be captured, and what a graph node accepts.

use copycheck::driver::Status;
use copycheck::driver::abi::{format as f, *};

use super::copies::{batch_1d, batch_3d, pointer};
use super::session::*;

pub fn probe(s: &Session) {
    events(s);
    captures(s);
    nodes(s);
}

fn events(s: &Session) {
    s.probe("query and wait for an event never recorded", || {
        let event = get!(s, EventCreate { flags: 0 });
        Ok([call!(s, EventQuery { event }), call!(s, EventSynchronize { event })])
    });
    for (name, flags, recorded) in [("recorded", 0, true), ("unrecorded", 0, false), ("untimed", 2, true)] {
        s.probe(&format!("time between {name} events"), || {
            let (start, end) = (get!(s, EventCreate { flags }), get!(s, EventCreate { flags }));
            if recorded {
                ok!(s, EventRecord { event: start, stream: STREAM_NULL });
                ok!(s, EventRecord { event: end, stream: STREAM_NULL });
                ok!(s, EventSynchronize { event: end });
            }
            Ok(call!(s, EventElapsedTime { milliseconds: &mut 0.0, start, end }))
        });
    }
}

fn launch(s: &Session, graph: Handle, stream: Handle) -> Outcome<()> {
    let executable = get!(s, GraphInstantiate { graph, flags: 0 });
    ok!(s, GraphLaunch { executable, stream });
    ok!(s, StreamSynchronize { stream });
    ok!(s, GraphExecDestroy { executable });
    ok!(s, GraphDestroy { graph });
    Ok(())
}

/// What a call under capture has to work with. Each memory has 8 bytes.
struct Operands {
    stream: Handle,
    dst: Handle,
    src: Handle,
    array: Handle,
    pinned: Handle,
    pageable: Handle,
}

/// Gives the call's status, the capture's, and `dst` before and after any graph is launched.
fn capture(s: &Session, name: &str, call: impl FnOnce(&Operands) -> Status) {
    s.probe(&format!("capture {name}"), || {
        let (stream, dst, src, pageable) = (s.stream(0)?, s.zeros(8)?, s.counting(8)?, s.pageable(8));
        let (array, pinned) = (s.array([8, 0, 0], f::U8, 1, 0)?, get!(s, MemHostAlloc { bytes: 8, flags: 0 }));
        ok!(s, MemcpyDtoA { dst: array, dst_offset: 0, src, bytes: 8 });
        ok!(s, MemcpyDtoH { dst: pinned, src, bytes: 8 });
        ok!(s, StreamBeginCapture { stream, mode: CAPTURE_THREAD_LOCAL });
        let (status, mut graph) = (call(&Operands { stream, dst, src, array, pinned, pageable }), 0);
        let ended = call!(s, StreamEndCapture { stream, out: &mut graph });
        let before = s.read(dst, 8)?;
        if ended == Status::SUCCESS {
            launch(s, graph, stream)?;
        }
        Ok([status.text(), ended.text(), before, s.read(dst, 8)?])
    });
}

fn captures(s: &Session) {
    let (bytes, context, row) = (8, s.context, [8, 1, 1]);
    let copy = |it: &Operands, dst, src| call!(s, Memcpy3DAsync { copy: &copy_3d(dst, src, row), stream: it.stream });
    let upload = |it: &Operands, src| call!(s, MemcpyHtoDAsync { dst: it.dst, src, bytes, stream: it.stream });
    capture(s, "nothing", |_| Status::SUCCESS);
    capture(s, "a memset", |it| call!(s, MemsetD16Async { dst: it.dst, value: 1, count: 3, stream: it.stream }));
    capture(s, "a device copy", |it| call!(s, MemcpyDtoDAsync { dst: it.dst, src: it.src, bytes, stream: it.stream }));
    capture(s, "a pinned upload", |it| upload(it, it.pinned));
    capture(s, "a pageable upload", |it| upload(it, it.pageable));
    capture(s, "a pageable download", |it| copy(it, in_host(it.pageable), in_device(it.src)));
    capture(s, "a copy from pinned to pageable", |it| copy(it, in_host(it.pageable), in_host(it.pinned)));
    capture(s, "a 3d copy from an array", |it| copy(it, in_device(it.dst), in_array(it.array)));
    capture(s, "a 1d upload to an array", |it| {
        call!(s, MemcpyHtoAAsync { dst: it.array, dst_offset: 0, src: it.pinned, bytes, stream: it.stream })
    });
    capture(s, "a refused copy", |it| copy(it, in_device(it.dst), Side3D { x_bytes: 1, ..in_array(it.array) }));
    capture(s, "a peer copy", |&Operands { dst, src, stream, .. }| {
        call!(s, MemcpyPeerAsync { dst, dst_context: context, src, src_context: context, bytes, stream })
    });
    capture(s, "a 3d peer copy", |it| {
        let [dst, src] = [in_device(it.dst), in_array(it.array)].map(|side| Side3D { context, ..side });
        call!(s, Memcpy3DPeerAsync { copy: &copy_3d(dst, src, row), stream: it.stream })
    });
    capture(s, "a batch", |it| batch_1d(s, it.dst, it.src, bytes, it.stream));
    capture(s, "a 3d batch", |it| batch_3d(s, pointer(it.dst, 0), pointer(it.src, 0), row, it.stream));
    capture(s, "a use of the legacy stream", |it| call!(s, MemcpyDtoD { dst: it.dst, src: it.src, bytes }));
    capture(s, "a wait for the stream", |it| call!(s, StreamSynchronize { stream: it.stream }));
    capture(s, "an allocation", |_| call!(s, MemAlloc { out: &mut 0, bytes }));
    capture(s, "a new array", |_| s.array([8, 0, 0], f::U8, 1, 0).map_or_else(|it| it.status, |_| Status::SUCCESS));
    capture(s, "a new texture", |it| s.texture(over_array(it.array), TEXTURE_READ_AS_INTEGER));
    capture(s, "twice", |it| call!(s, StreamBeginCapture { stream: it.stream, mode: CAPTURE_THREAD_LOCAL }));
    s.probe("capture the legacy stream", || {
        Ok(call!(s, StreamBeginCapture { stream: STREAM_LEGACY, mode: CAPTURE_THREAD_LOCAL }))
    });
    s.probe("end a capture never begun", || Ok(call!(s, StreamEndCapture { stream: s.stream(0)?, out: &mut 0 })));
}

fn nodes(s: &Session) {
    let (context, after, after_count) = (s.context, std::ptr::null(), 0);
    let node = |name: &str, add: &dyn Fn(Handle, Handle) -> Outcome<()>| {
        s.probe(&format!("graph node {name}"), || {
            let (graph, dst) = (get!(s, GraphCreate { flags: 0 }), s.zeros(16)?);
            add(graph, dst)?;
            launch(s, graph, s.stream(0)?)?;
            s.read(dst, 12)
        });
    };
    let sets = [("setting rows", 2, 2, 1), ("setting no bytes", 2, 0, 1), ("setting 3-byte elements", 3, 1, 1)];
    for (name, element_size, width, value) in sets {
        node(name, &|graph, dst| {
            let params = &MemsetParams { dst, pitch: 6, value, element_size, width, height: 2 };
            ok!(s, GraphAddMemsetNode { out: &mut 0, graph, after, after_count, params, context });
            Ok(())
        });
    }
    for (name, pitch, width) in
        [("copying pageable rows", 5, 3), ("copying with pitch 0", 0, 3), ("copying no bytes", 5, 0)]
    {
        node(name, &|graph, dst| {
            let [dst, src] = [in_device(dst), in_host(s.pageable(16))].map(|side| Side3D { pitch, ..side });
            let copy = &copy_3d(dst, src, [width, 2, 1]);
            ok!(s, GraphAddMemcpyNode { out: &mut 0, graph, after, after_count, copy, context });
            Ok(())
        });
    }
}
