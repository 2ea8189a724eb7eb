//! Copies and memsets: which arguments are legal, and when the call waits. Every copy is taken as a 3D one.

use std::sync::Arc;

use super::memory::{Kind, User};
use super::state::{FIRST_ADDRESS, INVALID, Outcome, State, require, require_or};
use super::store::Block;
use super::work::{End, Place, Transfer, Work, reach};
use crate::driver::Status;
use crate::driver::abi::*;

/// The `stream` of a synchronous call, which uses the legacy stream.
pub const SYNC: Option<Handle> = None;

/// A side of a 1D copy, `x_bytes` into a memory of the given type.
pub fn side(memory_type: u32, handle: Handle, x_bytes: u64) -> Side3D {
    Side3D { memory_type, host: handle, device: handle, array: handle, x_bytes, ..Side3D::default() }
}

pub fn from_1d(dst: Side3D, src: Side3D, width_bytes: u64) -> Memcpy3D {
    Memcpy3D { src, dst, width_bytes, height: 1, depth: 1 }
}

pub fn from_2d(copy: Memcpy2D) -> Memcpy3D {
    let side = |Side2D { x_bytes, y, memory_type, host, device, array, pitch }| Side3D {
        x_bytes,
        y,
        memory_type,
        host,
        device,
        array,
        pitch,
        ..Side3D::default()
    };
    Memcpy3D { src: side(copy.src), dst: side(copy.dst), width_bytes: copy.width_bytes, height: copy.height, depth: 1 }
}

fn ends_within(start: u64, len: u64, limit: u64) -> bool {
    start.checked_add(len).is_some_and(|end| end <= limit)
}

fn check_batch_hints(access_order: u32, flags: u32) -> Outcome {
    require((1..=3).contains(&access_order) && flags <= 1)
}

impl State {
    fn array_end(&self, side: &Side3D, [width, height, depth]: [u64; 3]) -> Outcome<End> {
        let array = self.arrays.get(&side.array).ok_or(INVALID)?;
        let (pitch, [_, rows, slices]) = (array.pitch(), array.size);
        require(ends_within(side.x_bytes, width, pitch))?;
        require(ends_within(side.y, height, rows) && ends_within(side.z, depth, slices))?;
        let offset = (side.z * rows + side.y) * pitch + side.x_bytes;
        Ok(End { place: Place::Array(side.array, offset), pitch, slice: pitch * rows })
    }

    fn linear_end(&self, side: &Side3D, size: [u64; 3]) -> Option<End> {
        // Zero stands for a row or slice that ends where the box does.
        let stride = |given, start: u64, len| match given {
            0 => start.checked_add(len),
            _ => ends_within(start, len, given).then_some(given),
        };
        let pitch = stride(side.pitch, side.x_bytes, size[0])?;
        let slice = pitch.checked_mul(stride(side.height, side.y, size[1])?)?;
        let base = if side.memory_type == MEMORY_HOST { side.host } else { side.device };
        let offset = reach([side.x_bytes, side.y.checked_add(1)?, side.z.checked_add(1)?], pitch, slice)?;
        let (first, len) = (base.checked_add(offset)?, reach(size, pitch, slice)?);
        let place = match self.region_at(first) {
            None if side.memory_type == MEMORY_DEVICE || base == 0 => return None,
            None => ends_within(first, len, FIRST_ADDRESS).then_some(Place::Pageable(first))?,
            Some((region, _)) => {
                self.span(first, len, User::Call)?;
                match region.kind {
                    Kind::Pinned | Kind::Registered => Place::Locked(first),
                    Kind::Managed => Place::Managed(first),
                    _ if side.memory_type == MEMORY_HOST => return None,
                    _ => Place::Device(first),
                }
            }
        };
        // An offset that leaves the allocation does not make the rest of the box pageable memory.
        let strays = matches!(place, Place::Pageable(_)) && offset != 0 && self.region_at(base).is_some();
        (!strays).then_some(End { place, pitch, slice })
    }

