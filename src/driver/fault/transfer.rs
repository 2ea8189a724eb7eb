//! A copy with both ends found in the ledger and proved in bounds. No other copy is ever struck, so
//! that effects cannot stray, and a call that the driver would refuse is still refused.

use std::ops::Range;

use super::decode::{device, host};
use super::ledger::{Context, Records, Shape};
use super::trigger::Memory;
use crate::driver::abi::*;

/// What holds one end of a copy.
#[derive(Clone, Debug)]
pub(super) enum Store {
    Array(Shape),
    /// `bounds` is the allocation. For pageable memory, only the span of the copy is known to exist.
    Linear {
        memory: Memory,
        bounds: Range<Handle>,
    },
}

/// One end of a copy.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub side: Side3D,
    pub store: Store,
    /// The context that owns it, unless it is host memory.
    pub owner: Option<Context>,
}

impl Place {
    fn find(side: Side3D, size: [u64; 3], records: &Records) -> Option<Self> {
        let named = records.context(side.context);
        let place = if side.memory_type == MEMORY_ARRAY {
            let (shape, owner) = records.array(side.array)?;
            Self { side, store: Store::Array(shape), owner: owner.or(named) }
        } else {
            let span = span(&side, size)?;
            let (memory, bounds, owner) = match (side.memory_type, records.allocation(span.start)) {
                (MEMORY_HOST, Some((memory, ..))) if !memory.is_host() && memory != Memory::Managed => return None,
                (MEMORY_HOST | MEMORY_DEVICE | MEMORY_UNIFIED, Some(allocation)) => allocation,
                (MEMORY_HOST | MEMORY_UNIFIED, None) if base(&side) != 0 => (Memory::Pageable, span, None),
                _ => return None,
            };
            let side = if side.memory_type == MEMORY_UNIFIED {
                let typed = if memory.is_host() { host(side.device) } else { device(side.device) };
                Side3D { memory_type: typed.memory_type, host: typed.host, device: typed.device, ..side }
            } else {
                side
            };
            let owner = owner.or(named).filter(|_| !memory.is_host());
            Self { side, store: Store::Linear { memory, bounds }, owner }
        };
        place.holds(&place.side, size).then_some(place)
    }

    /// The kind of linear memory, or `None` for an array.
    pub fn memory(&self) -> Option<Memory> {
        match self.store {
            Store::Array(_) => None,
            Store::Linear { memory, .. } => Some(memory),
        }
    }

    /// The fewest bytes that can be copied here.
    pub fn element(&self) -> u64 {
        match self.store {
            Store::Array(shape) => shape.element,
            Store::Linear { .. } => 1,
        }
    }

    /// Whether the box of `size` at `side` lies within this array or allocation, in whole elements.
    pub fn holds(&self, side: &Side3D, size: [u64; 3]) -> bool {
        match &self.store {
            Store::Array(Shape { element, extent }) => {
                let at = [side.x_bytes, side.y, side.z];
                (0..3).all(|axis| at[axis].checked_add(size[axis]).is_some_and(|end| end <= extent[axis]))
                    && at[0].is_multiple_of(*element)
                    && size[0].is_multiple_of(*element)
            }
            Store::Linear { bounds, .. } => {
                span(side, size).is_some_and(|span| bounds.start <= span.start && span.end <= bounds.end)
            }
        }
    }
}

fn base(side: &Side3D) -> Handle {
    if side.memory_type == MEMORY_HOST { side.host } else { side.device }
}

/// The address of the byte at `at` from a linear side's origin.
pub(super) fn address(side: &Side3D, at: [u64; 3]) -> Option<Handle> {
    let row = side.z.checked_add(at[2])?.checked_mul(side.height)?.checked_add(side.y)?.checked_add(at[1])?;
    row.checked_mul(side.pitch)?.checked_add(side.x_bytes)?.checked_add(at[0])?.checked_add(base(side))
}

/// The addresses from the first byte of a linear box to its last, if its strides are legal.
fn span(side: &Side3D, [width, height, depth]: [u64; 3]) -> Option<Range<Handle>> {
    let rows_fit = side.pitch >= side.x_bytes.checked_add(width)?;
    let slices_fit = side.height >= side.y.checked_add(height)?;
    let last = [width, height.checked_sub(1)?, depth.checked_sub(1)?];
    (rows_fit && slices_fit).then_some(address(side, [0; 3])?..address(side, last)?)
}

/// A side whose origin is `at` further on. A linear side gets there by its address, and has no offsets.
pub(super) fn advance(side: &Side3D, at: [u64; 3]) -> Option<Side3D> {
    let unmoved = Side3D { x_bytes: 0, y: 0, z: 0, ..*side };
    Some(match side.memory_type {
        MEMORY_ARRAY => Side3D { x_bytes: side.x_bytes + at[0], y: side.y + at[1], z: side.z + at[2], ..*side },
        MEMORY_HOST => Side3D { host: address(side, at)?, ..unmoved },
        _ => Side3D { device: address(side, at)?, ..unmoved },
    })
}

/// One copy that is neither empty nor out of bounds.
#[derive(Clone, Debug)]
pub(super) struct Transfer {
    pub src: Place,
    pub dst: Place,
    /// Bytes, rows and slices.
    pub size: [u64; 3],
    /// Whether the caller passed a 3D description itself.
    pub is_3d: bool,
}

impl Transfer {
    pub fn find(copy: &Memcpy3D, is_3d: bool, records: &Records) -> Option<Self> {
        let size = [copy.width_bytes, copy.height, copy.depth];
        if size.contains(&0) {
            return None;
        }
        Some(Self {
            src: Place::find(copy.src, size, records)?,
            dst: Place::find(copy.dst, size, records)?,
            size,
            is_3d,
        })
    }

    pub fn copy(&self) -> Memcpy3D {
        let [width_bytes, height, depth] = self.size;
        Memcpy3D { src: self.src.side, dst: self.dst.side, width_bytes, height, depth }
    }

    /// The fewest bytes that are whole elements at both ends. Element sizes are powers of two.
    pub fn element(&self) -> u64 {
        self.src.element().max(self.dst.element())
    }

    /// The contexts that own the source and the destination, if there are two.
    pub fn peers(&self) -> Option<(Context, Context)> {
        self.src.owner.zip(self.dst.owner).filter(|(from, to)| from != to)
    }
}
