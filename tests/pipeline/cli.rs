//! The `sparseg` command, as a user runs it.

use std::{fs, io::Cursor};

use sparseg::{
    io::read_scan,
    sparse::{Cuda, Precision},
};

use crate::{
    common::{Outcome, skip},
    desk::{Desk, POINTS},
    label, segmenter, yard,
};

#[test]
fn segment_writes_the_librarys_labels_in_each_form() -> Outcome {
    let desk = Desk::new();
    for output in ["new/scan.label", "scan.pcd", "scan.PNG"] {
        desk.expect(
            &format!("sparseg segment scan.bin -o {output} -p device:=cpu"),
            true,
            "labelled 1999 of 2000",
        );
    }
    let classes =
        label(&mut segmenter(""), &bytemuck::pod_collect_to_vec(&desk.read("scan.bin"))).classes;
    let ids: Vec<u32> = classes
        .iter()
        .map(|&class| [40, 50, 99].get(usize::from(class)).copied().unwrap_or(0))
        .collect();
    assert_eq!((ids[0], bytemuck::cast_slice(&ids)), (0, &desk.read("new/scan.label")[..]));
    assert!(
        read_scan(&desk.0.path().join("scan.pcd"))?
            .values("class_id")
            .unwrap()
            .eq(classes.iter().copied().map(f32::from))
    );

    desk.expect("sparseg segment scan.pcd -o again.label -p device:=cpu", true, "labelled");
    assert_eq!(desk.read("again.label"), desk.read("new/scan.label"));

    let mut picture = png::Decoder::new(Cursor::new(desk.read("scan.PNG"))).read_info()?;
    let mut pixels = vec![0; picture.output_buffer_size().unwrap()];
    picture.next_frame(&mut pixels)?;
    let (class, model) = (usize::from(classes[1]), segmenter(""));
    assert!(pixels.chunks(3).filter(|pixel| *pixel == model.classes()[class].color).count() > 500);
    Ok(())
}

#[test]
fn segment_takes_a_folder() -> Outcome {
    let desk = Desk::new();
    let path = |name: &str| desk.0.path().join(name);
    fs::create_dir(path("scans"))?;
    desk.expect("sparseg segment scans -o out", false, "holds no .bin, .pcd, .ply or .npy scans");
    desk.expect("sparseg segment scan.bin -o scan.label", true, "labelled");
    for name in ["scans/9.bin", "scans/10.BIN", "scans/notes.txt"] {
        fs::copy(path("scan.bin"), path(name))?;
    }
    fs::write(path("scans/._9.bin"), "what macOS leaves")?;
    desk.expect("sparseg segment scans -o out", true, "in 2 scans");
    assert!(
        ["out/9.label", "out/10.label"]
            .iter()
            .all(|name| desk.read(name) == desk.read("scan.label"))
    );
    desk.expect("sparseg segment scans -o out", false, "add --overwrite");
    desk.expect("sparseg segment scans -o first.pcd --end 1", true, "in 1 scans");
    assert_eq!(read_scan(&path("first.pcd/9.pcd"))?.len(), POINTS);

    fs::copy(path("first.pcd/9.pcd"), path("scans/9.pcd"))?;
    desk.expect("sparseg segment scans -o twins", false, "two scans are called 9");
    Ok(())
}

#[test]
fn check_names_the_mount_that_it_applied_and_finds_no_problem() -> Outcome {
    let desk = Desk::new();
    let yard = yard(5000, 12.0).into_iter().filter(|point| point[0] <= 6.0);
    let seen: Vec<_> = yard.map(|[x, y, z, i]| [x * 1e3, y * -1e3, z * -1e3, i * 900.0]).collect();
    fs::write(desk.0.path().join("odd.bin"), bytemuck::cast_slice(&seen))?;
    let report = desk.run("sparseg check odd.bin").output;
    for words in ["0.001 m", "roll 3.142", "1.73 m", "x (Float32)", "suits the model"] {
        assert!(report.contains(words), "{words:?} is not in\n{report}");
    }
    Ok(())
}

#[test]
fn bench_paces_its_runs_and_refuses_a_rate_that_no_lidar_has() {
    let (desk, began) = (Desk::new(), std::time::Instant::now());
    let output = desk.run("sparseg bench scan.bin --runs 4 --rate 8 -p device:=cpu").output;
    assert!(output.contains("4 runs at 8 Hz"), "{output}");
    assert!(began.elapsed().as_secs_f64() >= 4.0 / 8.0);
    for rate in ["0", "-3", "nan", "inf", "fast"] {
        desk.expect(&format!("sparseg bench scan.bin --rate={rate}"), false, "from 0.1 to 1000");
    }
}

#[test]
fn bench_prints_one_json_object() -> Outcome {
    let report: serde_json::Value = serde_json::from_str(
        &Desk::new().run("sparseg bench scan.bin --json --runs 3 -p device:=cpu").output,
    )?;
    assert_eq!(
        (&report["runs"], &report["points"], &report["precision"]),
        (&3.into(), &POINTS.into(), &"fp32".into())
    );
    for stage in ["total", "prepare", "quantize", "maps", "network", "classify"] {
        let [p50, p99] =
            ["p50", "p99"].map(|rank| report[format!("{stage}_ms")][rank].as_f64().unwrap());
        assert!(0.0 < p50 && p50 <= p99);
    }
    Ok(())
}

#[test]
fn the_later_parameter_wins() -> Outcome {
    let desk = Desk::new();
    fs::write(
        desk.0.path().join("three.yaml"),
        "sparseg: {ros__parameters: {threads: 3, device: cpu}}",
    )?;
    desk.expect(
        "sparseg segment scan.bin -o a.label -p threads:=5 --params-file three.yaml",
        true,
        "3 threads",
    );
    desk.expect(
        "sparseg segment scan.bin -o a.label -p threads:=4 --params-file three.yaml -p threads:=5",
        true,
        "5 threads",
    );
    Ok(())
}

#[test]
fn a_failure_is_one_message() {
    let desk = Desk::new();
    desk.expect("sparseg segment absent.bin -o a.label", false, "error: absent.bin: No such file");
    desk.expect(
        "sparseg segment scan.bin -o a.txt",
        false,
        "must end in .label, .npy, .pcd, .png, .gif or .mcap",
    );
    desk.expect(
        "sparseg segment scan.bin -o scan.bin/a.label -p device:=cpu",
        false,
        "cannot write",
    );
    desk.expect(
        "sparseg segment scan.bin -o a.label --params-file absent.yaml",
        false,
        "absent.yaml",
    );
    desk.expect("sparseg segment scan.bin -o a.pcd -p device:=cpu", true, "labelled");
    desk.expect("sparseg segment a.pcd -o ./a.pcd", false, "is the input");
}

// The name must not hold `cuda`, because scripts/test runs such tests only with a driver.
#[test]
fn without_a_gpu_auto_says_why_and_asking_for_one_fails() {
    if Cuda::new(Precision::Fp32).is_ok() {
        return skip("this machine has a CUDA driver");
    }
    let desk = Desk::new();
    desk.expect("sparseg segment scan.bin -o a.label", true, "using the CPU, because");
    desk.expect(
        "sparseg segment scan.bin -o a.label -p device:=cuda",
        false,
        "error: device is cuda, but",
    );
    desk.expect(
        "sparseg segment scan.bin -o a.label -p precision:=fp16",
        false,
        "fp16 needs a GPU, but",
    );
}
