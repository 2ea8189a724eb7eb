//! The host memory that stands in for device memory, and the only code that touches it.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::state::Outcome;
use crate::driver::Status;

/// The most that one set of spares holds on to.
const SPARE_BYTES: usize = 64 << 20;

/// Owned bytes. Large ones come as untouched pages, which cost nothing until they are used.
pub struct Block {
    address: u64,
    size: u64,
    layout: Layout,
}

impl Block {
    pub fn new(size: u64) -> Outcome<Self> {
        let layout = Layout::from_size_align(capacity_for(size), 8).map_err(|_| Status::OUT_OF_MEMORY)?;
        // SAFETY: a capacity is never zero.
        match unsafe { alloc::alloc_zeroed(layout) } as u64 {
            0 => Err(Status::OUT_OF_MEMORY),
            address => Ok(Self { address, size, layout }),
        }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn span(&self) -> Span<'_> {
        // SAFETY: the block owns these bytes, and the span borrows it.
        unsafe { Span::new(self.address, self.size) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this address with this layout.
        unsafe { alloc::dealloc(self.address as *mut u8, self.layout) }
    }
}

/// Small sizes are rounded up, so that a freed block suits many later requests.
fn capacity_for(size: u64) -> usize {
    let size = size as usize;
    if size <= SPARE_BYTES { size.max(512).next_power_of_two() } else { size }
}

/// Freed blocks, handed out again newest first and with their old contents, as a real driver does.
#[derive(Default)]
pub struct Spares {
    by_capacity: BTreeMap<usize, Vec<Block>>,
    bytes: usize,
}

impl Spares {
    pub fn take(&mut self, size: u64) -> Outcome<Block> {
        let Some(mut block) = self.by_capacity.get_mut(&capacity_for(size)).and_then(Vec::pop) else {
            return Block::new(size);
        };
        self.bytes -= block.layout.size();
        block.size = size;
        Ok(block)
    }

    pub fn keep(&mut self, block: Block) {
        let capacity = block.layout.size();
        if capacity > SPARE_BYTES {
            return;
        }
        if self.bytes + capacity > SPARE_BYTES {
            *self = Self::default();
        }
        self.bytes += capacity;
        self.by_capacity.entry(capacity).or_default().push(block);
    }
}

/// A run of simulated bytes. It has several pieces when it crosses from one mapping into the next.
///
/// Spans may overlap, so they never lend out references. Going past the end is a bug in the
/// simulator, which checks every size first, and panics.
pub struct Span<'a> {
    /// A host address and a length.
    first: (u64, u64),
    rest: Vec<(u64, u64)>,
    memory: PhantomData<&'a ()>,
}

impl<'a> Span<'a> {
    /// # Safety
    ///
    /// The bytes must stay valid for `'a`, for whichever of reading and writing the span is used for.
    pub unsafe fn new(address: u64, len: u64) -> Self {
        Self { first: (address, len), rest: Vec::new(), memory: PhantomData }
    }

    pub fn append(&mut self, next: Span<'a>) {
        self.rest.push(next.first);
        self.rest.extend(next.rest);
    }

    /// The byte at `offset`, and how many of the `len` bytes from there are contiguous.
    #[inline(always)]
    fn piece(&self, mut offset: u64, len: usize) -> (*mut u8, usize) {
        let (mut piece, mut next) = (self.first, 0);
        while offset >= piece.1 {
            offset -= piece.1;
            piece = self.rest[next];
            next += 1;
        }
        let left = (piece.1 - offset) as usize;
        ((piece.0 + offset) as *mut u8, if left < len { left } else { len })
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: the slice is borrowed for as long as the span lives.
        unsafe { Span::new(into.as_mut_ptr() as u64, into.len() as u64) }.copy_from(0, self, offset, into.len() as u64);
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        // SAFETY: the slice is borrowed for as long as the span lives, and is only read.
        self.copy_from(offset, &unsafe { Span::new(bytes.as_ptr() as u64, bytes.len() as u64) }, 0, bytes.len() as u64);
    }

    #[inline(always)]
    pub fn copy_from(&self, offset: u64, source: &Span, source_offset: u64, len: u64) {
        let mut done = 0;
        while done < len {
            let (to, most) = self.piece(offset + done, (len - done) as usize);
            let (from, count) = source.piece(source_offset + done, most);
            // SAFETY: `piece` keeps both runs inside their spans, and `copy` allows them to overlap.
            unsafe { std::ptr::copy(from, to, count) };
            done += count as u64;
        }
    }
}
