//! Any layout gives the same labels, and a cloud that contradicts itself is refused.

use sparseg::cloud::{Cloud, Datatype, Datatype::*, Field, Layout, UNLABELLED};

use crate::{
    common::{Outcome, assert_refused},
    label, segmenter, yard,
};

type Fields<'a> = &'a [(&'a str, Datatype, u32)];

const XYZ: Fields = &[("x", Float32, 0), ("y", Float32, 4), ("z", Float32, 8)];

const FLOAT_INTENSITY: (&str, Datatype, u32) = ("intensity", Float32, 12);

/// The fields after x, y and z, and the `point_step`, of each layout.
#[rustfmt::skip]
const PRODUCERS: [(&str, Fields, u32); 18] = [
    ("Velodyne", &[FLOAT_INTENSITY, ("ring", Uint16, 16), ("time", Float32, 18)], 22),
    ("Ouster", &[
        ("intensity", Float32, 16), ("t", Uint32, 20), ("reflectivity", Uint16, 24),
        ("ring", Uint16, 26), ("ambient", Uint16, 28), ("range", Uint32, 32),
    ], 48),
    ("Hesai", &[FLOAT_INTENSITY, ("ring", Uint16, 16), ("timestamp", Float64, 18)], 26),
    ("Livox", &[FLOAT_INTENSITY, ("tag", Uint8, 16), ("line", Uint8, 17), ("timestamp", Float64, 18)], 26),
    ("RoboSense", &[FLOAT_INTENSITY], 16),
    ("RoboSense, old", &[("intensity", Uint8, 12)], 16),
    ("RoboSense, with feature", &[FLOAT_INTENSITY, ("feature", Uint8, 16)], 17),
    ("RoboSense, with all", &[
        FLOAT_INTENSITY, ("ring", Uint16, 16), ("timestamp", Float64, 18), ("feature", Uint8, 26),
    ], 27),
    ("Autoware", &[("intensity", Uint8, 12), ("return_type", Uint8, 13), ("channel", Uint16, 14)], 16),
    ("Autoware, long", &[
        ("intensity", Uint8, 12), ("return_type", Uint8, 13), ("channel", Uint16, 14),
        ("azimuth", Float32, 16), ("elevation", Float32, 20), ("distance", Float32, 24),
        ("time_stamp", Uint32, 28),
    ], 32),
    ("Gazebo", &[("intensity", Float32, 16), ("ring", Uint16, 24)], 32),
    ("Gazebo, new", &[FLOAT_INTENSITY, ("ring", Uint16, 16)], 18),
    ("Isaac Sim", &[], 12),
    ("CARLA", &[FLOAT_INTENSITY], 16),
    ("CARLA, semantic", &[("CosAngle", Float32, 12), ("ObjIdx", Uint32, 16), ("ObjTag", Uint32, 20)], 24),
    ("kitti2bag", &[("i", Float32, 12)], 16),
    ("unaligned", &[("reflectivity", Int16, 13)], 15),
    ("wide", &[("intensity", Uint64, 12)], 20),
];

fn layout(fields: Fields, point_step: u32, [width, height]: [u32; 2]) -> Layout {
    let fields = fields
        .iter()
        .map(|&(name, datatype, offset)| Field { name: name.into(), offset, datatype, count: 1 })
        .collect();
    Layout { width, height, fields, point_step, row_step: width * point_step, is_bigendian: false }
}

/// Fields other than x, y and z all get the intensity.
fn encode(layout: &Layout, points: &[[f32; 4]]) -> Vec<u8> {
    let mut data = vec![0xee; points.len() * layout.point_step as usize];
    for (record, point) in data.chunks_mut(layout.point_step as usize).zip(points) {
        for field in &layout.fields {
            let value =
                point[["x", "y", "z"].iter().position(|axis| *axis == field.name).unwrap_or(3)];
            let mut bytes = match field.datatype {
                Float32 => value.to_le_bytes().to_vec(),
                Float64 => f64::from(value).to_le_bytes().to_vec(),
                integer => (value as i64).to_le_bytes()[..integer.size()].to_vec(),
            };
            if layout.is_bigendian {
                bytes.reverse();
            }
            record[field.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
    }
    data
}

#[test]
fn every_layout_gives_the_same_labels_in_one_stream() -> Outcome {
    let points: Vec<_> =
        yard(1200, 4.0).into_iter().map(|[x, y, z, i]| [x, y, z, (i * 100.0).round()]).collect();
    let mut segmenter = segmenter("sensor.intensity_max:=100");
    let expected = label(&mut segmenter, &points);
    let unlit: Vec<_> = points.iter().map(|&[x, y, z, _]| [x, y, z, f32::NAN]).collect();
    let without_intensity = label(&mut segmenter, &unlit);
    let shuffled =
        vec![("intensity", Int32, 1), ("z", Float64, 5), ("x", Float64, 21), ("y", Float32, 14)];
    for (fields, step) in PRODUCERS
        .map(|(_, rest, step)| ([XYZ, rest].concat(), step))
        .into_iter()
        .chain([(shuffled, 29)])
    {
        for (shape, is_bigendian, padding, claimed) in
            [([1200, 1], false, 0, 0), ([40, 30], true, 0, 7), ([16, 75], false, 5, 16 * step + 5)]
        {
            let layout = Layout { is_bigendian, row_step: claimed, ..layout(&fields, step, shape) };
            let data = encode(&layout, &points)
                .chunks((shape[0] * step) as usize)
                .flat_map(|row| [row, &vec![0; padding]].concat())
                .collect();
            let cloud = Cloud::new(layout.clone(), data)?;
            let labels = segmenter.segment(&cloud)?;
            let has_intensity =
                fields.iter().any(|(name, ..)| ["intensity", "i", "reflectivity"].contains(name));
            let expected = if has_intensity { &expected } else { &without_intensity };
            assert!(labels.probabilities == expected.probabilities, "{layout:?}");

            let labelled = cloud.with_labels(&labels.classes, &labels.probabilities)?;
            assert_eq!(labelled.layout().fields[..fields.len()], layout.fields);
            assert!(labelled.positions().eq(points.iter().map(|&[x, y, z, _]| [x, y, z])));
            assert!(labelled.values("probability").unwrap().eq(labels.probabilities));
            assert!(
                labelled.values("class_id").unwrap().eq(labels.classes.into_iter().map(f32::from))
            );
        }
    }
    Ok(())
}

#[test]
fn missing_returns_and_points_out_of_range_keep_their_place() {
    let (mut segmenter, points) = (segmenter("range.min:=1 range.max:=50"), yard(800, 4.0));
    let expected = label(&mut segmenter, &points).classes;
    for bad in [
        [f32::NAN, 1.0, 1.0],
        [1.0, f32::NEG_INFINITY, 1.0],
        [0.0; 3],
        [0.5, 0.5, 0.5],
        [40.0, 40.0, 0.0],
        [f32::MAX; 3],
    ] {
        let mixed: Vec<_> =
            points.iter().flat_map(|&point| [[bad[0], bad[1], bad[2], 0.5], point]).collect();
        let classes = label(&mut segmenter, &mixed).classes;
        assert_eq!(
            classes,
            expected.iter().flat_map(|&class| [UNLABELLED, class]).collect::<Vec<_>>()
        );
    }
    assert_eq!(label(&mut crate::segmenter("range.min:=0"), &[[0.0; 4]]).classes, [UNLABELLED]);
}

#[test]
fn labels_replace_earlier_ones() -> Outcome {
    let layout = layout(&[XYZ, &[("class_id", Uint32, 12)]].concat(), 16, [1, 1]);
    let once = Cloud::new(layout, vec![7; 16])?.with_labels(&[1], &[0.5])?;
    let twice = once.with_labels(&[2], &[0.25])?;
    let names: Vec<_> = twice.layout().fields.iter().map(|field| field.name.as_str()).collect();
    assert_eq!(
        (names, twice.layout()),
        (vec!["x", "y", "z", "class_id", "probability"], once.layout())
    );
    assert!(
        twice.values("class_id").unwrap().eq([2.0])
            && twice.values("probability").unwrap().eq([0.25])
    );
    assert_refused(once.with_labels(&[], &[]), "0 labels");
    Ok(())
}

#[test]
fn an_empty_cloud_needs_no_fields() -> Outcome {
    let cloud = Cloud::new(layout(&[], 0, [0, 0]), Vec::new())?;
    let labels = segmenter("").segment(&cloud)?;
    assert!(
        labels.classes.is_empty()
            && cloud.with_labels(&[], &[])?.is_empty()
            && cloud.with_colors([].into_iter())?.is_empty()
    );
    Ok(())
}

#[test]
fn contradictions_and_limits_are_named() {
    let refused = |layout: Layout, bytes: usize, words: &str| {
        assert_refused(Cloud::new(layout, vec![0; bytes]), words)
    };
    refused(
        layout(XYZ, 12, [10, 2]),
        239,
        "239 bytes, but height 2 x width 10 x point_step 12 is 240",
    );
    refused(layout(XYZ, 12, [10, 2]), 252, "252 bytes");
    refused(layout(XYZ, 11, [1, 1]), 11, "\"z\" ends at byte 12, but point_step is 11");
    refused(layout(&XYZ[..2], 12, [1, 1]), 12, "one field named \"z\", and this has 0");
    refused(layout(&[XYZ, XYZ].concat(), 12, [1, 1]), 12, "this has 2");
    refused(layout(XYZ, 12, [8_000_001, 1]), 0, "limit of 8000000 points");
    refused(layout(XYZ, 600, [1000, 1000]), 0, "limit of 536870912 bytes");
    refused(layout(&[XYZ[0]; 1025], 12, [1, 1]), 12, "limit of 1024 fields");
    refused(
        Layout {
            width: u32::MAX,
            height: u32::MAX,
            point_step: u32::MAX,
            ..layout(XYZ, 12, [1, 1])
        },
        0,
        "limit",
    );
    assert_refused(Datatype::try_from(0), "datatype 0");
}
