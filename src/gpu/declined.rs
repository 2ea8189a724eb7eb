//! What a driver may decline, as `cuda.h` does not promise it. A case that needs such a thing is then skipped.

use super::CaseStatus;
use crate::case::Video;
use crate::plan::OptionalCopy;

/// Something that the driver has declined. It is printed as the object of "the driver declines".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Declined {
    #[error("{}", .0.description())]
    Copy(OptionalCopy),
    #[error("peer access to so many GPUs at once")]
    ManyPeers,
    #[error("a small array of the video format {}", .0.name)]
    VideoFormat(&'static Video),
    #[error("the known layout of the planes of {}", .0.name)]
    PlaneLayout(&'static Video),
}

impl Declined {
    pub fn case_status(self) -> CaseStatus {
        CaseStatus::Skipped(format!("the driver declines {self}"))
    }
}
