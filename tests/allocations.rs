//! Alone in its program, because it watches every thread's allocations.
#![allow(unsafe_code)]

mod common;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use sparseg::{
    Cloud, Config, Pipeline,
    cloud::StampedCloud,
    config::{Device, FrameChoice},
    pipeline::{Event, Outputs},
};

struct Watcher;

static LARGEST: AtomicUsize = AtomicUsize::new(0);
#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

// SAFETY: it only observes the system's allocator.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

#[test]
fn a_warm_scan_allocates_nothing_larger_than_its_probabilities() -> common::Outcome {
    let mut random = common::Random(0);
    let mut scan = |points| {
        Cloud::from_xyzi(
            &(0..points)
                .map(|_| [30.0 * random.value(), 30.0 * random.value(), -1.73, 0.5])
                .collect::<Vec<_>>(),
        )
    };
    let mut config = Config::default();
    (config.model, config.device) =
        (Some("tests/fixtures/model-v1.safetensors".into()), Device::Cpu);
    let sizes = [100_000, 101_000, 99_000, 98_000, 102_000, 100_000];
    let clouds = sizes.into_iter().map(&mut scan).collect::<Result<Vec<_>, _>>()?;
    // What the odometry and the steady labels remember grows with each new place, so they are warm
    // only in a second lap.
    for (odom_frame, laps, cold_scans) in [(FrameChoice::None, 1, 3), (FrameChoice::Auto, 2, 6)] {
        config.odom_frame = odom_frame;
        let mut pipeline = Pipeline::new(&config)?;
        for (number, cloud) in (0..).zip(clouds.iter().cycle().take(laps * clouds.len())) {
            let (stamp, points) = (Duration::from_millis(100) * number, cloud.len());
            let cloud = StampedCloud::new(stamp, "lidar", cloud.clone());
            LARGEST.store(0, Ordering::Relaxed);
            pipeline.push(stamp, Event::Cloud { input: 0, cloud });
            pipeline.flush();
            let frame = pipeline.next_frame().unwrap()?;
            pipeline.process(&frame, Outputs::empty())?.remove(0)?;
            let largest = LARGEST.load(Ordering::Relaxed);
            assert!(number < cold_scans || largest == points * size_of::<f32>(), "{largest} bytes");
        }
    }
    Ok(())
}
