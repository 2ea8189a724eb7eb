//! When queued work runs: only once something waits for it, and in an order that shows a missing wait.

use rstest::rstest;

use super::rig::*;
use crate::driver::Status;
use crate::driver::abi::*;
use crate::driver::kernel::Kernel;

const MILLISECOND: u64 = 1_000_000;

#[rstest]
#[case::blocking(Some(0), 7)]
#[case::per_thread(None, 7)]
#[case::non_blocking(Some(STREAM_NON_BLOCKING), 0)]
fn the_legacy_stream_waits_only_for_blocking_streams(#[case] flags: Option<u32>, #[case] seen: u8) {
    let rig = Rig::new("");
    let (dst, stream) = (rig.upload(&[0]), flags.map_or(STREAM_PER_THREAD, |flags| rig.stream(flags)));
    ok!(rig, MemsetD8Async { dst, value: 7, count: 1, stream });
    assert_eq!(rig.read(dst, 1), [seen]);
    ok!(rig, StreamSynchronize { stream });
    assert_eq!(rig.read(dst, 1), [7]);
}

#[rstest]
#[case::blocking(0, 1)]
#[case::non_blocking(STREAM_NON_BLOCKING, 0)]
fn a_delayed_memset_lands_after_a_copy_that_does_not_wait(#[case] flags: u32, #[case] last: u8) {
    let rig = Rig::new("");
    let (src, dst) = (rig.upload(&[1]), rig.upload(&[9]));
    rig.launch(Kernel::Delay, MILLISECOND, STREAM_NULL);
    ok!(rig, MemsetD8 { dst, value: 0, count: 1 });
    ok!(rig, MemcpyDtoDAsync { dst, src, bytes: 1, stream: rig.stream(flags) });
    ok!(rig, CtxSynchronize {});
    assert_eq!(rig.read(dst, 1), [last]);
}

#[rstest]
fn a_consumer_sees_new_data_only_if_it_waits_for_the_event(#[values(false, true)] waits: bool) {
    let rig = Rig::new("");
    let (src, dst, event) = (rig.upload(&[0]), rig.upload(&[9]), get!(rig, EventCreate { flags: 0 }));
    let (producer, consumer) = (rig.stream(0), rig.stream(0));
    ok!(rig, MemsetD8Async { dst: src, value: 1, count: 1, stream: producer });
    ok!(rig, EventRecord { event, stream: producer });
    if waits {
        ok!(rig, StreamWaitEvent { stream: consumer, event, flags: 0 });
    }
    ok!(rig, MemcpyDtoDAsync { dst, src, bytes: 1, stream: consumer });
    assert_eq!(rig.read(dst, 1), [u8::from(waits)]);
}

#[test]
fn a_delay_is_pending_until_waited_for_and_counts_in_elapsed_time() {
    let rig = Rig::new("");
    let (stream, [start, end]) = (rig.stream(0), [(); 2].map(|()| get!(rig, EventCreate { flags: 0 })));
    ok!(rig, EventRecord { event: start, stream });
    rig.launch(Kernel::Delay, 5 * MILLISECOND, stream);
    ok!(rig, EventRecord { event: end, stream });
    assert_eq!([start, end].map(|event| call!(rig, EventQuery { event })), [Status::SUCCESS, Status::NOT_READY]);
    ok!(rig, EventSynchronize { event: end });
    let mut milliseconds = 0.0;
    ok!(rig, EventElapsedTime { milliseconds: &mut milliseconds, start, end });
    assert!((5.0..5.1).contains(&milliseconds), "{milliseconds}");
}

#[test]
fn polling_outlasts_a_delay() {
    let rig = Rig::new("");
    let event = get!(rig, EventCreate { flags: 0 });
    rig.launch(Kernel::Delay, MILLISECOND, STREAM_NULL);
    ok!(rig, EventRecord { event, stream: STREAM_NULL });
    assert!((0..10_000).any(|_| call!(rig, EventQuery { event }) == Status::SUCCESS));
}

#[rstest]
#[case::pageable(false, 1)]
#[case::registered(true, 2)]
fn an_upload_reads_pageable_memory_at_once_and_locked_memory_later(#[case] locked: bool, #[case] arrives: u8) {
    let rig = Rig::new("");
    let (host, dst, stream) = (std::cell::Cell::new(1u8), rig.upload(&[0]), rig.stream(STREAM_NON_BLOCKING));
    let src = host.as_ptr() as Handle;
    if locked {
        ok!(rig, MemHostRegister { address: src, bytes: 1, flags: 0 });
    }
    ok!(rig, MemcpyHtoDAsync { dst, src, bytes: 1, stream });
    host.set(2);
    assert_eq!(rig.read(dst, 1), [0]);
    ok!(rig, StreamSynchronize { stream });
    assert_eq!(rig.read(dst, 1), [arrives]);
}

