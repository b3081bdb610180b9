//! The command line on GPUs that are old, full or broken, and what it asks of a sound one.

use std::{env, fs};

use crate::{
    common::{Outcome, shared, skip},
    desk::Desk,
};

const SEGMENT: &str = "sparseg segment scan.bin -o a.label -p range.max:=2.5";

fn stand_in_desk() -> Option<Desk> {
    let is_present = env::var_os("SPARSEG_CUDA_ON_CPU").is_some();
    if !is_present {
        skip("it needs scripts/cuda-on-cpu");
    }
    is_present.then(Desk::new)
}

#[test]
fn every_supported_card_is_taken_even_with_a_bad_cubin_or_timer() {
    let Some(desk) = stand_in_desk() else { return };
    for capability in [80, 86, 87, 89, 90, 120] {
        let line = format!("CUDA_ON_CPU_CAPABILITY={capability} {SEGMENT}");
        desk.expect(&line, true, &format!("sm_{capability}) in fp16"));
    }
    for (setting, words) in [("REFUSED_IMAGES=1", "from PTX"), ("BROKEN_TIMERS=1", "labelled")] {
        let line =
            format!("CUDA_ON_CPU_CAPABILITY=80 CUDA_ON_CPU_{setting} {SEGMENT} -p device:=cuda");
        desk.expect(&line, true, words);
    }
}

#[test]
fn under_auto_the_cpu_labels_the_same_scan_and_otherwise_it_is_an_error() {
    let Some(desk) = stand_in_desk() else { return };
    desk.expect(&format!("{SEGMENT} -p device:=cpu"), true, "labelled");
    let expected = desk.read("a.label");
    // The first launch is the self-test's.
    for (setting, why) in [
        ("CAPABILITY=75", "older than sm_80"),
        ("VERSION=11080", "CUDA 11.8"),
        ("DEVICES=0", "no usable GPU"),
        ("MEGABYTES=0", "out of memory"),
        ("REFUSED_IMAGES=2", "error 209"),
        ("FAILING_LAUNCH=1", "LAUNCH_FAILED"),
        ("FAILING_LAUNCH=2 CUDA_ON_CPU_ERROR=226", "error 226;"),
        ("GARBLED_LAUNCH=2", "a probability that cannot be one"),
    ] {
        let line = format!("CUDA_ON_CPU_{setting} {SEGMENT}");
        let log = desk.run(&line).log;
        let is_warning = |line: &str| line.contains("WARN using the CPU") && line.contains(why);
        assert!(log.lines().any(is_warning) && log.contains("labelled"), "{setting}: {log}");
        assert_eq!(desk.read("a.label"), expected);
        desk.expect(&format!("{line} -p device:=cuda"), false, why);
        desk.expect(&format!("{line} -p precision:=fp16"), false, why);
    }
}

#[test]
fn int8_picks_the_cpu_unless_the_gpu_is_demanded() {
    let Some(desk) = stand_in_desk() else { return };
    desk.expect(&format!("{SEGMENT} -p precision:=int8"), true, ") in int8");
    desk.expect(&format!("{SEGMENT} -p precision:=int8 -p device:=cuda"), false, "need a CPU");
}

#[test]
fn a_warm_scan_is_one_upload_one_graph_and_one_download() {
    let Some(desk) = stand_in_desk() else { return };
    let log = desk.run("CUDA_ON_CPU_TRACE=1 sparseg bench scan.bin --runs 3").log;
    let calls: Vec<_> = log
        .lines()
        .filter_map(|line| line.strip_prefix("cuda-on-cpu: ")?.split(' ').next())
        .collect();
    let last = calls.iter().rposition(|&call| call == "cuGraphLaunch").unwrap() + 2;
    let scan =
        ["cuMemcpyHtoDAsync_v2", "cuGraphLaunch", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"];
    assert_eq!(calls[last - 15..=last], scan.repeat(4));
}

#[test]
fn a_whole_scan_is_recorded_in_few_launches_and_150_megabytes() -> Outcome {
    let scan = shared("data/semantickitti/sequences/08/velodyne/000720.bin");
    let Some((desk, scan)) = stand_in_desk().zip(scan) else { return Ok(()) };
    fs::copy(scan, desk.0.path().join("whole.bin"))?;
    let settings = "CUDA_ON_CPU_TRACE=1 CUDA_ON_CPU_MEGABYTES=143 CUDA_ON_CPU_FAILING_LAUNCH=2";
    let line = format!("{settings} sparseg bench whole.bin -p device:=cuda -p model:=open");
    let log = desk.run(&line).log;
    let (_, after_self_test) = log.split_once("cuGraphLaunch").unwrap();
    assert!(after_self_test.contains("LAUNCH_FAILED"), "{:?}", log.lines().last());
    assert!((30..=80).contains(&after_self_test.matches("cuGraphAddKernelNode").count()));
    Ok(())
}
