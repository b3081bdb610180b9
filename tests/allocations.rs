//! Checks what a scan allocates once the pipeline is warm. This test is a separate program, because
//! it watches the allocations of every thread.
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
    pipeline::{Event, Outputs, Results},
};

struct Watcher;

static LARGEST: AtomicUsize = AtomicUsize::new(0);
static IN_USE: AtomicUsize = AtomicUsize::new(0);
#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

// SAFETY: every call goes to the system allocator, and is only counted here.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.fetch_max(layout.size(), Ordering::Relaxed);
        IN_USE.fetch_add(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller meets the requirements of `GlobalAlloc`, which are the same here.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Ordering::Relaxed);
        // SAFETY: the caller meets the requirements of `GlobalAlloc`, which are the same here.
        unsafe { System.dealloc(address, layout) }
    }
}

const SCANS_A_LAP: usize = 6;
/// The most points in any scan.
const POINTS: usize = 102_000;

/// Scans of different sizes, from a lidar that stands on flat ground 6 m before a wall.
fn yard() -> Vec<Cloud> {
    let mut random = common::Random(0);
    let mut point = |index: usize| {
        let (a, b) = (random.value(), random.value());
        if index.is_multiple_of(8) {
            [6.0, 5.0 * a, b - 0.73, 0.5]
        } else {
            [6.0 * a, 20.0 * b, -1.73, 0.5]
        }
    };
    let sizes: [usize; SCANS_A_LAP] = [100_000, 101_000, 99_000, 98_000, POINTS, 100_000];
    let scan = |size| Cloud::from_xyzi(&Vec::from_iter((0..size).map(&mut point))).unwrap();
    sizes.map(scan).into()
}

/// One pass over all scans.
struct Lap {
    largest_allocation: usize,
    bytes_in_use: usize,
    last: Results,
}

/// Plays the scans again and again, at 10 Hz.
fn laps(odom_frame: FrameChoice, wanted: Outputs) -> impl Iterator<Item = Lap> {
    let mut config = Config::default();
    config.model = Some("tests/fixtures/model-v1.safetensors".into());
    config.device = Device::Cpu;
    config.odom_frame = odom_frame;
    let mut pipeline = Pipeline::new(&config).unwrap();
    let clouds = yard();
    let mut stamp = Duration::ZERO;
    std::iter::repeat_with(move || {
        let mut largest_allocation = 0;
        let mut last = None;
        for cloud in &clouds {
            stamp += Duration::from_millis(100);
            let cloud = StampedCloud::new(stamp, "lidar", cloud.clone());
            LARGEST.store(0, Ordering::Relaxed);
            pipeline.push(stamp, Event::Cloud { input: 0, cloud });
            pipeline.flush();
            let frame = pipeline.next_frame().unwrap().unwrap();
            last = Some(pipeline.process(&frame, wanted).unwrap().remove(0).unwrap());
            largest_allocation = largest_allocation.max(LARGEST.load(Ordering::Relaxed));
        }
        let bytes_in_use = IN_USE.load(Ordering::Relaxed);
        Lap { largest_allocation, bytes_in_use, last: last.unwrap() }
    })
}

/// The two checks are in one test, because separate tests would count each other's allocations.
#[test]
fn a_warm_pipeline_reuses_its_memory() {
    labels_need_no_buffer_larger_than_their_probabilities();
    the_map_and_the_tracker_do_not_grow_in_a_known_place();
}

fn labels_need_no_buffer_larger_than_their_probabilities() {
    for odom_frame in [FrameChoice::None, FrameChoice::Auto] {
        let warm = laps(odom_frame, Outputs::empty()).nth(1).unwrap();
        let largest = warm.largest_allocation;
        assert!(largest <= POINTS * size_of::<f32>(), "{largest} bytes");
    }
}

fn the_map_and_the_tracker_do_not_grow_in_a_known_place() {
    let mut laps = laps(FrameChoice::Auto, Outputs::all());
    let warm_bytes = laps.nth(2).unwrap().bytes_in_use;
    let later = laps.nth(4).unwrap();
    let grid = later.last.grid.as_ref().unwrap();
    assert!(grid.is_current && grid.cost_at([6.02, 0.0]) == 100, "the map has not seen the wall");
    // A leak of one byte for each point would add 30 times as much.
    assert!(later.bytes_in_use <= warm_bytes + POINTS, "{warm_bytes}, {}", later.bytes_in_use);
}