    /// Checks a copy. An empty one gives None.
    pub fn plan_copy(&self, copy: &Memcpy3D) -> Outcome<Option<Transfer>> {
        let size = [copy.width_bytes, copy.height, copy.depth];
        if size.contains(&0) {
            return Ok(None);
        }
        let end = |side: &Side3D| match side.memory_type {
            _ if side.lod != 0 => Err(INVALID),
            MEMORY_ARRAY => self.array_end(side, size),
            MEMORY_HOST | MEMORY_DEVICE | MEMORY_UNIFIED => self.linear_end(side, size).ok_or(INVALID),
            _ => Err(INVALID),
        };
        Ok(Some(Transfer { src: end(&copy.src)?, dst: end(&copy.dst)?, size }))
    }

    pub fn copy(&mut self, copy: Memcpy3D, stream: Option<Handle>) -> Outcome {
        let queue = self.stream(stream.unwrap_or(STREAM_LEGACY))?;
        require(copy.src.context == 0 && copy.dst.context == 0)?;
        match self.plan_copy(&copy)? {
            Some(transfer) if self.captures.contains_key(&queue) => self.submit(queue, Work::Copy(transfer)),
            Some(transfer) => self.issue(transfer, queue, stream == SYNC, &[]),
            None => Ok(()),
        }
    }

    pub fn copy_between_contexts(&mut self, copy: Memcpy3D, stream: Option<Handle>) -> Outcome {
        let queue = self.stream(stream.unwrap_or(STREAM_LEGACY))?;
        self.forbid_capture_of(queue)?;
        let Some(transfer) = self.plan_copy(&copy)? else { return Ok(()) };
        let mut joined = Vec::new();
        for (side, end) in [(copy.src, &transfer.src), (copy.dst, &transfer.dst)] {
            if !end.is_on_host() {
                let legacy = self.named(side.context)?.legacy;
                // The synchronous call takes its turn in the legacy streams of both contexts.
                joined.extend((stream == SYNC && legacy != queue).then_some(legacy));
            }
        }
        self.issue(transfer, queue, stream == SYNC, &joined)
    }

    /// Queues a copy, and waits just where NVIDIA's "API synchronization behavior" says that the call does.
    fn issue(&mut self, mut transfer: Transfer, queue: Handle, is_sync: bool, joined: &[Handle]) -> Outcome {
        let Transfer { src, dst, .. } = &transfer;
        let is_managed = |end: &End| matches!(end.place, Place::Managed(_));
        let must_wait = dst.is_pageable()
            || (src.is_on_host() && dst.is_on_host())
            || (is_sync && (dst.is_on_host() || matches!(src.place, Place::Locked(_))))
            || (is_sync && (is_managed(src) || is_managed(dst)));
        if src.is_pageable() && !must_wait {
            // The call returns once the bytes are staged, which is before they arrive.
            if is_sync {
                self.wait_for_stream(queue)?;
            }
            let [width, height, depth] = transfer.size;
            let block = Block::new(width.saturating_mul(height).saturating_mul(depth))?;
            let staged = End { place: Place::Staged(Arc::new(block)), pitch: width, slice: width * height };
            let src = std::mem::replace(&mut transfer.src, staged.clone());
            self.transfer(&Transfer { src, dst: staged, size: transfer.size })?;
        }
        let before =
            joined.iter().map(|other| self.enqueue(*other, Work::Nothing, &[])).collect::<Outcome<Vec<_>>>()?;
        let done = self.enqueue(queue, Work::Copy(transfer), &before)?;
        for other in joined {
            self.enqueue(*other, Work::Nothing, &[done])?;
        }
        if must_wait { self.wait_for_stream(queue) } else { Ok(()) }
    }

    /// Queues all of a batch or none of it. `failed` gets the index of the copy at fault, if one is.
    fn batch(
        &mut self,
        count: usize,
        stream: Handle,
        failed: &mut u64,
        describe: impl Fn(&Self, usize) -> Outcome<Memcpy3D>,
    ) -> Outcome {
        let queue = self.stream(stream)?;
        require(count > 0 && stream > STREAM_LEGACY)?;
        // Unlike other refusals, this one leaves the capture valid.
        require_or(!self.captures.contains_key(&queue), Status::STREAM_CAPTURE_UNSUPPORTED)?;
        let mut all = Vec::with_capacity(count);
        for index in 0..count {
            let transfer = describe(self, index).and_then(|copy| self.plan_copy(&copy)?.ok_or(INVALID));
            all.push(transfer.inspect_err(|_| *failed = index as u64)?);
        }
        let must_wait = all.iter().any(Transfer::touches_pageable);
        self.submit(queue, Work::Batch(all))?;
        if must_wait { self.wait_for_stream(queue) } else { Ok(()) }
    }

