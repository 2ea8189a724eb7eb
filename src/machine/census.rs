//! Holds CUDA's list of GPUs against NVML's, so that no GPU or MIG instance goes untested unnoticed.

use super::survey::bare;
use super::{GpuFacts, Survey, SurveyedGpu};
use crate::text::counted;

/// What CUDA leaves out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// The UUIDs of the devices that MIG hides, each of which a process of its own can reach.
    pub further: Vec<String>,
    /// What should be tested and cannot be.
    pub problems: Vec<String>,
    /// What is left out on purpose, or may be.
    pub warnings: Vec<String>,
}

impl Census {
    /// `shown` are the UUIDs of CUDA's devices under `mask`, the value of `CUDA_VISIBLE_DEVICES`.
    pub fn take(survey: &Survey, shown: &[&str], mask: Option<&str>) -> Census {
        // CUDA stops at the first entry that names nothing, and a negative one is the usual way to end the list.
        let entries = mask.map(|mask| {
            let entries = mask.split(',').map(str::trim);
            entries.take_while(|entry| !entry.is_empty() && !entry.starts_with('-')).collect::<Vec<_>>()
        });
        let named =
            || entries.iter().flatten().filter(|entry| entry.len() > 4 && entry.contains('-') && !entry.contains('/'));
        let names = |uuid: &str| entries.is_none() || named().any(|entry| bare(uuid).starts_with(&bare(entry)));
        let is_shown = |uuid: &str| shown.iter().any(|shown| bare(shown) == bare(uuid));
        let has_ordinals = entries.iter().flatten().any(|entry| entry.parse::<u32>().is_ok());
        let has_mig = survey.gpus.iter().any(|gpu| gpu.is_mig);
        let (mut census, mut excluded) = (Census::default(), 0);
        for SurveyedGpu { uuid, is_mig, instances, .. } in &survey.gpus {
            let devices = if instances.is_empty() { std::slice::from_ref(uuid) } else { instances };
            // An ordinal names a whole GPU, of which CUDA then shows the first instance.
            let is_wanted = names(uuid) || (has_ordinals && instances.iter().any(|one| is_shown(one) && !names(one)));
            for device in devices.iter().filter(|device| !is_shown(device)) {
                if !is_wanted && !names(device) {
                    excluded += 1;
                } else if *is_mig && instances.is_empty() {
                    census.problems.push(format!(
                        "{uuid} is in MIG mode with no instance, so it cannot be tested; create one, or name the \
                         other GPUs in CUDA_VISIBLE_DEVICES"
                    ));
                } else if has_mig {
                    census.further.push(device.clone());
                } else {
                    census.problems.push(format!(
                        "NVML shows {uuid}, and CUDA does not; check `nvidia-smi` and `dmesg` for Xid errors, or \
                         name the other GPUs with --devices"
                    ));
                }
            }
        }
        let surveyed = || survey.gpus.iter().flat_map(|gpu| gpu.instances.iter().chain([&gpu.uuid]));
        let known = || surveyed().map(String::as_str).chain(shown.iter().copied());
        let (found, strangers): (Vec<&&str>, Vec<_>) =
            named().partition(|entry| known().any(|uuid| bare(uuid).starts_with(&bare(entry))));
        let absent = |entry| format!("CUDA_VISIBLE_DEVICES names {entry}, which is not there");
        census.problems.extend(strangers.into_iter().map(absent));

        // An ordinal cannot be matched with one of NVML's GPUs, but the entries can be counted. Each counts once,
        // or one GPU's instances would make up for another GPU.
        let is_named = |uuid: &str| names(uuid) || survey.find(uuid).is_some_and(|gpu| names(&gpu.uuid));
        let reached = found.len() + shown.iter().filter(|uuid| !is_named(uuid)).count();
        let asked = entries.as_ref().map(Vec::len);
        if asked.is_none_or(|asked| asked > reached) {
            census.problems.extend(survey.lost.iter().cloned());
        }
        if let Some(asked) = asked.filter(|&asked| asked > reached && census.problems.is_empty()) {
            let list = if excluded > 0 { &mut census.problems } else { &mut census.warnings };
            let asked = counted(asked as u64, "GPU");
            let remedy = if has_mig && has_ordinals { "with MIG, name them by UUID" } else { "correct it" };
            list.push(format!("CUDA_VISIBLE_DEVICES names {asked}, and only {reached} can be reached; {remedy}"));
        }
        let warning = || format!("CUDA_VISIBLE_DEVICES leaves out {} that NVML shows", counted(excluded, "device"));
        census.warnings.extend((excluded > 0).then(warning));
        census
    }

