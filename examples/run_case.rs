//! Runs one case from Rust, as a test of your own would. It needs a GPU, or `sim` as its argument.

use copycheck::{Backend, Job};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let backend = std::env::args().nth(1).map_or(Ok(Backend::Cuda), |name| name.parse())?;
    let frame = "path=pinned-array-pitched,format=u8x4,extent=1920x1080,api=2d,submit=stream,lanes=2".parse()?;
    let report = Job::new().backend(backend).case(frame).run()?;
    assert!(report.is_pass(), "{report}");
    println!("{report}");
    Ok(())
}
