//! The context stack, primary contexts, and two contexts on one GPU.

use copycheck::driver::abi::{format as f, *};

use super::session::*;

pub fn probe(s: &Session) {
    stack(s);
    primary(s);
    neighbours(s);
}

/// Runs a probe with a new context pushed on the session's, and destroys it afterwards.
fn with_second<A: Answer>(s: &Session, probe: impl FnOnce(Handle) -> Outcome<A>) -> Outcome<A> {
    let context = get!(s, CtxCreate { flags: 0, device: 0 });
    let answer = probe(context);
    ok!(s, CtxDestroy { context });
    answer
}

/// Pops the whole stack, and names what was on it from the top down.
fn unwind(s: &Session) -> String {
    let pop = |_| {
        let mut context = 0;
        s.check(copycheck::driver::Call::CtxPopCurrent { out: &mut context }).ok()?;
        Some(if context == s.context { "first" } else { "second" })
    };
    show((0..8).map_while(pop).collect::<Vec<_>>())
}

fn stack(s: &Session) {
    s.probe("pop twice", || Ok([(); 2].map(|()| call!(s, CtxPopCurrent { out: &mut 0 }))));
    s.probe("push null", || Ok(call!(s, CtxPushCurrent { context: 0 })));
    s.probe("stack after create", || with_second(s, |_| Ok(unwind(s))));
    s.probe("stack after create and destroy", || with_second(s, |_| Ok(String::new())).map(|_| unwind(s)));
    for (name, context) in [("the first", s.context), ("null", 0)] {
        s.probe(&format!("stack after create and setting {name}"), || {
            with_second(s, |_| Ok([call!(s, CtxSetCurrent { context }).text(), unwind(s)]))
        });
    }
    s.probe("stack after pushing the current context", || {
        Ok([call!(s, CtxPushCurrent { context: s.context }).text(), unwind(s)])
    });
    s.probe("with no context get device, allocate, set, copy on a stream, wait for it, free, destroy an array", || {
        let (dst, src, stream, array) = (s.zeros(4)?, s.zeros(4)?, s.stream(0)?, s.array([4, 0, 0], f::U8, 1, 0)?);
        unwind(s);
        Ok([
            call!(s, CtxGetDevice { out: &mut 0 }),
            call!(s, MemAlloc { out: &mut 0, bytes: 4 }),
            call!(s, MemsetD8 { dst, value: 0, count: 4 }),
            call!(s, MemcpyDtoDAsync { dst, src, bytes: 4, stream }),
            call!(s, StreamSynchronize { stream }),
            call!(s, MemFree { address: dst }),
            call!(s, ArrayDestroy { array }),
        ])
    });
}

fn primary(s: &Session) {
    let active = || {
        let mut active = 0;
        ok!(s, PrimaryCtxGetState { device: 0, flags: &mut 0, active: &mut active });
        Ok(show(active))
    };
    s.probe("release a primary context never retained", || Ok(call!(s, PrimaryCtxRelease { device: 0 })));
    s.probe("primary context active before, during and after a retain", || {
        let before = active()?;
        ok!(s, PrimaryCtxRetain { out: &mut 0, device: 0 });
        let during = active()?;
        ok!(s, PrimaryCtxRelease { device: 0 });
        Ok([before, during, active()?])
    });
    s.probe("after a reset active, allocate, same handle, set old memory", || {
        let context = get!(s, PrimaryCtxRetain { device: 0 });
        ok!(s, CtxSetCurrent { context });
        let dst = s.zeros(4)?;
        ok!(s, PrimaryCtxReset { device: 0 });
        let (is_active, allocate) = (active()?, call!(s, MemAlloc { out: &mut 0, bytes: 4 }));
        let again: Handle = get!(s, PrimaryCtxRetain { device: 0 });
        let set = call!(s, MemsetD8 { dst, value: 0, count: 4 });
        for _ in 0..2 {
            call!(s, PrimaryCtxRelease { device: 0 });
        }
        Ok([is_active, allocate.text(), show(again == context), set.text()])
    });
}

fn neighbours(s: &Session) {
    let first = s.context;
    s.probe("a GPU can access itself as a peer", || {
        let answer: i32 = get!(s, DeviceCanAccessPeer { device: 0, peer: 0 });
        Ok(show(answer))
    });
    s.probe("enable peer access to the current context", || {
        Ok(call!(s, CtxEnablePeerAccess { peer: first, flags: 0 }))
    });
    s.probe("on one GPU disable peer access, enable, enable, disable", || {
        let enable = || call!(s, CtxEnablePeerAccess { peer: first, flags: 0 });
        let disable = || call!(s, CtxDisablePeerAccess { peer: first });
        with_second(s, |_| Ok([disable(), enable(), enable(), disable()]))
    });
    s.probe("peer copy between contexts on one GPU", || {
        let src = s.counting(4)?;
        with_second(s, |dst_context| {
            let dst = s.zeros(4)?;
            Ok([call!(s, MemcpyPeer { dst, dst_context, src, src_context: first, bytes: 4 }).text(), s.read(dst, 4)?])
        })
    });
    s.probe("3d peer copy from host memory with no context named", || {
        let (dst, src) = (s.zeros(4)?, in_host(s.pageable(4)));
        let copy = &copy_3d(Side3D { context: first, ..in_device(dst) }, src, [4, 1, 1]);
        Ok([call!(s, Memcpy3DPeer { copy }).text(), s.read(dst, 4)?])
    });
    s.probe("a foreign array written, read, and as a texture", || {
        let array = s.array([4, 0, 0], f::U8, 1, 0)?;
        with_second(s, |_| {
            let dst = s.zeros(4)?;
            ok!(s, MemcpyDtoA { dst: array, dst_offset: 0, src: s.counting(4)?, bytes: 4 });
            ok!(s, MemcpyAtoD { dst, src: array, src_offset: 0, bytes: 4 });
            Ok([s.read(dst, 4)?, s.texture(over_array(array), TEXTURE_READ_AS_INTEGER).text()])
        })
    });
    s.probe("a foreign event recorded and waited for", || {
        let event = get!(s, EventCreate { flags: 0 });
        with_second(s, |_| {
            let stream = s.stream(0)?;
            Ok([call!(s, EventRecord { event, stream }), call!(s, StreamWaitEvent { stream, event, flags: 0 })])
        })
    });
}
