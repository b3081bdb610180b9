//! Scan files.

use std::fs;

use sparseg::{
    Cloud,
    io::{Error, pcd_file, read_scan},
};

use crate::common::{Outcome, Random, assert_refused};

const HEADER: &str = "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z ring\nSIZE 4 4 4 2\nTYPE F F F U\nCOUNT 1 1 1 1\nWIDTH 1\nHEIGHT 2\nPOINTS 2\nDATA ";
const ROWS: &str = "1 2 3.5 7\n-4 5e0 6 300\n";

fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<Cloud, Error> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    read_scan(&folder.path().join(name))
}

fn ascii() -> String {
    format!("{HEADER}ascii\n{ROWS}")
}

fn binary() -> Vec<u8> {
    let record =
        |xyz: [f32; 3], ring: u16| [bytemuck::bytes_of(&xyz), &ring.to_le_bytes()].concat();
    [format!("{HEADER}binary\n").into(), record([1.0, 2.0, 3.5], 7), record([-4.0, 5.0, 6.0], 300)]
        .concat()
}

/// Stores one column after another, as a single literal run of LZF.
fn compressed() -> Vec<u8> {
    let (xyz, rings) = ([1.0f32, -4.0, 2.0, 5.0, 3.5, 6.0], [7u16, 300]);
    [
        format!("{HEADER}binary_compressed\n").as_bytes(),
        bytemuck::bytes_of(&[29u32, 28]),
        &[27],
        bytemuck::bytes_of(&xyz),
        bytemuck::bytes_of(&rings),
    ]
    .concat()
}

#[test]
fn all_encodings_and_habits_give_one_cloud() -> Outcome {
    let expected = read("scan.pcd", binary())?;
    assert!(
        expected.positions().eq([[1.0, 2.0, 3.5], [-4.0, 5.0, 6.0]])
            && expected.values("ring").unwrap().eq([7.0, 300.0])
    );
    assert_eq!((expected.layout().width, expected.layout().height), (1, 2));
    let texts = [
        ascii(),
        ascii().replace('\n', "\r\n"),
        ascii().replace(' ', " \t").replace('\n', "\n\n"),
        format!("\u{feff}{}", ascii().trim_end().replace("# .PCD v0.7\nVERSION 0.7\n", "")),
        ascii().replace("COUNT 1 1 1 1\n", "").replace("300", "300.0"),
    ];
    for contents in texts.map(String::into_bytes).into_iter().chain([
        compressed(),
        [binary(), vec![0; 4000]].concat(),
        pcd_file(&expected),
    ]) {
        assert_eq!(read("SCAN.PCD", contents)?, expected);
    }
    Ok(())
}

#[test]
fn damaged_files_say_what_is_wrong() {
    for (old, new, words) in [
        ("-4 5e0 6 300\n", "", "1 of the 2 points"),
        ("300\n", "300\n1 1 1 1\n", "line 13 is past the 2 points"),
        ("3.5 7", "3.5", "line 11 has 3 values"),
        ("3.5", "3,5", "line 11: \"3,5\""),
        ("300", "70000", "\"70000\" is not a value of field \"ring\""),
        ("POINTS 2", "POINTS 3", "POINTS is 3, but WIDTH 1 x HEIGHT 2"),
        ("SIZE 4 4 4 2", "SIZE 4 4 4", "equally long"),
        ("F F F U", "F F F F", "TYPE F and SIZE 2"),
        ("x y z", "a b c", "named \"x\""),
        (
            "WIDTH 1\nHEIGHT 2\nPOINTS 2",
            "WIDTH 4000000000\nHEIGHT 4000000000",
            "limit of 8000000 points",
        ),
        ("COUNT 1 1 1 1", "COUNT 1 1 1 4000000000", "limit of 536870912 bytes"),
        ("ascii", "zip", "must be ascii, binary or binary_compressed"),
    ] {
        assert_refused(read("scan.pcd", ascii().replace(old, new)), words);
    }
    assert_refused(read("scan.pcd", &binary()[..binary().len() - 1]), "27 of the 28 bytes");
    assert_refused(read("scan.pcd", [binary(), vec![1; 14]].concat()), "more data");
    assert_refused(read("scan.pcd", "<html>Not found</html>"), "not a PCD file");
    assert_refused(read("scan.bin", [0; 17]), "17 bytes are not whole points");
    assert_refused(
        read("scan.bin", "version https://git-lfs.github.com/spec/v1\noid s"),
        "does not hold float32",
    );
    assert_refused(read("scan.ply", ""), "its header must have the lines");
    assert_refused(read("scan.las", ""), "must end in");
}

#[test]
fn no_change_of_a_few_bytes_panics() {
    let mut random = Random(6);
    let mut refused = 0;
    for mut contents in
        [ascii().into_bytes(), binary(), compressed()].into_iter().cycle().take(1500)
    {
        for _ in 0..=random.below(3) {
            let place = random.below(contents.len() as u32) as usize;
            contents[place] = if random.below(2) == 0 {
                b"0189 \n"[random.below(6) as usize]
            } else {
                random.below(256) as u8
            };
        }
        match read("scan.pcd", contents) {
            Ok(cloud) => assert_eq!(cloud.positions().count(), cloud.len()),
            Err(_) => refused += 1,
        }
    }
    assert!((1..1500).contains(&refused));
}

#[test]
fn nuscenes_files_have_five_floats_a_point() -> Outcome {
    let cloud = read("sweep.pcd.bin", bytemuck::bytes_of(&[1.0f32, 2.0, 3.0, 40.0, 5.0]))?;
    assert!(
        cloud.positions().eq([[1.0, 2.0, 3.0]]) && cloud.values("intensity").unwrap().eq([40.0])
    );
    Ok(())
}
