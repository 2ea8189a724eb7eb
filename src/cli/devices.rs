//! `copycheck devices`.

use std::fmt::{self, Display, Formatter};

use bytesize::ByteSize;
use serde::Serialize;
use strum::VariantArray;

use super::args::DevicesArgs;
use super::exit::{Error, Exit};
use super::output::Destination;
use crate::case::Shape;
use crate::machine::{Facts, GpuFacts, Host};
use crate::report::SIMULATOR_NOTICE;
use crate::run::process::Supervisor;
use crate::run::{Backend, Setup};
use crate::text::join;

#[derive(Serialize)]
struct Inventory {
    backend: Backend,
    host: Host,
    #[serde(flatten)]
    facts: Facts,
}

pub fn devices(args: &DevicesArgs) -> Result<Exit, Error> {
    let (job, host, [json]) = (args.driver.job(), Host::read(), Destination::check_all([&args.json])?);
    let (setup, mut started) = (Setup::new(&job, &host), None);
    let prepared = job.prepare(&setup, &mut Supervisor::new(job.timeout, Default::default()), |start| {
        started = Some(start.clone())
    })?;
    // With a GPU missing, the list of those that are there is what the user needs most.
    if let Some(start) = started {
        let inventory = Inventory { backend: start.backend, host, facts: start.facts };
        json.iter().try_for_each(|json| json.write_json(&inventory))?;
        if json != Some(Destination::Stdout) {
            Destination::Stdout.write(&inventory.to_string())?;
        }
    }
    prepared?;
    Ok(Exit::Passed)
}

fn write_gpu(f: &mut Formatter<'_>, gpu: &GpuFacts) -> fmt::Result {
    let ([major, minor], features, limits) = (gpu.compute_capability, gpu.features, &gpu.limits);
    let or_none = |list: String| if list.is_empty() { "none".to_owned() } else { list };
    let memories = [
        (features.memory_pools, "pool"),
        (features.virtual_memory, "vmm"),
        (features.host_register, "registered"),
        (features.managed_memory, "managed"),
    ];
    writeln!(f, "\nGPU {}  {} ({})", gpu.ordinal, gpu.name, gpu.pci)?;
    writeln!(f, "  uuid         {}", gpu.uuid)?;
    writeln!(
        f,
        "  hardware     {}, compute capability {major}.{minor}, {} multiprocessors",
        ByteSize(gpu.total_memory),
        gpu.multiprocessors
    )?;
    writeln!(f, "  compute mode {}", gpu.compute_mode)?;
    writeln!(
        f,
        "  memories     {}",
        or_none(join(memories.iter().filter(|memory| memory.0).map(|memory| memory.1), ", "))
    )?;
    writeln!(f, "  peer access  {}", or_none(join(gpu.peers.iter().map(|peer| format!("GPU {peer}")), ", ")))?;
    writeln!(f, "  limits       pitch {} bytes", limits.max_pitch)?;
    Shape::VARIANTS.iter().try_for_each(|&shape| {
        let sizes = limits.array(shape, false, false);
        writeln!(f, "               {shape} {}", join(sizes.iter().map(|size| size.spelled(shape.rank())), " or "))
    })
}

impl Display for Inventory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let known = |fact: &Option<String>| fact.clone().unwrap_or_else(|| "unknown".to_owned());
        let (host, version) = (&self.host, self.facts.api_version);
        if self.backend == Backend::Sim {
            writeln!(f, "{SIMULATOR_NOTICE}")?;
        }
        let iommu =
            host.iommu.map(|translates| if translates { "translating" } else { "off or passing through" }.to_owned());
        writeln!(f, "host    {}, Linux {}, IOMMU {}", known(&host.name), known(&host.kernel), known(&iommu))?;
        writeln!(
            f,
            "driver  kernel module {}, CUDA {}.{}",
            known(&host.driver_version),
            version / 1000,
            version % 1000 / 10
        )?;
        self.facts.gpus.iter().try_for_each(|gpu| write_gpu(f, gpu))
    }
}
