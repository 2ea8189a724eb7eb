//! Running the probes, and the calls that many of them need.

use std::cell::RefCell;
use std::ffi::CStr;
use std::fmt::Debug;

use copycheck::driver::abi::*;
use copycheck::driver::{Call, CallError, Driver, Status};

/// Makes a call and gives its status.
macro_rules! call {
    ($session:expr, $($call:tt)*) => { $session.call(copycheck::driver::Call::$($call)*) };
}

/// Makes a call that prepares a probe, and ends the probe if it fails.
macro_rules! ok {
    ($session:expr, $($call:tt)*) => { $session.check(copycheck::driver::Call::$($call)*)? };
}

/// As `ok!`, and gives what the call wrote to its `out`.
macro_rules! get {
    ($session:expr, $name:ident { $($fields:tt)* }) => {{
        let mut out = Default::default();
        ok!($session, $name { out: &raw mut out, $($fields)* });
        out
    }};
}

pub type Outcome<T> = Result<T, CallError>;

/// What a probe found, as it is recorded.
pub trait Answer {
    fn text(&self) -> String;
}

impl Answer for Status {
    fn text(&self) -> String {
        match self.name() {
            Some("SUCCESS") => "ok".into(),
            name => name.map_or_else(|| self.0.to_string(), Into::into),
        }
    }
}

impl Answer for String {
    fn text(&self) -> String {
        self.clone()
    }
}

impl<T: Answer, const N: usize> Answer for [T; N] {
    fn text(&self) -> String {
        self.each_ref().map(T::text).join(", ")
    }
}

pub fn show(value: impl Debug) -> String {
    format!("{value:?}")
}

/// Small allocations are left to go with the context, at the end.
pub struct Session<'a> {
    pub driver: &'a dyn Driver,
    pub context: Handle,
    emit: RefCell<&'a mut dyn FnMut(String)>,
    /// Pageable memory, kept until no queued work can use it.
    buffers: RefCell<Vec<Vec<u8>>>,
}

/// Gives `emit` a header, and then a `name: answer` line for each probe as soon as it has run.
pub fn run(driver: &dyn Driver, emit: &mut dyn FnMut(String)) -> Outcome<()> {
    let mut s = Session { driver, context: 0, emit: RefCell::new(emit), buffers: RefCell::default() };
    ok!(s, Init { flags: 0 });
    let (api, mut name): (i32, _) = (get!(s, DriverGetVersion {}), [0u8; 256]);
    ok!(s, DeviceGetName { out: name.as_mut_ptr().cast(), len: 255, device: 0 });
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
    s.emit.borrow_mut()(format!("# {name}, API {api}"));

    s.context = get!(s, CtxCreate { flags: 0, device: 0 });
    super::arrays::probe(&s);
    super::memory::probe(&s);
    super::copies::probe(&s);
    super::streams::probe(&s);
    super::contexts::probe(&s);
    ok!(s, CtxDestroy { context: s.context });
    Ok(())
}

impl Session<'_> {
    /// Runs a probe, and then leaves the session's context idle and alone on the stack.
    pub fn probe<A: Answer>(&self, name: &str, probe: impl FnOnce() -> Outcome<A>) {
        let mut answer = match probe() {
            Ok(answer) => answer.text(),
            Err(error) => format!("{} from {}", error.status.text(), error.call.name()),
        };
        (0..8).find(|_| call!(self, CtxPopCurrent { out: &mut 0 }) != Status::SUCCESS);
        call!(self, CtxSetCurrent { context: self.context });
        match call!(self, CtxSynchronize {}) {
            Status::SUCCESS => {}
            status => answer += &format!(", and afterwards {}", status.text()),
        }
        self.emit.borrow_mut()(format!("{name}: {answer}"));
    }

    pub fn call(&self, call: Call) -> Status {
        // SAFETY: the probes' pointers outlive the call, and their host memory the whole session.
        unsafe { self.driver.call(call) }
    }

    pub fn check(&self, call: Call) -> Outcome<()> {
        // SAFETY: as in `call`.
        unsafe { self.driver.check(call) }
    }

    /// Pageable memory that holds 1, 2, 3 and so on.
    pub fn pageable(&self, len: u64) -> Handle {
        let mut bytes: Vec<u8> = (0..len).map(|index| (index % 251 + 1) as u8).collect();
        let address = bytes.as_mut_ptr() as Handle;
        self.buffers.borrow_mut().push(bytes);
        address
    }

    /// Device memory that holds 1, 2, 3 and so on.
    pub fn counting(&self, bytes: u64) -> Outcome<Handle> {
        let dst = get!(self, MemAlloc { bytes });
        ok!(self, MemcpyHtoD { dst, src: self.pageable(bytes), bytes });
        ok!(self, CtxSynchronize {});
        Ok(dst)
    }

    pub fn zeros(&self, count: u64) -> Outcome<Handle> {
        let dst = get!(self, MemAlloc { bytes: count });
        ok!(self, MemsetD8 { dst, value: 0, count });
        ok!(self, CtxSynchronize {});
        Ok(dst)
    }

    /// Device memory in hexadecimal, once all work is done.
    pub fn read(&self, src: Handle, len: usize) -> Outcome<String> {
        let mut bytes = vec![0u8; len];
        ok!(self, CtxSynchronize {});
        ok!(self, MemcpyDtoH { dst: bytes.as_mut_ptr() as Handle, src, bytes: len as u64 });
        Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn stream(&self, flags: u32) -> Outcome<Handle> {
        Ok(get!(self, StreamCreate { flags }))
    }

    pub fn array(&self, size: [u64; 3], format: u32, channels: u32, flags: u32) -> Outcome<Handle> {
        Ok(get!(self, ArrayCreate { descriptor: &descriptor(size, format, channels, flags) }))
    }

    pub fn texture(&self, resource: ResourceDescriptor, flags: u32) -> Status {
        let (described, mut texture) = (TextureDescriptor { flags, address_mode: [1; 3], ..Default::default() }, 0);
        let view = std::ptr::null();
        let status = call!(self, TexObjectCreate { out: &mut texture, resource: &resource, texture: &described, view });
        if status == Status::SUCCESS { call!(self, TexObjectDestroy { texture }) } else { status }
    }

    pub fn copy(&self, dst: Side3D, src: Side3D, size: [u64; 3]) -> Status {
        call!(self, Memcpy3D { copy: &copy_3d(dst, src, size) })
    }
}

pub fn descriptor([width, height, depth]: [u64; 3], format: u32, channels: u32, flags: u32) -> ArrayDescriptor {
    ArrayDescriptor { width, height, depth, format, channels, flags }
}

pub fn copy_3d(dst: Side3D, src: Side3D, [width_bytes, height, depth]: [u64; 3]) -> Memcpy3D {
    Memcpy3D { src, dst, width_bytes, height, depth }
}

pub fn in_array(array: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_ARRAY, array, ..Default::default() }
}

pub fn in_device(device: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_DEVICE, device, ..Default::default() }
}

pub fn in_host(host: Handle) -> Side3D {
    Side3D { memory_type: MEMORY_HOST, host, ..Default::default() }
}

pub fn over_array(handle: Handle) -> ResourceDescriptor {
    ResourceDescriptor { kind: RESOURCE_ARRAY, handle, ..Default::default() }
}
