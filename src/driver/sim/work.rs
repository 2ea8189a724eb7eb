//! What a stream can hold, how it is carried out, and how long that is said to take.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::kernels::Launch;
use super::memory::{Kind, Region, User};
use super::state::{Outcome, State};
use super::store::{Block, Span};
use crate::driver::Status;
use crate::driver::abi::{Handle, MemsetParams};

/// Nanoseconds that any copy, memset or kernel takes on top of its bytes.
const LATENCY: u64 = 2000;

/// Bytes a nanosecond, which is GB/s, roughly as on an H100.
mod speed {
    pub const ONE_WAY: u64 = 3000;
    pub const LINEAR: u64 = 1500;
    pub const ARRAY: u64 = 800;
    pub const PINNED: u64 = 45;
    pub const PAGEABLE: u64 = 7;
}

/// Addresses and handles are looked up when the work runs, so whatever was freed by then faults.
#[derive(Clone)]
pub enum Work {
    Nothing,
    Copy(Transfer),
    Batch(Vec<Transfer>),
    Set(MemsetParams),
    Kernel(Box<Launch>),
    /// The delay kernel, and its nanoseconds.
    Delay(u64),
    Record(Handle),
    Allocate(u64),
    Free(u64),
}

#[derive(Clone)]
pub enum Place {
    Device(u64),
    Managed(u64),
    /// Pinned or registered.
    Locked(u64),
    Pageable(u64),
    /// Pageable bytes that the call has set aside.
    Staged(Arc<Block>),
    /// An array, and an offset in its packed rows.
    Array(Handle, u64),
}

/// One end of a copy: the box's first byte, and the steps to its next row and next slice.
#[derive(Clone)]
pub struct End {
    pub place: Place,
    pub pitch: u64,
    pub slice: u64,
}

impl End {
    pub fn is_on_host(&self) -> bool {
        matches!(self.place, Place::Locked(_) | Place::Pageable(_))
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self.place, Place::Pageable(_))
    }

    fn speed(&self) -> u64 {
        match self.place {
            Place::Device(_) | Place::Managed(_) => speed::LINEAR,
            Place::Locked(_) => speed::PINNED,
            Place::Pageable(_) | Place::Staged(_) => speed::PAGEABLE,
            Place::Array(..) => speed::ARRAY,
        }
    }
}

/// A copy whose arguments have been checked. No size is zero.
#[derive(Clone)]
pub struct Transfer {
    pub src: End,
    pub dst: End,
    /// Bytes, rows and slices.
    pub size: [u64; 3],
}

impl Transfer {
    pub fn touches_pageable(&self) -> bool {
        self.src.is_pageable() || self.dst.is_pageable()
    }
}

/// The bytes from the first of a box to the last, or None if that overflows or the box is empty.
pub fn reach([width, height, depth]: [u64; 3], pitch: u64, slice: u64) -> Option<u64> {
    let slices = depth.checked_sub(1)?.checked_mul(slice)?;
    slices.checked_add(height.checked_sub(1)?.checked_mul(pitch)?)?.checked_add(width)
}

impl State {
    /// Carries out one task, which starts at `time`, and returns its nanoseconds.
    pub fn perform(&mut self, context: Handle, work: &Work, task: u64, time: u64) -> Outcome<u64> {
        match work {
            Work::Nothing => {}
            Work::Record(event) => self.stamp_event(*event, task, time),
            Work::Free(address) => self.remove_region(*address),
            Work::Allocate(address) => {
                if let Some(Region { kind: Kind::Pool { ready }, .. }) = self.regions.get_mut(address) {
                    *ready = true;
                }
            }
            // A context that has faulted moves no more data.
            _ if self.usable(context).is_err() => {}
            Work::Delay(nanoseconds) => return Ok(LATENCY + nanoseconds),
            Work::Copy(transfer) => return Ok(LATENCY + self.transfer(transfer)?),
            // A batch promises no order, so it runs backwards.
            Work::Batch(all) => return all.iter().rev().try_fold(LATENCY, |sum, one| Ok(sum + self.transfer(one)?)),
            Work::Set(set) => return Ok(LATENCY + self.set(set)? / speed::ONE_WAY),
            Work::Kernel(launch) => return Ok(LATENCY + launch.run(self)? / speed::ONE_WAY),
        }
        Ok(0)
    }

    /// The memory of one end, and the offset of the box in it.
    fn open_end<'a>(&'a self, end: &'a End, size: [u64; 3]) -> Option<(Span<'a>, u64)> {
        let len = reach(size, end.pitch, end.slice)?;
        Some(match &end.place {
            Place::Device(at) | Place::Managed(at) | Place::Locked(at) => (self.span(*at, len, User::Engine)?, 0),
            // SAFETY: the caller of the driver vouches for its host memory, and work that holds a
            // pageable address is finished before the call that queued it returns.
            Place::Pageable(address) => (unsafe { Span::new(*address, len) }, 0),
            Place::Staged(block) => (block.span(), 0),
            Place::Array(array, offset) => (self.arrays.get(array)?.block.span(), *offset),
        })
    }

    /// Moves the bytes now, and returns the nanoseconds.
    pub fn transfer(&self, Transfer { src, dst, size }: &Transfer) -> Outcome<u64> {
        let (from, from_start) = self.open_end(src, *size).ok_or(Status::ILLEGAL_ADDRESS)?;
        let (to, to_start) = self.open_end(dst, *size).ok_or(Status::ILLEGAL_ADDRESS)?;
        let [width, height, depth] = *size;
        let (run, runs) = if src.pitch == width && dst.pitch == width { (width * height, 1) } else { (width, height) };
        for z in 0..depth {
            let (from_slice, to_slice) = (from_start + z * src.slice, to_start + z * dst.slice);
            for y in 0..runs {
                to.copy_from(to_slice + y * dst.pitch, &from, from_slice + y * src.pitch, run);
            }
        }
        Ok(width * height * depth / src.speed().min(dst.speed()))
    }

    /// Returns the bytes set.
    fn set(&self, set: &MemsetParams) -> Outcome<u64> {
        const PIECE: u64 = 16 << 10;
        let width = set.width * u64::from(set.element_size);
        let len = reach([width, set.height, 1], set.pitch, 0);
        let span = len.and_then(|len| self.span(set.dst, len, User::Engine)).ok_or(Status::ILLEGAL_ADDRESS)?;
        let element = &set.value.to_le_bytes()[..set.element_size as usize];
        let piece = element.repeat(width.min(PIECE) as usize / element.len());
        for y in 0..set.height {
            let mut x = 0;
            while x < width {
                span.write(y * set.pitch + x, &piece[..(width - x).min(PIECE) as usize]);
                x += PIECE;
            }
        }
        Ok(width * set.height)
    }
}
