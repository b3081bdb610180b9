//! Every documented item of the last release, with its signature. It only has to compile, and no
//! line may be changed or removed: a release adds its new items.
#![allow(dead_code, clippy::type_complexity)]

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
    vec::IntoIter,
};

use sparseg::{
    Labels, Scan, Segmenter, SensorFit, Timing, Transform,
    cloud::{self, Cloud, Datatype, Field, Layout},
    config::{self, *},
    io,
    model::{self, Class, ImportOptions, Model, UNet},
    sparse::{self, *},
};

fn labelling() {
    let _ = [
        Datatype::Int8,
        Datatype::Uint8,
        Datatype::Int16,
        Datatype::Uint16,
        Datatype::Int32,
        Datatype::Uint32,
        Datatype::Float32,
        Datatype::Float64,
        Datatype::Int64,
        Datatype::Uint64,
    ];
    let _: fn(Datatype) -> usize = Datatype::size;
    let _ = |Field { name, offset, datatype, count }| -> (String, u32, Datatype, u32) {
        (name, offset, datatype, count)
    };
    let _ = |Layout { width, height, fields, point_step, row_step, is_bigendian }| -> (u32, u32, Vec<Field>, u32, u32, bool,) { (width, height, fields, point_step, row_step, is_bigendian,) };
    let _: fn(Layout, Vec<u8>) -> Result<Cloud, cloud::Error> = Cloud::new;
    let _: fn(&[[f32; 4]]) -> Result<Cloud, cloud::Error> = Cloud::from_xyzi;
    let _: fn(&Cloud) -> &Layout = Cloud::layout;
    let _: fn(&Cloud) -> &[u8] = Cloud::data;
    let _: fn(Cloud) -> (Layout, Vec<u8>) = Cloud::into_parts;
    let _: fn(&Cloud) -> usize = Cloud::len;
    let _: fn(&Cloud) -> bool = Cloud::is_empty;
    let _ = Cloud::positions;
    let _ = Cloud::values;
    let _: fn(&Cloud, &[u8], &[f32]) -> Result<Cloud, cloud::Error> = Cloud::with_labels;
    let _: fn(&Cloud, IntoIter<[u8; 3]>) -> Result<Cloud, cloud::Error> = Cloud::with_colors;
    let _ = |Config {
                 model,
                 device,
                 precision,
                 threads,
                 sensor,
                 ground_frame,
                 inputs,
                 sensors,
                 sync_window_ms,
                 reliability,
                 range,
                 min_probability,
                 filter,
                 output,
                 diagnostics,
                 ..
             }|
     -> (
        Option<PathBuf>,
        Device,
        PrecisionChoice,
        Option<NonZeroUsize>,
        SensorConfig,
        Option<String>,
        Vec<String>,
        BTreeMap<String, SensorConfig>,
        f64,
        Reliability,
        RangeConfig,
        f64,
        FilterConfig,
        OutputConfig,
        DiagnosticsConfig,
    ) {
        (
            model,
            device,
            precision,
            threads,
            sensor,
            ground_frame,
            inputs,
            sensors,
            sync_window_ms,
            reliability,
            range,
            min_probability,
            filter,
            output,
            diagnostics,
        )
    };
    let _ = [Device::Auto, Device::Cpu, Device::Cuda];
    let _ = [
        PrecisionChoice::Auto,
        PrecisionChoice::Fp32,
        PrecisionChoice::Fp16,
        PrecisionChoice::Bf16,
    ];
    let _ = [Reliability::Auto, Reliability::Reliable, Reliability::BestEffort];
    let _ = |FilterConfig { remove_classes, .. }| -> (Vec<String>,) { (remove_classes,) };
    let _ = |OutputConfig { point_type, remap, .. }| -> (PointType, Vec<(String, u8)>) {
        (point_type, remap)
    };
    let _ = [PointType::Input, PointType::Autoware];
    let _ = |DiagnosticsConfig { latency_budget_ms, timeout_s, .. }| -> (f64, f64) {
        (latency_budget_ms, timeout_s)
    };
    let _: fn(&mut Overrides, &Path) -> Result<(), config::Error> = Overrides::add_file;
    let _: fn(&mut Overrides, &str) -> Result<(), config::Error> = Overrides::add_assignment;
    let _: fn(&Overrides, Option<&str>) -> Result<Config, config::Error> = Overrides::resolve;
    let _ = |ImportOptions {
                 voxel_size,
                 classes,
                 sensor_height,
                 intensity_max,
                 beams,
                 licence,
                 ..
             }|
     -> (Option<f64>, Option<Vec<Class>>, f64, f64, u32, String) {
        (voxel_size, classes, sensor_height, intensity_max, beams, licence)
    };
    let _ = |Class { name, id, color, .. }| -> (String, u32, [u8; 3]) { (name, id, color) };
    let _: fn() -> Result<Model, model::Error> = Model::builtin;
    let _: fn(&Path) -> Result<Model, model::Error> = Model::load;
    let _: fn(&[u8]) -> Result<Model, model::Error> = Model::from_bytes;
    let _: fn(&Model) -> &[Class] = Model::classes;
    let _: fn(&Model) -> f64 = Model::sensor_height;
    let _: fn(&Model) -> &str = Model::origin;
    let _: fn(&Model) -> &str = Model::licence;
    let _ = |Labels { classes, probabilities, timing, .. }| -> (Vec<u8>, Vec<f32>, Timing) {
        (classes, probabilities, timing)
    };
    let _ = Labels::colors;
    let _ = |Timing { total, stages, voxels, .. }| -> (Duration, Vec<(&'static str, Duration)>, Vec<usize>,) { (total, stages, voxels,) };
    let _ = Timing::with_total;
    let _ = |Scan { input, frame, cloud }| -> (usize, &'static str, &'static Cloud) {
        (input, frame, cloud)
    };
    let _: fn(&Config) -> Result<Segmenter, sparseg::Error> = Segmenter::new;
    let _: fn(&Config, &Model) -> Result<Segmenter, sparseg::Error> = Segmenter::with_model;
    let _: fn(&mut Segmenter, &Cloud) -> Result<Labels, sparseg::Error> = Segmenter::segment;
    let _: fn(&mut Segmenter, &[Scan]) -> Result<Vec<Labels>, sparseg::Error> =
        Segmenter::segment_together;
    let _: fn(&mut Segmenter, &Cloud) -> Result<Vec<f32>, sparseg::Error> = Segmenter::logits;
    let _: fn(&mut Segmenter, Scan) -> Result<(), sparseg::Error> = Segmenter::measure;
    let _: fn(&mut Segmenter, Transform) = Segmenter::add_transform;
    let _: fn(&Segmenter) -> &[Class] = Segmenter::classes;
    let _: fn(&Segmenter) -> String = Segmenter::device;
    let _: fn(&Segmenter) -> Precision = Segmenter::precision;
    let _: fn(&Segmenter) -> &SensorFit = Segmenter::sensor_fit;
    let _: fn(&Segmenter) -> Vec<&SensorFit> = Segmenter::sensor_fits;
    let _ = |SensorConfig {
                 topic,
                 height,
                 x,
                 y,
                 roll,
                 pitch,
                 yaw,
                 scale,
                 intensity_field,
                 intensity_max,
                 ..
             }|
     -> (
        Option<String>,
        Option<f64>,
        f64,
        f64,
        f64,
        f64,
        f64,
        f64,
        Option<String>,
        Option<f64>,
    ) {
        (topic, height, x, y, roll, pitch, yaw, scale, intensity_field, intensity_max)
    };
    let _ = |RangeConfig { min, max, .. }| -> (f64, f64) { (min, max) };
    let _ = |SensorFit { height, intensity, warnings, .. }| -> (Option<f64>, Option<String>, Vec<String>,) { (height, intensity, warnings,) };
    let _ = |Transform { parent, child, translation, rotation }| -> (String, String, [f64; 3], [f64; 4],) { (parent, child, translation, rotation,) };
    let _: fn(&Path) -> Result<Cloud, io::Error> = io::read_scan;
    let _: fn(&Cloud) -> Vec<u8> = io::pcd_file;
    let _: fn(&[u8], &[Class]) -> Vec<u8> = io::label_file;
    let _: fn(&Path, &ImportOptions) -> Result<Vec<u8>, model::Error> = model::import;
    let _: fn(&Path) -> Result<Vec<Class>, model::Error> = model::read_classes;
    let _: [usize; 4] =
        [cloud::MOST_POINTS, cloud::MOST_BYTES, cloud::MOST_FIELDS, model::MOST_CLASSES];
    let _: (u8, u64, &str) = (cloud::UNLABELLED, model::MOST_BYTES, NODE_NAME);
    let _ = |error| {
        matches!(
            error,
            model::Error::Unreadable { .. } | model::Error::Invalid(_) | model::Error::NoBuiltin
        )
    };
    let _ = (
        sparseg::Error::Config,
        sparseg::Error::Model,
        sparseg::Error::Cloud,
        sparseg::Error::Engine,
    );
    let _ = || -> Box<dyn Send> { Box::new(Segmenter::new(&sparseg::Config::default())) };
}

fn engine<B: Backend>(tensor: &SparseTensor<B>) {
    let _: fn(Option<NonZeroUsize>) -> Result<Cpu> = Cpu::new;
    let _: fn(Option<NonZeroUsize>, InstructionSet) -> Result<Cpu> = Cpu::with_instruction_set;
    let _: fn(Option<NonZeroUsize>) -> Result<Cpu> = Cpu::in_bf16;
    let _ = [
        InstructionSet::Avx512,
        InstructionSet::Avx2,
        InstructionSet::Neon,
        InstructionSet::Portable,
    ];
    let _: fn() -> Vec<InstructionSet> = InstructionSet::available;
    let _: fn(Precision) -> Result<Cuda> = Cuda::new;
    let _: fn(&B, &Model) -> Result<UNet<B>> = UNet::new;
    let _: fn(&UNet<B>, &SparseTensor<B>) -> Result<SparseTensor<B>> = UNet::forward;
    let _: fn(&UNet<B>, &SparseTensor<B>, fn(&SparseTensor<B>)) -> Result<SparseTensor<B>> =
        UNet::forward_observed;
    let _ = [Precision::Fp32, Precision::Fp16, Precision::Bf16];
    let _ = [Operator::Add, Operator::Multiply];
    let _: fn(&[&SparseTensor<B>]) -> Result<SparseTensor<B>> = SparseTensor::union;
    let _: fn(&[&SparseTensor<B>]) -> Result<SparseTensor<B>> = SparseTensor::concatenate;
    let _: fn(&SparseTensor<B>, &SparseTensor<B>, Operator) -> Result<SparseTensor<B>> =
        SparseTensor::combine;
    let _: fn(&B, Kernel, [usize; 2], &[f32], Option<&[f32]>) -> Result<Convolution<B>> =
        Convolution::new;
    let _: fn(Convolution<B>) -> Convolution<B> = Convolution::with_relu;
    let _: fn(&Convolution<B>) -> &Kernel = Convolution::kernel;
    let _: fn(&SparseTensor<B>, &Convolution<B>) -> Result<SparseTensor<B>> =
        SparseTensor::convolve;
    let _: fn(&SparseTensor<B>, &Convolution<B>, Fusion<B>) -> Result<SparseTensor<B>> =
        SparseTensor::convolve_fused;
    let _: fn(&SparseTensor<B>, &Convolution<B>, MapKey) -> Result<SparseTensor<B>> =
        SparseTensor::convolve_onto;
    let _: fn(&SparseTensor<B>, &Convolution<B>, MapKey) -> Result<SparseTensor<B>> =
        SparseTensor::convolve_transposed;
    let _: fn(&SparseTensor<B>, &Convolution<B>) -> Result<SparseTensor<B>> =
        SparseTensor::convolve_generative;
    let _: fn(&[usize], Vec<f32>) -> Result<Dense> = Dense::new;
    let _: fn(&Dense) -> &[usize] = Dense::shape;
    let _: fn(&Dense) -> &[f32] = Dense::values;
    let _: fn(&CoordinateManager<B>, &Dense) -> Result<SparseTensor<B>> = SparseTensor::from_dense;
    let _: fn(&SparseTensor<B>) -> Result<Dense> = SparseTensor::to_dense;
    let _: fn(&SparseTensor<B>, &[usize], [i32; 3]) -> Result<Dense> = SparseTensor::to_dense_in;
    let _ = |Point { batch, position }| -> (i32, [f32; 3]) { (batch, position) };
    let _: fn(i32, [f32; 3]) -> Point = Point::new;
    let _ = [Absent::Zero, Absent::Renormalize];
    let _: fn(&CoordinateManager<B>, &[Point], &[f32], usize) -> Result<TensorField<B>> =
        TensorField::new;
    let _: fn(&TensorField<B>) -> usize = TensorField::width;
    let _: fn(&TensorField<B>) -> Result<Vec<f32>> = TensorField::features;
    let _: fn(&TensorField<B>, Reduction) -> Result<SparseTensor<B>> = TensorField::quantize;
    let _: fn(&SparseTensor<B>, &TensorField<B>) -> Result<TensorField<B>> = SparseTensor::slice;
    let _: fn(&SparseTensor<B>, &TensorField<B>, Absent) -> Result<TensorField<B>> =
        SparseTensor::interpolate;
    let _: fn(&SparseTensor<B>, MapKey, Absent) -> Result<SparseTensor<B>> =
        SparseTensor::interpolate_onto;
    let _: fn(u32) -> Result<Kernel> = Kernel::cube;
    let _: fn(u32) -> Result<Kernel> = Kernel::cross;
    let _: fn(Vec<[i32; 3]>) -> Result<Kernel> = Kernel::custom;
    let _: fn(Kernel, u32) -> Result<Kernel> = Kernel::with_stride;
    let _: fn(Kernel, u32) -> Result<Kernel> = Kernel::with_dilation;
    let _: fn(&Kernel) -> &[[i32; 3]] = Kernel::offsets;
    let _: fn(&Kernel) -> [u32; 3] = Kernel::stride;
    let _: fn(&Kernel) -> [u32; 3] = Kernel::dilation;
    let _: fn(&MapKey) -> [u32; 3] = MapKey::stride;
    let _ = |Pair { offset, output, input }| -> (usize, usize, usize) { (offset, output, input) };
    let _ = |Statistics {
                 coordinate_maps_built,
                 coordinate_maps_reused,
                 kernel_maps_built,
                 kernel_maps_reused,
                 ..
             }|
     -> (usize, usize, usize, usize) {
        (coordinate_maps_built, coordinate_maps_reused, kernel_maps_built, kernel_maps_reused)
    };
    let _: fn(&B) -> CoordinateManager<B> = CoordinateManager::new;
    let _: fn(&CoordinateManager<B>) -> &B = CoordinateManager::backend;
    let _: fn(&CoordinateManager<B>, &[Coordinate], u32) -> Result<MapKey> =
        CoordinateManager::insert;
    let _: fn(&CoordinateManager<B>, MapKey, u32) -> Result<MapKey> = CoordinateManager::stride;
    let _: fn(&CoordinateManager<B>, MapKey) -> Result<Vec<Coordinate>> =
        CoordinateManager::coordinates;
    let _: fn(&CoordinateManager<B>, MapKey, MapKey, &Kernel) -> Result<Vec<Pair>> =
        CoordinateManager::kernel_map;
    let _: fn(&CoordinateManager<B>) -> Statistics = CoordinateManager::statistics;
    let _: fn(&CoordinateManager<B>) = CoordinateManager::clear;
    let _ = [Pooling::Average, Pooling::Sum, Pooling::Max];
    let _: fn(&SparseTensor<B>, Pooling, &Kernel) -> Result<SparseTensor<B>> = SparseTensor::pool;
    let _: fn(&SparseTensor<B>, Pooling, &Kernel, MapKey) -> Result<SparseTensor<B>> =
        SparseTensor::pool_transposed;
    let _: fn(&SparseTensor<B>, Pooling) -> Result<SparseTensor<B>> = SparseTensor::pool_globally;
    let _: fn(&SparseTensor<B>, MapKey) -> Result<SparseTensor<B>> = SparseTensor::broadcast;
    let _ = [
        Reduction::Average,
        Reduction::Sum,
        Reduction::Max,
        Reduction::First,
        Reduction::Random { seed: 0 },
    ];
    let _: fn(
        &CoordinateManager<B>,
        &[Coordinate],
        u32,
        &[f32],
        usize,
        Reduction,
    ) -> Result<SparseTensor<B>> = SparseTensor::new;
    let _: fn(&CoordinateManager<B>, MapKey, &[f32], usize) -> Result<SparseTensor<B>> =
        SparseTensor::on_map;
    let _: fn(&SparseTensor<B>) -> &CoordinateManager<B> = SparseTensor::manager;
    let _: fn(&SparseTensor<B>) -> MapKey = SparseTensor::key;
    let _: fn(&SparseTensor<B>) -> [u32; 3] = SparseTensor::stride;
    let _: fn(&SparseTensor<B>) -> usize = SparseTensor::width;
    let _: fn(&SparseTensor<B>) -> Result<Vec<Coordinate>> = SparseTensor::coordinates;
    let _: fn(&SparseTensor<B>) -> Result<Vec<f32>> = SparseTensor::features;
    let _: fn(&SparseTensor<B>) -> Result<SparseTensor<B>> = SparseTensor::relu;
    let _: fn(&SparseTensor<B>, &[bool]) -> Result<SparseTensor<B>> = SparseTensor::prune;
    let _: (fn(&B) -> String, fn(&B) -> Precision) = (B::description, B::precision);
    let _ = Fusion::default().concatenating(tensor).adding(Some(tensor));
    let _ = (BATCH_RANGE, COORDINATE_RANGE, PerAxis::from([1; 3]));
    let _ = (
        sparse::Error::OutOfRange,
        sparse::Error::TooFar,
        sparse::Error::Invalid,
        sparse::Error::Unavailable,
        sparse::Error::Device,
        sparse::Error::Overflow,
        sparse::Error::DifferentBackends,
    );
}
