//! A faulty driver, with shorthand for the calls that the tests make on it.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::driver::abi::*;
use crate::driver::fault::Injector;
use crate::driver::fault::decode::{array, device, host};
use crate::driver::sim::{Machine, Simulator};
use crate::driver::{Call, Driver, Status};

/// The value of every byte that no copy has written.
pub const BLANK: u8 = 0xee;

pub struct Rig {
    /// The simulator itself, for preparing and inspecting memory out of the fault's reach.
    pub sound: Arc<dyn Driver>,
    pub faulty: Arc<dyn Driver>,
    strikes: Arc<AtomicU64>,
}

/// Makes a call whose host memory outlives its work, as every test waits before it lets go of any.
pub fn call(driver: &Arc<dyn Driver>, call: Call) -> Status {
    // SAFETY: see above.
    unsafe { driver.call(call) }
}

/// Bytes that differ from their neighbours, from zero, from [`BLANK`] and from those of a nearby `key`.
pub fn pattern(len: u64, key: u64) -> Vec<u8> {
    (0..len).map(|index| ((index + key * 37) % 199 + 1) as u8).collect()
}

pub fn copy(dst: Side3D, src: Side3D, [width_bytes, height, depth]: [u64; 3]) -> Memcpy3D {
    Memcpy3D { src, dst, width_bytes, height, depth }
}

pub fn packed(side: Side3D, [pitch, height, _]: [u64; 3]) -> Side3D {
    Side3D { pitch, height, ..side }
}

impl Rig {
    /// Two GPUs, with the driver not yet started.
    pub fn cold(spec: &str) -> Self {
        let sound: Arc<dyn Driver> = Arc::new(Simulator::new(Machine::new(2)));
        let strikes = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&strikes);
        let on_strike = Box::new(move || _ = counter.fetch_add(1, SeqCst));
        Self { faulty: Arc::new(Injector::new(Arc::clone(&sound), spec.parse().unwrap(), on_strike)), sound, strikes }
    }

    /// The same, with GPU 0's primary context current.
    pub fn new(spec: &str) -> Self {
        let rig = Self::cold(spec);
        rig.run(Call::Init { flags: 0 });
        rig.bind(rig.make(|out| Call::PrimaryCtxRetain { out, device: 0 }));
        rig
    }

    pub fn strikes(&self) -> u64 {
        self.strikes.load(SeqCst)
    }

    #[track_caller]
    pub fn run(&self, made: Call) {
        assert_eq!(call(&self.faulty, made), Status::SUCCESS, "{made:?}");
    }

    #[track_caller]
    pub fn make(&self, made: impl FnOnce(*mut Handle) -> Call) -> Handle {
        let mut out = 0;
        self.run(made(&raw mut out));
        out
    }

    pub fn bind(&self, context: Handle) {
        self.run(Call::CtxSetCurrent { context });
    }

    /// A new context, made current.
    pub fn context(&self, device: i32) -> Handle {
        self.make(|out| Call::CtxCreate { out, flags: 0, device })
    }

    pub fn stream(&self) -> Handle {
        self.make(|out| Call::StreamCreate { out, flags: STREAM_NON_BLOCKING })
    }

    /// Device memory that holds `bytes`.
    pub fn buffer(&self, bytes: &[u8]) -> Handle {
        let address = self.make(|out| Call::MemAlloc { out, bytes: bytes.len() as u64 });
        self.write(device(address), [bytes.len() as u64, 1, 1], bytes);
        address
    }

    /// An array of 4-byte elements, of `size` in bytes, rows and slices, that holds `bytes`.
    pub fn array(&self, size: [u64; 3], bytes: &[u8]) -> Side3D {
        let [height, depth] = match size {
            [_, 1, 1] => [0, 0],
            [_, height, 1] => [height, 0],
            [_, height, depth] => [height, depth],
        };
        let descriptor =
            &ArrayDescriptor { width: size[0] / 4, height, depth, format: format::U32, channels: 1, flags: 0 };
        let side = array(self.make(|out| Call::ArrayCreate { out, descriptor }), 0);
        self.write(side, size, bytes);
        side
    }

    pub fn write(&self, side: Side3D, size: [u64; 3], bytes: &[u8]) {
        assert_eq!(bytes.len() as u64, size.iter().product::<u64>());
        self.copy_soundly(&copy(side, host(bytes.as_ptr() as Handle), size));
    }

    pub fn read(&self, side: Side3D, size: [u64; 3]) -> Vec<u8> {
        let mut bytes = vec![0; size.iter().product::<u64>() as usize];
        self.copy_soundly(&copy(host(bytes.as_mut_ptr() as Handle), side, size));
        bytes
    }

    fn copy_soundly(&self, copy: &Memcpy3D) {
        for made in [Call::CtxSynchronize {}, Call::Memcpy3D { copy }, Call::CtxSynchronize {}] {
            assert_eq!(call(&self.sound, made), Status::SUCCESS, "{made:?}");
        }
    }

    /// Copies a new array of `bytes` to blank device memory, and returns what arrived.
    pub fn download(&self, size: [u64; 3], bytes: &[u8]) -> Vec<u8> {
        let dst = packed(device(self.buffer(&vec![BLANK; bytes.len()])), size);
        self.run(Call::Memcpy3D { copy: &copy(dst, self.array(size, bytes), size) });
        self.read(dst, size)
    }

    /// Whether a download came out wrong.
    pub fn is_struck(&self) -> bool {
        self.download([16, 2, 1], &pattern(32, 0)) != pattern(32, 0)
    }

    /// Makes a 3D copy in one of five ways, and waits for it.
    pub fn submit(&self, way: &str, copy: &Memcpy3D) {
        let stream = self.stream();
        let graph = match way {
            "sync" | "stream" | "per-thread" => {
                let stream = if way == "stream" { stream } else { STREAM_PER_THREAD };
                self.run(if way == "sync" { Call::Memcpy3D { copy } } else { Call::Memcpy3DAsync { copy, stream } });
                return self.run(Call::CtxSynchronize {});
            }
            "capture" => {
                self.run(Call::StreamBeginCapture { stream, mode: CAPTURE_THREAD_LOCAL });
                self.run(Call::Memcpy3DAsync { copy, stream });
                self.make(|out| Call::StreamEndCapture { stream, out })
            }
            _ => {
                let graph = self.make(|out| Call::GraphCreate { out, flags: 0 });
                let (context, after) = (self.make(|out| Call::CtxGetCurrent { out }), std::ptr::null());
                self.make(|out| Call::GraphAddMemcpyNode { out, graph, after, after_count: 0, copy, context });
                graph
            }
        };
        let executable = self.make(|out| Call::GraphInstantiate { out, graph, flags: 0 });
        self.run(Call::GraphLaunch { executable, stream });
        self.run(Call::StreamSynchronize { stream });
    }
}
