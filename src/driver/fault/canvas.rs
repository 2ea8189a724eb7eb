//! Reads and alters the destination of a copy that has been made, as one run of bytes without padding.
#![allow(unsafe_code)]

use super::decode::host;
use super::transfer::{Transfer, address, advance};
use super::trigger::{Memory, Shot};
use crate::driver::abi::{Handle, MEMORY_ARRAY, Memcpy3D, STREAM_NON_BLOCKING, Side3D};
use crate::driver::{Call, Driver};

/// The most bytes that an effect handles at once. Every element size divides it.
pub(super) const STRIP: u64 = if cfg!(test) { 1 << 10 } else { 4 << 20 };

/// A stream that nothing else waits for, and that waits for nothing else. Unlike the default stream,
/// using it cannot disturb another thread's capture.
pub(super) struct PrivateStream<'a> {
    driver: &'a dyn Driver,
    pub handle: Handle,
    is_pushed: bool,
}

impl<'a> PrivateStream<'a> {
    /// Makes one in `context`, which stays current until the drop, or else in the current context.
    pub fn new(driver: &'a dyn Driver, context: Option<Handle>) -> Option<Self> {
        if let Some(context) = context {
            // SAFETY: the context is alive, as a copy in progress uses its memory.
            unsafe { driver.check(Call::CtxPushCurrent { context }) }.ok()?;
        }
        let mut stream = Self { driver, handle: 0, is_pushed: context.is_some() };
        // SAFETY: the call only writes a handle.
        stream.handle = unsafe { driver.get(|out| Call::StreamCreate { out, flags: STREAM_NON_BLOCKING }) }.ok()?;
        Some(stream)
    }
}

impl Drop for PrivateStream<'_> {
    fn drop(&mut self) {
        // SAFETY: the stream and the pushed context are our own.
        unsafe {
            if self.handle != 0 {
                self.driver.call(Call::StreamDestroy { stream: self.handle });
            }
            if self.is_pushed {
                self.driver.call(Call::CtxPopCurrent { out: &mut 0 });
            }
        }
    }
}

/// The destination of a copy. Its methods return `None` when the effect must give up: a driver call
/// failed, a box is out of bounds, or another thread took the last strike.
pub(super) struct Canvas<'a> {
    driver: &'a dyn Driver,
    pub transfer: &'a Transfer,
    shot: Option<&'a Shot<'a>>,
    /// The stream of the copy.
    stream: Handle,
    /// Made on first use, so that an effect that does not apply waits for nothing.
    private: Option<PrivateStream<'a>>,
    /// The box being worked on.
    side: Side3D,
    pub size: [u64; 3],
}

impl<'a> Canvas<'a> {
    /// Without a shot it can only be read.
    ///
    /// # Safety
    ///
    /// The driver must just have accepted `transfer` on `stream`, outside any capture, from a caller who
    /// is still waiting for that call to return.
    pub unsafe fn new(driver: &'a dyn Driver, transfer: &'a Transfer, stream: Handle, shot: Option<&'a Shot>) -> Self {
        Self { driver, transfer, shot, stream, private: None, side: transfer.dst.side, size: transfer.size }
    }

    pub fn len(&self) -> u64 {
        self.size.iter().product()
    }

    /// A number that differs from strike to strike, and not from run to run.
    pub fn seed(&self) -> u64 {
        self.shot.map_or(0, |shot| shot.ticket)
    }

    /// Moves to the one element at `side`, if the destination's array or allocation holds it.
    pub fn move_to(&mut self, side: Side3D) -> Option<()> {
        let size = [self.transfer.dst.element(), 1, 1];
        self.transfer.dst.holds(&side, size).then(|| (self.side, self.size) = (side, size))
    }

