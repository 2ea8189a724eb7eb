//! Reads a survey from NVML. It only asks, and changes no setting.

use std::path::Path;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper::error::NvmlError;

use super::{Ecc, Link, Survey, SurveyedGpu};

/// Why there is no survey.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum NvmlFailure {
    /// There is no NVML here, or none that this process can use.
    Absent(String),
    /// It is here, and something is wrong with the machine.
    Sick(String),
}

impl From<NvmlError> for NvmlFailure {
    fn from(error: NvmlError) -> NvmlFailure {
        use NvmlError::*;
        match error {
            LibloadingError(error) => NvmlFailure::Absent(error.to_string()),
            // A toolkit's stub finds no driver, and a container may bring an NVML of another release.
            FailedToLoadSymbol(_)
            | LibraryNotFound
            | FunctionNotFound
            | DriverNotLoaded
            | LibRmVersionMismatch
            | NotSupported
            | NoPermission => NvmlFailure::Absent(error.to_string()),
            _ => NvmlFailure::Sick(error.to_string()),
        }
    }
}

pub struct Nvml(nvml_wrapper::Nvml);

impl Nvml {
    /// Loads `library`, or else the installed NVML.
    pub fn open(library: Option<&Path>) -> Result<Nvml, NvmlFailure> {
        let (mut builder, library) = (nvml_wrapper::Nvml::builder(), library.map(|file| Path::new(".").join(file)));
        if let Some(library) = &library {
            builder.lib_path(library.as_os_str());
        }
        Ok(Nvml(builder.init()?))
    }

    pub fn survey(&self) -> Result<Survey, NvmlFailure> {
        let mut survey = Survey { driver_version: self.0.sys_driver_version().ok(), ..Survey::default() };
        for index in 0..self.0.device_count()? {
            match self.0.device_by_index(index).and_then(|device| read(&device)) {
                Ok(gpu) => survey.gpus.push(gpu),
                // A scheduler keeps a job from other jobs' GPUs with a control group.
                Err(NvmlError::NoPermission) => {}
                Err(error) => survey.lost.push(format!("GPU {index} of `nvidia-smi` cannot be reached: {error}")),
            }
        }
        Ok(survey)
    }
}

fn read(device: &Device) -> Result<SurveyedGpu, NvmlError> {
    let is_mig = match device.mig_mode() {
        Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => false,
        mode => mode?.current != 0,
    };
    let mut instances = Vec::new();
    for index in 0..if is_mig { device.mig_device_count()? } else { 0 } {
        match device.mig_device_by_index(index).and_then(|instance| instance.uuid()) {
            Err(NvmlError::NotFound | NvmlError::NoPermission) => {}
            uuid => instances.push(uuid?),
        }
    }
    let link = || {
        Some(Link {
            generation: device.current_pcie_link_gen().ok()?,
            width: device.current_pcie_link_width().ok()?,
            max_generation: device.max_pcie_link_gen().ok()?,
            max_width: device.max_pcie_link_width().ok()?,
        })
    };
    let errors = |kind| device.total_ecc_errors(kind, EccCounter::Volatile).ok();
    let ecc = errors(MemoryError::Corrected).zip(errors(MemoryError::Uncorrected));
    let ecc = ecc.map(|(corrected, uncorrected)| Ecc { corrected, uncorrected });
    Ok(SurveyedGpu { uuid: device.uuid()?, is_mig, instances, link: link(), ecc })
}
