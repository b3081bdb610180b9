//! Parameter files and assignments.

use std::fs;

use sparseg::{
    Config, Segmenter,
    config::{Error, Setting, Source},
};

use crate::{
    SMALL_MODEL,
    common::{Outcome, assert_refused},
    config,
};

fn resolve(yaml: &str, node: Option<&str>) -> Result<Config, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, yaml).unwrap();
    Config::from_sources(&[Source::file(file.path())?], node)
}

#[test]
fn the_shipped_file_and_the_reference_page_match_the_definitions() -> Outcome {
    let (shipped, page) =
        (fs::read_to_string("config/sparseg.yaml")?, fs::read_to_string("docs/parameters.md")?);
    assert_eq!(resolve(&shipped, None)?, Config::default());
    // Comment lines that follow each other become one line.
    let unwrap = |line: &str| match line.trim().strip_prefix("# ") {
        Some(comment) => format!("{comment} "),
        None => format!("{}\n", line.trim()),
    };
    let unwrapped: String = shipped.lines().map(unwrap).collect();
    for Setting { parameter, value, .. } in Config::default().settings() {
        let (name, description) = (parameter.name, parameter.description);
        let default = serde_yaml::to_string(&value)?.trim().replace('\'', "\"");
        let in_file = format!("{description} {}: {default}\n", name.rsplit('.').next().unwrap());
        assert!(unwrapped.contains(&in_file), "config/sparseg.yaml lacks\n{in_file}");
        let on_page = format!("| `{name}` | `{default}` | {description} |");
        assert!(page.contains(&on_page), "docs/parameters.md lacks\n{on_page}");
    }
    Ok(())
}

#[test]
fn a_file_of_the_first_release_is_read_whole() -> Outcome {
    let expected = config(&format!(
        "model:={SMALL_MODEL} device:=cpu precision:=fp32 threads:=3.0 sensor.height:=1.9 sensor.x:=0.5 sensor.y:=-0.25 \
         sensor.roll:=0.01 sensor.pitch:=0.02 sensor.yaw:=3.14 sensor.intensity_field:=reflectivity \
         sensor.intensity_max:=255.0 range.min:=1.0 range.max:=80.5 sensor.topic:=/points \
         sensor.scale:=0.001 ground_frame:=base_footprint inputs:=[front,rear] sensors.rear.topic:=/rear \
         sensors.rear.yaw:=0 sync_window_ms:=20 reliability:=best_effort min_probability:=0.5 \
         filter.remove_classes:=road,building output.point_type:=autoware output.remap:=[road=8] \
         diagnostics.latency_budget_ms:=80 diagnostics.timeout_s:=0.5"
    ));
    assert_eq!((expected.sensor.y, expected.range.max), (Some(-0.25), 80.5));
    assert_eq!(
        (expected.sensors["rear"].yaw, expected.sensors["rear"].y),
        (Some(0.0), Some(-0.25))
    );
    let yaml = fs::read_to_string("tests/fixtures/parameters-v1.yaml")?;
    assert_eq!(resolve(&yaml, None)?, expected);
    assert_eq!(resolve(&format!("\u{feff}{}", yaml.replace('\n', "\r\n")), None)?, expected);
    Ok(())
}

#[test]
fn a_copy_of_the_released_file_keeps_its_meaning() -> Outcome {
    let expected = config(
        "sensor.x:=0 sensor.y:=0 sensor.roll:=0 sensor.pitch:=0 sensor.yaw:=0 sensor.scale:=1 \
         ground_frame:='' odom_frame:='' transform_timeout_ms:=100",
    );
    assert!(!expected.uses_transforms());
    assert_eq!(
        resolve(&fs::read_to_string("tests/fixtures/parameters-0.2.yaml")?, None)?,
        expected
    );
    Ok(())
}

#[test]
fn node_names_match_as_in_rclcpp() -> Outcome {
    for (key, applies) in [
        ("/**", true),
        ("/**/sparseg", true),
        ("/*/sparseg", true),
        ("/car/**", true),
        ("car/sparseg", true),
        ("/*", false),
        ("sparseg", false),
        ("/bus/sparseg", false),
        ("/**/other", false),
    ] {
        let config = resolve(
            &format!("{key}: {{ros__parameters: {{range.max: 9}}}}"),
            Some("/car/sparseg"),
        )?;
        assert_eq!(config.range.max == 9.0, applies, "{key}");
    }
    Ok(())
}