    /// What can be said with no NVML.
    pub fn blind(gpus: &[GpuFacts], mask: Option<&str>) -> Census {
        let is_named = mask.is_some_and(|mask| mask.matches("MIG-").count() == gpus.len());
        let problem = "this is a MIG instance, and without NVML the others cannot be found; name the one to test in \
                       CUDA_VISIBLE_DEVICES";
        let is_blind = !is_named && gpus.iter().any(|gpu| gpu.name.contains(" MIG "));
        Census { problems: Vec::from_iter(is_blind.then(|| problem.to_owned())), ..Census::default() }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Each GPU is its UUID, and after a colon its instances; `lost` is one that cannot be reached.
    fn survey(gpus: &str) -> Survey {
        let gpu = |text: &str| {
            let (uuid, instances) = text.split_once(':').unwrap_or((text, ""));
            let instances = instances.split_terminator('+').map(|uuid| format!("MIG-{uuid}")).collect();
            SurveyedGpu { uuid: format!("GPU-{uuid}"), is_mig: text.contains(':'), instances, ..Default::default() }
        };
        let (lost, reached) = gpus.split(' ').partition::<Vec<_>, _>(|gpu| *gpu == "lost");
        let lost = lost.into_iter().map(str::to_owned).collect();
        Survey { driver_version: None, gpus: reached.into_iter().map(gpu).collect(), lost }
    }

    #[rstest]
    #[case::all_shown("aa bb", "GPU-aa GPU-bb", None, "", "")]
    #[case::one_missing("aa bb", "GPU-aa", None, "", "GPU-bb")]
    #[case::lost("aa lost", "GPU-aa", None, "", "lost")]
    #[case::lost_but_not_ours("aa lost", "GPU-aa", Some("0"), "", "")]
    #[case::lost_and_asked_for("aa lost", "GPU-aa", Some("0,1"), "", "lost")]
    #[case::left_out_by_ordinal("aa bb", "GPU-bb", Some("1"), "", "")]
    #[case::left_out_by_uuid("aa bb", "GPU-bb", Some("GPU-b"), "", "")]
    #[case::named_and_missing("aa bb", "GPU-bb", Some("GPU-bb,GPU-aa"), "", "GPU-aa")]
    #[case::mask_cut_short("aa bb", "GPU-aa", Some("0,7,1"), "", "names 3 GPUs")]
    #[case::mask_ended_on_purpose("aa bb", "GPU-aa", Some("0,-1,1"), "", "")]
    #[case::mask_longer_than_the_machine("aa", "GPU-aa", Some("0,1,2,3"), "", "")]
    #[case::instances("aa:11+22 bb", "GPU-11", None, "MIG-22 GPU-bb", "")]
    #[case::instances_of_a_job("aa:11+22+33", "GPU-11", Some("MIG-11,MIG-33"), "MIG-33", "")]
    #[case::instances_of_a_named_gpu("aa:11+22 bb:33", "GPU-11", Some("GPU-aa"), "MIG-22", "")]
    #[case::instances_of_an_ordinal("aa:11+22 bb:33", "GPU-11", Some("0"), "MIG-22", "")]
    #[case::instances_are_no_lost_gpu("aa:11+22 lost", "GPU-11", Some("0,1"), "MIG-22", "lost")]
    #[case::instances_are_no_hidden_gpu("aa:11+22 bb:33+44", "GPU-11", Some("0,1"), "MIG-22", "name them by UUID")]
    #[case::uuid_and_hidden_ordinal("aa:11+22 bb:33", "GPU-11", Some("GPU-aa,1"), "MIG-22", "name them by UUID")]
    #[case::instances_of_two_named_gpus("aa:11+22 bb:33 lost", "GPU-11", Some("GPU-aa,GPU-bb"), "MIG-22 MIG-33", "")]
    #[case::named_and_gone("aa", "GPU-aa", Some("GPU-aa,GPU-bb"), "", "GPU-bb, which is not there")]
    #[case::named_and_kept_from_nvml("aa", "GPU-aa GPU-bb", Some("GPU-aa,GPU-bb"), "", "")]
    #[case::no_instance("aa: bb", "GPU-bb", None, "", "no instance")]
    fn a_device_is_tested_or_excluded_or_a_problem(
        #[case] gpus: &str,
        #[case] shown: &str,
        #[case] mask: Option<&str>,
        #[case] further: &str,
        #[case] problem: &str,
    ) {
        let census = Census::take(&survey(gpus), &shown.split(' ').collect::<Vec<_>>(), mask);
        assert_eq!(census.further.join(" "), further);
        assert_eq!(census.problems.len(), usize::from(!problem.is_empty()), "{census:?}");
        assert!(census.problems.concat().contains(problem), "{census:?}");
    }
}
