//! The command line on GPUs that are old, full or broken, and the calls that it makes to a working
//! one.

use std::{collections::BTreeSet, env, fs};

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
    for capability in [75, 80, 86, 87, 89, 90, 120] {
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
    // The first launch belongs to the self-test.
    for (setting, why) in [
        ("CAPABILITY=72", "older than sm_75"),
        ("VERSION=11080", "CUDA 11.8"),
        ("DEVICES=0", "no usable GPU"),
        ("MEGABYTES=0", "out of memory"),
        ("REFUSED_IMAGES=2", "error 209"),
        ("FAILING_LAUNCH=1", "LAUNCH_FAILED"),
        ("FAILING_LAUNCH=2 CUDA_ON_CPU_ERROR=226", "error 226;"),
        ("GARBLED_LAUNCH=2", "an impossible class or probability"),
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
    // Steady labels download each voxel's probabilities too.
    let log =
        desk.run("CUDA_ON_CPU_TRACE=1 sparseg bench scan.bin --runs 3 -p steady_labels:=false").log;
    let calls: Vec<_> = log
        .lines()
        .filter_map(|line| line.strip_prefix("cuda-on-cpu: ")?.split(' ').next())
        .filter(|call| call.starts_with("cu"))
        .collect();
    let last = calls.iter().rposition(|&call| call == "cuGraphLaunch").unwrap() + 2;
    let scan =
        ["cuMemcpyHtoDAsync_v2", "cuGraphLaunch", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"];
    // The profiler leaves out the self-test and the scan that records the graph.
    assert_eq!(
        calls[last - 16..=last],
        [&scan[..], &["cuProfilerStart"], &scan.repeat(3)].concat()
    );
}

#[test]
fn forced_ptx_is_the_only_image_that_the_driver_gets() {
    let Some(desk) = stand_in_desk() else { return };
    for (setting, image) in [("", "cubin"), ("SPARSEG_FORCE_PTX=1", "PTX")] {
        let log = desk.run(&format!("CUDA_ON_CPU_TRACE=1 {setting} {SEGMENT} -p device:=cuda")).log;
        assert_eq!(traced(&log, "cuModuleLoadData "), [image]);
        assert_eq!(log.contains("compiled the kernels from PTX"), image == "PTX");
    }
}

#[test]
fn the_stage_network_times_every_layer_though_they_overlap_the_maps() {
    let Some(desk) = stand_in_desk() else { return };
    let settings = "CUDA_ON_CPU_TRACE=1 CUDA_ON_CPU_ORDER=descending";
    let log = desk.run(&format!("{settings} {SEGMENT} -p device:=cuda")).log;
    let (_, scan) = log.rsplit_once("cuGraphLaunch").unwrap();
    let [_quantize, _maps, network, _classify] = traced(scan, "timed ")[..] else {
        panic!("four stages should be timed: {scan}");
    };
    let (start, end) = network.split_once(' ').unwrap();
    let [start, end] = [start, end].map(|event| scan.find(&format!("event {event}")).unwrap());
    let layers = |log: &str| traced(log, "loop convolve").len();
    assert!(layers(scan) > 0);
    assert_eq!(layers(&scan[start..end]), layers(scan));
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

/// Returns the text after `event` in each line of a trace.
fn traced<'a>(log: &'a str, event: &str) -> Vec<&'a str> {
    log.lines().filter_map(|line| line.strip_prefix("cuda-on-cpu: ")?.strip_prefix(event)).collect()
}

#[test]
fn on_any_card_the_self_test_runs_every_loop_and_every_kernel_of_a_scan() {
    let Some(desk) = stand_in_desk() else { return };
    let fp16 = [("convolve_fp16", 64), ("convolve_wide_fp16", 128)];
    for (multiprocessors, precision, kernels) in [
        (1, "fp16", &fp16[..]),
        (16, "fp16", &fp16),
        (132, "fp16", &fp16),
        (132, "fp32", &[("convolve_fp32", 32)]),
    ] {
        let settings = format!("CUDA_ON_CPU_TRACE=1 CUDA_ON_CPU_MULTIPROCESSORS={multiprocessors}");
        let log = desk.run(&format!("{settings} {SEGMENT} -p precision:={precision}")).log;
        let (self_test, scan) = log.split_once("running on cuda").unwrap();
        let loops = traced(self_test, "loop ");
        for (kernel, widest) in kernels {
            for name in (16..=*widest).step_by(16).map(|width| format!("{kernel} {width}")) {
                assert!(loops.contains(&name.as_str()), "{name} on {multiprocessors}");
            }
        }
        for event in ["loop ", "cuGraphAddKernelNode_v2 "] {
            let [tested, used] =
                [self_test, scan].map(|log| BTreeSet::from_iter(traced(log, event)));
            assert!(!used.is_empty() && used.is_subset(&tested), "{used:?} on {multiprocessors}");
        }
    }
}

#[test]
fn layers_may_run_before_the_coarse_maps_and_every_order_gives_the_same_labels() {
    let Some(desk) = stand_in_desk() else { return };
    let run = |order: &str| {
        let log = desk
            .run(&format!(
                "CUDA_ON_CPU_TRACE=1 CUDA_ON_CPU_ORDER={order} {SEGMENT} -p device:=cuda"
            ))
            .log;
        let (_, scan) = log.split_once("running on cuda").unwrap();
        let (before_a_layer, _) = scan.split_once("loop convolve").unwrap();
        (traced(before_a_layer, "node ").len(), desk.read("a.label"))
    };
    let [in_turn, layers_first, shuffled] = ["ascending", "descending", "shuffled"].map(run);
    assert!(layers_first.0 < in_turn.0, "{} and {}", layers_first.0, in_turn.0);
    assert!(in_turn.1 == layers_first.1 && in_turn.1 == shuffled.1);
}