    pub fn read(&mut self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len as usize];
        self.exchange(offset, &mut bytes, false)?;
        Some(bytes)
    }

    /// Lets `change` alter a run of whole elements, and strikes if it did.
    pub fn alter(&mut self, offset: u64, len: u64, change: impl FnOnce(&mut [u8])) -> Option<()> {
        let before = self.read(offset, len)?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            self.shot?.fire().then_some(())?;
            self.exchange(offset, &mut after, true)?;
        }
        Some(())
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Option<()> {
        self.alter(offset, bytes.len() as u64, |found| found.copy_from_slice(bytes))
    }

    fn exchange(&mut self, offset: u64, mut bytes: &mut [u8], is_write: bool) -> Option<()> {
        if offset + bytes.len() as u64 > self.len() {
            return None;
        }
        let stream = self.settle()?;
        for (at, size) in boxes(self.size, offset, bytes.len() as u64) {
            let packed = bytes.split_off_mut(..size.iter().product::<u64>() as usize)?;
            let side = Side3D { context: 0, ..advance(&self.side, at)? };
            self.transfer.dst.holds(&side, size).then_some(())?;
            if self.transfer.dst.memory().is_some_and(Memory::is_host) {
                // SAFETY: the box is in bounds, and the copy that wrote it is done.
                unsafe { exchange_on_host(&side, size, packed, is_write) }?;
                continue;
            }
            let [width_bytes, height, depth] = size;
            // A row of a 1D copy can be longer than the largest legal pitch.
            let is_line = side.memory_type != MEMORY_ARRAY && [height, depth] == [1, 1];
            let side = if is_line { Side3D { pitch: width_bytes, ..side } } else { side };
            let scratch = Side3D { pitch: width_bytes, height, ..host(packed.as_mut_ptr() as Handle) };
            let (src, dst) = if is_write { (scratch, side) } else { (side, scratch) };
            // SAFETY: both boxes are in bounds, and the wait ends the driver's use of `packed`.
            unsafe {
                let copy = &Memcpy3D { src, dst, width_bytes, height, depth };
                self.driver.check(Call::Memcpy3DAsync { copy, stream }).ok()?;
                self.driver.check(Call::StreamSynchronize { stream }).ok()?;
            }
        }
        Some(())
    }

    /// Waits for the copy, and returns a stream in the context that owns its destination.
    fn settle(&mut self) -> Option<Handle> {
        if self.private.is_none() {
            // SAFETY: the driver has just accepted this stream.
            unsafe { self.driver.check(Call::StreamSynchronize { stream: self.stream }) }.ok()?;
            self.private = PrivateStream::new(self.driver, self.transfer.dst.owner.map(|owner| owner.handle));
        }
        self.private.as_ref().map(|stream| stream.handle)
    }
}

/// # Safety
///
/// The box must be host memory that nothing else is using.
unsafe fn exchange_on_host(side: &Side3D, size: [u64; 3], packed: &mut [u8], is_write: bool) -> Option<()> {
    for (index, ours) in (0..).zip(packed.chunks_exact_mut(size[0] as usize)) {
        let theirs = address(side, [0, index % size[1], index / size[1]])? as *mut u8;
        let (src, dst) = if is_write { (ours.as_mut_ptr(), theirs) } else { (theirs, ours.as_mut_ptr()) };
        // SAFETY: this is one row of the box, and `packed` is our own.
        unsafe { dst.copy_from_nonoverlapping(src, ours.len()) };
    }
    Some(())
}

/// The origins and sizes of the boxes, five at most, that make up a run of the bytes of a box.
fn boxes([width, height, _]: [u64; 3], mut offset: u64, len: u64) -> impl Iterator<Item = ([u64; 3], [u64; 3])> {
    let (end, slice) = (offset + len, width * height);
    std::iter::from_fn(move || {
        let left = end - offset;
        let at = [offset % width, offset / width % height, offset / slice];
        let size = if at[0] > 0 || left < width {
            [left.min(width - at[0]), 1, 1]
        } else if at[1] > 0 || left < slice {
            [width, (left / width).min(height - at[1]), 1]
        } else {
            [width, height, left / slice]
        };
        offset += size.iter().product::<u64>();
        (left > 0).then_some((at, size))
    })
}

/// The offsets and lengths of the strips that cover `len` bytes.
pub(super) fn strips(len: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..len).step_by(STRIP as usize).map(move |offset| (offset, STRIP.min(len - offset)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_cover_every_run_exactly_and_in_order() {
        for (start, end) in (0..=48).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let mut covered = Vec::new();
            for ([x, y, z], [width, height, depth]) in boxes([4, 3, 4], start, end - start) {
                assert!(x + width <= 4 && y + height <= 3 && z + depth <= 4);
                let rows = (z..z + depth).flat_map(|z| (y..y + height).map(move |y| z * 12 + y * 4 + x));
                covered.extend(rows.flat_map(|row| row..row + width));
            }
            assert_eq!(covered, (start..end).collect::<Vec<_>>());
        }
    }
}
