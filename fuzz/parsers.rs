//! Runs any of the parsers under a memory limit. The extension of a seed file selects the parser. A
//! parser may reject its input, but must not panic, hang or exceed the limit.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fs,
    io::{Cursor, Write},
    ops::ControlFlow,
    path::PathBuf,
    ptr,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::Result;
use sparseg::{
    Cloud, Config,
    cloud::StampedCloud,
    config::{Device, Source},
    eval::{self, Report},
    io::{bag::Bag, pcd_file, read_scan, ros},
    model::{ImportOptions, Model, import},
    pipeline::{Event, Outputs, Pipeline, Topic},
};
use zip::{ZipWriter, write::SimpleFileOptions};

/// The inputs are a few kilobytes, so a parser comes near this limit only if it trusts a size in
/// the input without checking it.
const MAX_MEMORY: usize = 128 << 20;
const SMALL_MODEL: &[u8] = include_bytes!("../tests/fixtures/model-v1.safetensors");

struct Capped(AtomicUsize);

#[global_allocator]
static ALLOCATOR: Capped = Capped(AtomicUsize::new(0));

// SAFETY: every call goes to the system allocator, or returns null to report a failure.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_MEMORY.saturating_sub(self.0.load(Ordering::Relaxed)) {
            return ptr::null_mut();
        }
        self.0.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller meets the requirements of `GlobalAlloc`, which are the same here.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller meets the requirements of `GlobalAlloc`, which are the same here.
        unsafe { System.dealloc(address, layout) }
    }
}

/// Parses `bytes` and then uses the result, because a bad value often causes harm only when used.
pub fn parse(kind: &str, bytes: &[u8]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let saved = |bytes: &[u8]| -> Result<PathBuf> {
        let path = folder.path().join(format!("input.{kind}"));
        Ok(fs::write(&path, bytes).map(|()| path)?)
    };
    let small = || Model::from_bytes(SMALL_MODEL);
    let few_points = || Cloud::from_xyzi(&[[5.0, 0.0, -1.7, 0.5], [5.0, 0.1, -1.7, 0.0]]);
    match kind {
        "pcd" | "bin" | "ply" | "npy" => {
            label(Config::default(), &small()?, &read_scan(&saved(bytes)?)?)
        }
        "cdr" | "ros1" => {
            let transforms = ros::decode_transforms(kind, bytes);
            let livox = ros::decode_cloud("livox_ros_driver2/msg/CustomMsg", kind, bytes);
            match ros::decode_cloud(ros::POINT_CLOUD, kind, bytes).or(livox) {
                Ok(message) => label(Config::default(), &small()?, &message.cloud),
                Err(_) => transforms.map(drop),
            }
        }
        "mcap" | "db3" | "bag" => {
            let bag = Bag::open(&saved(bytes)?)?;
            let _ = bag.read(
                |_| true,
                |message| {
                    drop(message.data());
                    ControlFlow::Continue(())
                },
            );
            Ok(())
        }
        "safetensors" => {
            let model = Model::from_bytes(bytes)?;
            drop(model.to_string());
            label(Config::default(), &model, &few_points()?)
        }
        "pth" => Ok(import(&saved(bytes)?, &ImportOptions::default()).map(drop)?),
        "pkl" => Ok(import(&saved(&zipped(bytes)?)?, &ImportOptions::default()).map(drop)?),
        "yaml" => label(
            Config::from_sources(&[Source::file(&saved(bytes)?)?], None)?,
            &small()?,
            &few_points()?,
        ),
        "json" => {
            let mut reports = Report::from_json(str::from_utf8(bytes)?)?;
            drop((
                eval::text(&reports),
                eval::page(&reports, &[], None),
                Report::to_json(&reports),
            ));
            let last = reports[reports.len() - 1].clone();
            drop(reports[0].merge(last));
            reports[0].check_complete()
        }
        _ => panic!("there is no parser for {kind}"),
    }
}

fn label(mut config: Config, model: &Model, cloud: &Cloud) -> Result<()> {
    (config.device, config.threads) = (Device::Cpu, 1.try_into().ok());
    let mut pipeline = Pipeline::with_model(&config, model)?;
    drop(pcd_file(cloud));
    let cloud = StampedCloud::new(Duration::ZERO, "", cloud.clone());
    pipeline.push(Duration::ZERO, Event::Cloud { input: 0, cloud });
    pipeline.flush();
    let frame = pipeline.next_frame().unwrap()?;
    let results = pipeline.process(&frame, Outputs::all())?.remove(0)?;
    for topic in Topic::all_of(Outputs::all(), &config) {
        ros::encode_output(&topic, &results, pipeline.settings()).transpose()?;
    }
    Ok(())
}

/// Wraps a pickle in a zip file, as `torch.save` does. If the fuzzer mutated the zip file itself,
/// the checksums would nearly always fail before the pickle was read.
fn zipped(pickle: &[u8]) -> Result<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let storages = (0..64).map(|key| (format!("data/{key}"), &[0; 1024][..]));
    for (name, contents) in [("data.pkl".into(), pickle)].into_iter().chain(storages) {
        zip.start_file(format!("archive/{name}"), SimpleFileOptions::default())?;
        zip.write_all(contents)?;
    }
    Ok(zip.finish()?.into_inner())
}