    /// The three lists have one length, and so have `attributes` and `starts`.
    pub fn copy_batch(
        &mut self,
        [dsts, srcs, sizes]: [&[u64]; 3],
        attributes: &[BatchAttributes],
        starts: &[u64],
        failed: &mut u64,
        stream: Handle,
    ) -> Outcome {
        require(starts.first() == Some(&0) && starts.is_sorted_by(|a, b| a < b))?;
        require(starts.last().is_some_and(|last| *last < sizes.len() as u64))?;
        attributes.iter().try_for_each(|hints| check_batch_hints(hints.access_order, hints.flags))?;
        self.batch(sizes.len(), stream, failed, |_, index| {
            Ok(from_1d(side(MEMORY_UNIFIED, dsts[index], 0), side(MEMORY_UNIFIED, srcs[index], 0), sizes[index]))
        })
    }

    pub fn copy_3d_batch(&mut self, ops: &[BatchOp], flags: u64, failed: &mut u64, stream: Handle) -> Outcome {
        require(flags == 0)?;
        self.batch(ops.len(), stream, failed, |state, index| state.describe_op(&ops[index]))
    }

    /// Turns elements into bytes. The element is that of the arrays, or one byte if there are none.
    fn describe_op(&self, op: &BatchOp) -> Outcome<Memcpy3D> {
        check_batch_hints(op.access_order, op.flags)?;
        let element_of = |operand: &BatchOperand| match operand.kind {
            OPERAND_POINTER => Ok(None),
            OPERAND_ARRAY => Ok(Some(self.arrays.get(&operand.handle).ok_or(INVALID)?.format.element)),
            _ => Err(INVALID),
        };
        let element = match (element_of(&op.src)?, element_of(&op.dst)?) {
            (Some(src), Some(dst)) if src != dst => return Err(INVALID),
            (src, dst) => src.or(dst).unwrap_or(1),
        };
        let bytes = |elements: u64| elements.checked_mul(element).ok_or(INVALID);
        let describe = |BatchOperand { kind, handle, fields }| {
            Ok(match kind {
                OPERAND_ARRAY => Side3D { y: fields[1], z: fields[2], ..side(MEMORY_ARRAY, handle, bytes(fields[0])?) },
                _ => Side3D { pitch: bytes(fields[0])?, height: fields[1], ..side(MEMORY_UNIFIED, handle, 0) },
            })
        };
        let [width, height, depth] = op.extent;
        Ok(Memcpy3D { src: describe(op.src)?, dst: describe(op.dst)?, width_bytes: bytes(width)?, height, depth })
    }

    /// Checks a memset, and says whether it sets anything.
    pub fn check_memset(&self, set: &MemsetParams) -> Outcome<bool> {
        if set.width == 0 || set.height == 0 {
            return Ok(false);
        }
        let element = u64::from(set.element_size);
        require(matches!(element, 1 | 2 | 4) && set.dst.is_multiple_of(element))?;
        let width = set.width.checked_mul(element).ok_or(INVALID)?;
        require(set.height == 1 || (set.pitch >= width && set.pitch.is_multiple_of(element)))?;
        let len = reach([width, set.height, 1], set.pitch, 0).ok_or(INVALID)?;
        self.span(set.dst, len, User::Call).map(|_| true).ok_or(INVALID)
    }

    pub fn memset(&mut self, set: MemsetParams, stream: Option<Handle>) -> Outcome {
        let queue = self.stream(stream.unwrap_or(STREAM_LEGACY))?;
        if !self.check_memset(&set)? {
            return Ok(());
        }
        self.submit(queue, Work::Set(set))?;
        // Even the synchronous call waits only for memory that the host can see.
        let must_wait = stream == SYNC && self.region_at(set.dst).is_some_and(|(it, _)| it.is_visible_to_host());
        if must_wait { self.wait_for_stream(queue) } else { Ok(()) }
    }
}
