//! Prints the bandwidth of each kernel on GPU 0, beside that of a memset in the same run.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (gpu, timings) = copycheck::measure::kernels()?;
    println!("{gpu}, 1 GiB, median of {} runs", copycheck::measure::RUNS);
    for (name, gigabytes_a_second) in &timings {
        println!(
            "{name:32} {gigabytes_a_second:6.0} GB/s  {:4.0}% of memset",
            100.0 * gigabytes_a_second / timings[0].1
        );
    }
    Ok(())
}
