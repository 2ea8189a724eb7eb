//! The GPUs: what they say about themselves, which is an H100's limits, and their free memory.

use super::machine::Mode;
use super::state::{INVALID, Outcome, State, require, require_or};
use super::store::{Block, Spares};
use crate::driver::Status;
use crate::driver::abi::{self, Handle, attribute as a};

pub const NAME: &str = "Simulated GPU";

/// Of allocations, of their pitches, and of a texture's base address.
pub const ALIGNMENT: u64 = 512;
pub const TEXTURE_PITCH_ALIGNMENT: u64 = 32;

/// One past the last attribute of CUDA 13.0.
const ATTRIBUTES: u32 = 148;

const FIXED: &[(&[u32], &[i32])] = &[
    (&[a::MAX_PITCH], &[i32::MAX]),
    (&[a::TEXTURE_ALIGNMENT], &[ALIGNMENT as i32]),
    (&[a::TEXTURE_PITCH_ALIGNMENT], &[TEXTURE_PITCH_ALIGNMENT as i32]),
    (&[a::MULTIPROCESSORS], &[132]),
    (&a::COMPUTE_CAPABILITY, &[9, 0]),
    (&[a::MANAGED_MEMORY, a::HOST_REGISTER], &[1, 1]),
    (&[a::CONCURRENT_MANAGED_ACCESS, a::CAN_MAP_HOST_MEMORY], &[1, 1]),
    (&a::TEXTURE_1D, &[131072]),
    (&a::TEXTURE_2D, &[131072, 65536]),
    (&a::TEXTURE_3D, &[16384, 16384, 16384]),
    (&a::TEXTURE_3D_ALTERNATE, &[8192, 8192, 32768]),
    (&a::TEXTURE_1D_LAYERED, &[32768, 2048]),
    (&a::TEXTURE_2D_LAYERED, &[32768, 32768, 2048]),
    (&a::TEXTURE_CUBEMAP, &[32768]),
    (&a::TEXTURE_CUBEMAP_LAYERED, &[32768, 2046]),
    (&a::TEXTURE_1D_MIPMAPPED, &[32768]),
    (&a::TEXTURE_2D_MIPMAPPED, &[32768, 32768]),
    (&a::TEXTURE_1D_LINEAR, &[1 << 28]),
    (&a::TEXTURE_2D_LINEAR, &[131072, 65000, 2097120]),
    (&a::SURFACE_1D, &[32768]),
    (&a::SURFACE_2D, &[131072, 65536]),
    (&a::SURFACE_3D, &[16384, 16384, 16384]),
    (&a::SURFACE_1D_LAYERED, &[32768, 2048]),
    (&a::SURFACE_2D_LAYERED, &[32768, 32768, 2048]),
    (&a::SURFACE_CUBEMAP, &[32768]),
    (&a::SURFACE_CUBEMAP_LAYERED, &[32768, 2046]),
];

/// [`FIXED`] by attribute. One that is not modelled reads 0, which means "not supported".
static VALUES: [i32; ATTRIBUTES as usize] = {
    let mut values = [0; ATTRIBUTES as usize];
    let mut row = 0;
    while row < FIXED.len() {
        let mut column = 0;
        while column < FIXED[row].0.len() {
            values[FIXED[row].0[column] as usize] = FIXED[row].1[column];
            column += 1;
        }
        row += 1;
    }
    values
};

/// Whether each size is within the limit that the matching attribute reports.
pub fn within(sizes: &[u64], limits: &[u32]) -> bool {
    sizes.iter().zip(limits).all(|(size, limit)| *size <= VALUES[*limit as usize] as u64)
}

pub struct Gpu {
    pub mode: Mode,
    pub free: u64,
    /// The primary context keeps this handle through every reset.
    pub primary: Handle,
    pub retains: u32,
    linear_spares: Spares,
    array_spares: Spares,
}

/// Arrays and linear memory are recycled apart, so that a new array holds an old array's data.
#[derive(Clone, Copy)]
pub enum Heap {
    Linear,
    Arrays,
}

impl Gpu {
    fn spares(&mut self, heap: Heap) -> &mut Spares {
        match heap {
            Heap::Linear => &mut self.linear_spares,
            Heap::Arrays => &mut self.array_spares,
        }
    }

    pub fn allocate(&mut self, heap: Heap, bytes: u64) -> Outcome<Block> {
        let charge = bytes.checked_next_multiple_of(ALIGNMENT).filter(|charge| *charge <= self.free);
        let charge = charge.ok_or(Status::OUT_OF_MEMORY)?;
        let block = self.spares(heap).take(bytes)?;
        self.free -= charge;
        Ok(block)
    }

    pub fn release(&mut self, heap: Heap, block: Block) {
        self.free += block.size().next_multiple_of(ALIGNMENT);
        self.spares(heap).keep(block);
    }
}

impl State {
    pub fn init(&mut self, flags: u32) -> Outcome {
        require(flags == 0)?;
        require_or(self.machine.init == Status::SUCCESS, self.machine.init)?;
        require_or(self.machine.gpus > 0, Status::NO_DEVICE)?;
        for gpu in self.gpus.len() as u32..self.machine.gpus {
            let primary = self.new_handle();
            self.gpus.push(Gpu {
                mode: self.machine.mode_of(gpu),
                free: self.machine.free_on(gpu),
                primary,
                retains: 0,
                linear_spares: Spares::default(),
                array_spares: Spares::default(),
            });
        }
        Ok(())
    }

    /// The index in `gpus` of a `CUdevice`.
    pub fn gpu(&self, device: i32) -> Outcome<usize> {
        usize::try_from(device).ok().filter(|gpu| *gpu < self.gpus.len()).ok_or(Status::INVALID_DEVICE)
    }

    pub fn uuid(&self, device: i32) -> Outcome<[u8; 16]> {
        Ok(self.machine.uuid(self.gpu(device)? as u32))
    }

    pub fn pci_bus_id(&self, device: i32) -> Outcome<String> {
        let gpu = self.gpu(device)?;
        Ok(format!("{:04X}:{:02X}:00.0", gpu / 8, 0x10 * (1 + gpu % 8)))
    }

    pub fn attribute(&self, attribute: u32, device: i32) -> Outcome<i32> {
        let gpu = self.gpu(device)?;
        Ok(match attribute {
            a::COMPUTE_MODE => match self.gpus[gpu].mode {
                Mode::Shared => 0,
                Mode::Exclusive | Mode::Held => abi::COMPUTE_MODE_EXCLUSIVE_PROCESS,
                Mode::Prohibited => abi::COMPUTE_MODE_PROHIBITED,
            },
            a::MEMORY_POOLS => self.machine.pools.into(),
            a::VIRTUAL_MEMORY => self.machine.vmm.into(),
            1..ATTRIBUTES => VALUES[attribute as usize],
            _ => return Err(INVALID),
        })
    }

    pub fn can_access_peer(&self, gpu: usize, peer: usize) -> bool {
        self.machine.peers && gpu != peer
    }

    /// The free and total memory of the current context's GPU.
    pub fn memory_info(&self) -> Outcome<(u64, u64)> {
        Ok((self.gpus[self.current()?.gpu].free, self.machine.memory))
    }
}