#[test]
fn a_synchronous_peer_copy_is_ordered_in_both_contexts() {
    let rig = Rig::new("");
    let (src_context, src) = (rig.current(), rig.upload(&[0]));
    ok!(rig, MemsetD8 { dst: src, value: 1, count: 1 });
    let (dst_context, dst) = (rig.context(1), rig.upload(&[9]));
    ok!(rig, MemcpyPeer { dst, dst_context, src, src_context, bytes: 1 });
    ok!(rig, CtxSetCurrent { context: src_context });
    ok!(rig, MemsetD8 { dst: src, value: 2, count: 1 });
    assert_eq!((rig.read(src, 1), rig.read(dst, 1)), (vec![2], vec![1]));
}

#[test]
fn pool_memory_exists_only_between_its_allocation_and_its_free() {
    let rig = Rig::new("memory=1024");
    let stream = rig.stream(STREAM_NON_BLOCKING);
    let address = get!(rig, MemAllocAsync { bytes: 1024, stream });
    ok!(rig, MemFreeAsync { address, stream });
    let dst = get!(rig, MemAllocAsync { bytes: 1024, stream });
    ok!(rig, MemsetD8 { dst, value: 0, count: 1 });
    assert_eq!(call!(rig, StreamSynchronize { stream: STREAM_NULL }), Status::ILLEGAL_ADDRESS);
}

#[test]
fn a_captured_copy_runs_only_when_launched_and_takes_new_data_each_time() {
    let rig = Rig::new("");
    let (src, dst, stream) = (rig.upload(&[1]), rig.upload(&[0]), rig.stream(0));
    ok!(rig, StreamBeginCapture { stream, mode: CAPTURE_THREAD_LOCAL });
    ok!(rig, MemcpyDtoDAsync { dst, src, bytes: 1, stream });
    ok!(rig, MemsetD8Async { dst: src, value: 0, count: 1, stream });
    let executable = get!(rig, GraphInstantiate { graph: get!(rig, StreamEndCapture { stream }), flags: 0 });
    assert_eq!(rig.read(dst, 1), [0]);
    for value in [5, 6] {
        rig.write(src, &[value]);
        ok!(rig, GraphLaunch { executable, stream });
        assert_eq!((rig.read(src, 1), rig.read(dst, 1)), (vec![0], vec![value]));
    }
}

#[test]
fn an_allocation_spoils_only_its_own_threads_capture() {
    let rig = Rig::new("");
    let (context, stream) = (rig.current(), rig.stream(0));
    ok!(rig, StreamBeginCapture { stream, mode: CAPTURE_THREAD_LOCAL });
    std::thread::scope(|scope| {
        scope.spawn(|| {
            ok!(rig, CtxSetCurrent { context });
            ok!(rig, MemAlloc { out: &mut 0, bytes: 1 });
        });
    });
    assert_eq!(call!(rig, MemAlloc { out: &mut 0, bytes: 1 }), Status::STREAM_CAPTURE_UNSUPPORTED);
    assert_eq!(call!(rig, StreamEndCapture { stream, out: &mut 0 }), Status::STREAM_CAPTURE_INVALIDATED);
}

#[rstest]
#[case::with_an_edge(1, 2)]
#[case::without(0, 1)]
fn graph_nodes_keep_their_order_only_along_edges(#[case] after_count: u64, #[case] last: u8) {
    let rig = Rig::new("");
    let (context, dst, graph) = (rig.current(), rig.upload(&[0]), get!(rig, GraphCreate { flags: 0 }));
    let set = |value| MemsetParams { dst, value, element_size: 1, width: 1, height: 1, pitch: 0 };
    let first = get!(rig, GraphAddMemsetNode { graph, after: &0, after_count: 0, params: &set(1), context });
    ok!(rig, GraphAddMemsetNode { out: &mut 0, graph, after: &first, after_count, params: &set(2), context });
    ok!(rig, GraphLaunch { executable: get!(rig, GraphInstantiate { graph, flags: 0 }), stream: STREAM_NULL });
    assert_eq!(rig.read(dst, 1), [last]);
}