#[test]
fn offline_the_one_node_that_is_named_is_taken() -> Outcome {
    let nested = "car: {sparseg: {ros__parameters: {range: {max: 9}}}}";
    assert_eq!(resolve(nested, None)?.range.max, 9.0);
    assert_refused(
        resolve(&format!("{nested}\nsparseg: {{ros__parameters: {{}}}}"), None),
        "--node /car/sparseg\n  --node /sparseg",
    );
    Ok(())
}

#[test]
fn mistakes_get_their_cure() {
    let ours = |values: &str| resolve(&format!("sparseg: {{ros__parameters: {{{values}}}}}"), None);
    assert_refused(ours("sensor: {hieght: 2}"), "did you mean \"sensor.height\"");
    assert_refused(ours("height: 2"), "did you mean \"sensor.height\"");
    assert_refused(ours("device: gpu"), "device must be one of auto, cpu, cuda, not gpu");
    assert_refused(ours("sensor.roll: 180"), "(radians), not 180");
    assert_refused(ours("sensor.height: .nan"), "sensor.height must be auto or a number");
    assert_refused(ours("threads: -1"), "threads must be a whole number");
    assert_refused(resolve("device: cpu", None), "ros__parameters:");
    assert_refused(resolve("sparseg:\n  ros__parameters:\n\tdevice: cpu", None), "line 3");
    assert_refused(Source::assignment("device=cpu"), "name:=value");
    assert_refused(ours("inputs: [a, a]"), "different names");
    assert_refused(ours("inputs: [a], sensors.b.x: 1"), "but inputs is [\"a\"]");
    assert_refused(ours("inputs: [a], sensors.a.yow: 1"), "did you mean \"sensors.a.yaw\"");
    assert_refused(ours("inputs: [a], sensors.a.yaw: 90"), "sensors.a.yaw must be");
    assert_refused(ours("output.remap: [car]"), "CLASS=ID");
    assert_refused(ours("sensor.topic: /my points"), "a topic's name");
    assert_eq!(ours("inputs: [''], filter.remove_classes: "), Ok(Config::default()));
    assert_eq!(ours("use_sim_time: true"), Ok(Config::default()));
    assert_eq!(resolve("/**: {ros__parameters: {wheel_base: 2}}", None), Ok(Config::default()));

    let start = |assignments: &str| {
        Segmenter::new(&config(&format!("model:={SMALL_MODEL} device:=cpu {assignments}")))
    };
    assert_refused(start("range.min:=300"), "less than range.max");
    assert_refused(start("inputs:=a,b sensor.topic:=/points"), "set sensors.b.topic");
    assert_refused(start("filter.remove_classes:=sky"), "but the model's classes are");
    assert_refused(start("output.point_type:=autoware"), "=ID to output.remap");
    assert_refused(start("precision:=fp16"), "fp16 needs a GPU");
    let mut direct = config(&format!("model:={SMALL_MODEL}"));
    direct.sensor.yaw = Some(f64::NAN);
    assert_refused(Segmenter::new(&direct), "sensor.yaw must be");
}

#[test]
fn repeated_keys_merge_and_the_later_value_wins() -> Outcome {
    let section = |values: &str| format!("sparseg:\n  ros__parameters: {{{values}}}\n");
    let parts =
        ["range: {min: 1, max: 8}", "range.max: 9, device: tty", "range: {max: 7}, device: cpu"];
    for separator in ["", "---\n"] {
        let merged = resolve(&parts.map(section).join(separator), None)?;
        assert_eq!(merged, config("range.min:=1 range.max:=7 device:=cpu"));
    }
    Ok(())
}

#[test]
fn aliases_merge_keys_and_empty_files_still_load() -> Outcome {
    let yaml = "other: {ros__parameters: &shared {range.min: 1, range.max: 8}}\n\
                sparseg: {ros__parameters: {range.max: 9, <<: *shared}}";
    assert_eq!(resolve(yaml, None)?, config("range.min:=1 range.max:=9"));
    for empty in ["", "# nothing\n", "sparseg:\n  ros__parameters:\n"] {
        assert_eq!(resolve(empty, None)?, Config::default());
    }
    Ok(())
}
