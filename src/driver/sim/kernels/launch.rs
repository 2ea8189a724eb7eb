//! A queued kernel, and the memory that it can reach.

use super::{image, linear, transfer};
use crate::driver::Status;
use crate::driver::abi::Handle;
use crate::driver::kernel::{GatherArgs, ImageArgs, LinearArgs, PackArgs};
use crate::driver::sim::context::Context;
use crate::driver::sim::memory::User;
use crate::driver::sim::state::{Outcome, State};
use crate::driver::sim::store::Span;

#[derive(Clone)]
pub enum Arguments {
    Fill(LinearArgs),
    Check(LinearArgs),
    Witness(ImageArgs),
    WitnessWhole(ImageArgs),
    Twins(ImageArgs),
    Paint(ImageArgs),
    Dump(ImageArgs),
    Pack(PackArgs),
    Gather(GatherArgs),
}

#[derive(Clone)]
pub struct Launch {
    /// That of the kernel's module. It decides what a texture handle means.
    pub context: Handle,
    pub arguments: Arguments,
}

/// The machine as one context's kernels see it.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub state: &'a State,
    pub context: &'a Context,
}

impl<'a> Scope<'a> {
    pub fn memory(self, address: u64, len: u64) -> Outcome<Span<'a>> {
        self.state.span(address, len, User::Kernel(self.context)).ok_or(Status::ILLEGAL_ADDRESS)
    }
}

impl Launch {
    /// Returns the bytes read or written.
    pub fn run(&self, state: &State) -> Outcome<u64> {
        let scope = Scope { state, context: state.usable(self.context)? };
        match &self.arguments {
            Arguments::Fill(args) => linear::fill(scope, args),
            Arguments::Check(args) => linear::check(scope, args),
            Arguments::Witness(args) => image::witness(scope, args),
            Arguments::WitnessWhole(args) => image::witness_whole(scope, args),
            Arguments::Twins(args) => image::twins(scope, args),
            Arguments::Paint(args) => image::paint(scope, args),
            Arguments::Dump(args) => image::dump(scope, args),
            Arguments::Pack(args) => transfer::pack(scope, args),
            Arguments::Gather(args) => transfer::gather(scope, args),
        }
    }
}
