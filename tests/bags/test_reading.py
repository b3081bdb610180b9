"""Every kind of bag gives the labels that the same scans give as files."""

import shutil
import sqlite3
from contextlib import closing

import mcap.writer
import numpy as np
import pytest

import bagging
from bagging import CLOUD, PERIOD, ROS1, ROS2, START, cloud, drive, scan, transforms

LEVEL = (0, 0, 0, 1)


def first(expected, count):
    return dict(list(expected.items())[:count])


def write_mcap(path, messages, finish=True, **options):
    with path.open("wb") as file:
        writer = mcap.writer.Writer(file, **{"chunk_size": 100_000} | options)
        writer.start("ros2")
        channels = {}
        for topic, time, content in messages:
            kind = content.__msgtype__
            if topic not in channels:
                schema = writer.register_schema(kind, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time, bytes(ROS2.serialize_cdr(content, kind)), 0)
        if finish:
            writer.finish()
    return path


@pytest.mark.parametrize(
    ("storage", "compression"),
    [
        *(
            (storage, mode)
            for storage in ("SQLITE3", "MCAP")
            for mode in ("NONE", "FILE", "MESSAGE")
        ),
        ("MCAP", "STORAGE"),
    ],
)
def test_rosbag2_as_a_folder_a_bare_file_and_with_no_metadata(desk, expected, storage, compression):
    bag = bagging.write(desk / "bag", drive(6), storage, compression).rename(desk / "my #1 bag?")
    before = {path: path.read_bytes() for path in bag.iterdir()}
    assert desk.labels(bag) == expected
    assert {path: path.read_bytes() for path in bag.iterdir()} == before
    (bag / "metadata.yaml").unlink()
    assert desk.labels(bag) == desk.labels(*bag.iterdir()) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"compression": mcap.writer.CompressionType.LZ4},
        {"use_chunking": False},
        {"use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
        {"index_types": mcap.writer.IndexType.CHUNK},
    ],
    ids=str,
)
def test_mcap_whatever_its_writer_left_out(desk, expected, options):
    assert desk.labels(write_mcap(desk / "a.mcap", drive(6), **options)) == expected


@pytest.mark.parametrize("chunk_size", [100_000, 500_000, 10**8])
def test_mcap_is_read_in_the_order_of_time(desk, expected, chunk_size):
    backwards = list(drive(6))[::-1]
    assert desk.labels(write_mcap(desk / "a.mcap", backwards, chunk_size=chunk_size)) == expected


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1(desk, expected, compression):
    assert desk.labels(bagging.write_ros1(desk / "a.bag", drive(6, ROS1), compression)) == expected


def test_big_endian_cdr(desk, expected):
    messages = [
        (topic, time, bytes(ROS2.serialize_cdr(content, CLOUD, little_endian=False)))
        for topic, time, content in list(drive(6))[::2]
    ]
    assert desk.labels(bagging.write(desk / "bag", messages)) == expected


@pytest.mark.parametrize("version", [4, 5, 6, 7, 8, 9, None])
def test_a_split_bag_of_each_metadata_version(desk, expected, version):
    (desk / "bag").mkdir()
    names = [f"bag_{number}.db3" for number in (8, 9, 10)]
    for index, name in enumerate(names):
        part = bagging.write(desk / f"part{index}", list(drive(6))[4 * index : 4 * index + 4])
        with closing(sqlite3.connect(next(part.glob("*.db3")).rename(desk / "bag" / name))) as old:
            if version in (4, 5):
                old.executescript(
                    "DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata;"
                    "ALTER TABLE topics DROP COLUMN type_description_hash"
                )
    if version:
        shutil.copy(desk / "bag" / names[0], desk / "bag/not_listed.db3")
        listed = [f"renamed/{name}" for name in names] if version == 4 else names
        text = (
            f"rosbag2_bagfile_information:\n  version: {version}\n  relative_file_paths: {listed}"
        )
        (desk / "bag/metadata.yaml").write_text(text)
    assert desk.labels("bag") == expected
    if version:
        (desk / "bag" / names[1]).unlink()
        desk.labels("bag", status=1, says="lists bag/bag_9.db3, which is not there")


def write_grown_database(path):
    """When an SQLite table outgrows its first page, that page moves to the end of the file. Here
    that happens early, as in any real recording, so that cutting the file does not remove it."""
    note = ROS2.types["std_msgs/msg/String"]("note")
    early = [("/chatter", START - 200 + index, note) for index in range(200)]
    return next(bagging.write(path / "bag", [*early, *drive(6)]).glob("*.db3"))


@pytest.mark.parametrize(
    "make",
    [
        lambda path: write_mcap(path / "a.mcap", drive(6)),
        lambda path: write_mcap(path / "a.mcap", drive(6), use_chunking=False),
        lambda path: write_mcap(
            path / "a.mcap",
            drive(6),
            chunk_size=10**8,
            compression=mcap.writer.CompressionType.NONE,
        ),
        write_grown_database,
        lambda path: next(bagging.write(path / "bag", drive(6), "MCAP", "FILE").glob("*.zstd")),
        lambda path: bagging.write_ros1(path / "a.bag", drive(6, ROS1)),
        lambda path: bagging.write_ros1(path / "a.bag", drive(6, ROS1), "LZ4"),
    ],
    ids=["chunks", "no chunks", "one chunk", "sqlite", "zstd", "ros1", "ros1 lz4"],
)
def test_a_cut_recording_yields_all_that_is_whole(desk, expected, make):
    file = make(desk.folder)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * 4.7 / 6)])
    assert desk.labels(file, says="is truncated") == first(expected, 4)


def test_a_killed_recorder_leaves_its_last_scans_in_the_write_ahead_log(desk, expected):
    source = next(bagging.write(desk / "source", drive(6)).glob("*.db3"))
    (desk / "bag").mkdir()
    with closing(sqlite3.connect(source, isolation_level=None)) as recorder:
        rows = recorder.execute("SELECT * FROM messages WHERE id > 4").fetchall()
        recorder.executescript("DELETE FROM messages WHERE id > 4; VACUUM; PRAGMA journal_mode=WAL")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        for suffix in ("", "-wal"):
            shutil.copy(f"{source}{suffix}", desk / f"bag/bag_0.db3{suffix}")
    (desk / "bag/bag_1.db3").touch()
    before = {path: path.read_bytes() for path in (desk / "bag").iterdir()}
    assert desk.labels("bag", says="did not close it") == expected
    assert {path: path.read_bytes() for path in (desk / "bag").iterdir()} == before


def test_an_encrypted_ros1_bag_is_not_taken_for_a_cut_one(desk):
    fields = [b"op=\x03", b"encryptor=rosbag/AesCbcEncryptor"]
    header = b"".join(len(field).to_bytes(4, "little") + field for field in fields)
    (desk / "a.bag").write_bytes(b"#ROSBAG V2.0\n" + len(header).to_bytes(4, "little") + header)
    desk.run("check", "a.bag", status=1, says="rosbag decrypt")


def test_a_damaged_chunk_costs_only_its_own_scan(desk, expected):
    none = mcap.writer.CompressionType.NONE
    data = bytearray(write_mcap(desk / "a.mcap", drive(6), compression=none).read_bytes())
    data[len(data) * 11 // 24] ^= 1
    (desk / "a.mcap").write_bytes(data)
    found = list(desk.labels("a.mcap", says="damaged").values())
    assert found == [labels for name, labels in expected.items() if name != "000002"]


def test_a_bad_message_is_counted_and_skipped(desk, expected):
    whole = bytes(ROS2.serialize_cdr(cloud(scan(0), START), CLOUD))
    wrong = cloud(scan(0), START)
    wrong.width += 1
    bad = [("/points", START - 2, whole[:-100]), ("/points", START + PERIOD, wrong)]
    bag = bagging.write(desk / "bag", [*bad, *drive(6)])
    assert desk.labels(bag, says="skipped 2 bad") == expected
    desk.labels(bagging.write(desk / "bad", bad), status=1, says="all 2 messages were skipped")


def test_topics_are_chosen_or_listed(desk, expected):
    bag = bagging.write(desk / "bag", [*drive(6), *drive(2, topic="/rear/points")])
    flags = "Choose one:\n  --topic /points        (6 scans)\n  --topic /rear/points   (2 scans)"
    desk.labels(bag, status=1, says=flags)
    desk.labels(bag, "--topic", "/chatter", status=1, says=flags)
    assert desk.labels(bag, "--topic", "points") == expected
    assert desk.labels(bag, "-p", "sensor.topic:=/rear/points") == first(expected, 2)
    desk.labels(bagging.write(desk / "quiet", list(drive(1))[1:]), status=1, says='"/chatter"')
    (desk / "page.mcap").write_text("<html>")
    desk.labels("page.mcap", status=1, says="this is not an MCAP file")


@pytest.mark.parametrize(
    ("flags", "indices"),
    [
        ("--start 2 --end 5", [2, 3, 4]),
        ("--start 0.1s --every 2", [1, 3, 5]),
        ("--end 0.25s", [0, 1, 2]),
        ("--start 1 --shard 2/2", [1, 2, 3]),
    ],
)
def test_selected_scans_keep_the_height_of_the_first(desk, flags, indices):
    def risen(index):
        points = scan(index).copy()
        points["z"] += 0.3 * index
        return "/points", START + index * PERIOD, cloud(points, START + index * PERIOD)

    bag = bagging.write(desk / "bag", map(risen, range(6)))
    every = desk.labels(bag)
    assert desk.labels(bag, *flags.split()) == {f"{i:06}": every[f"{i:06}"] for i in indices}
    desk.labels(bag, "--start", "60s", status=1, says="no scan lies within")


@pytest.mark.parametrize("store", [ROS1, ROS2], ids=["ros1", "ros2"])
def test_lidars_are_fused_with_their_mounts_from_tf_static(desk, store):
    whole = scan(0, 600)
    is_front, is_rear = whole["x"] > -2, whole["x"] < 2
    rear = whole[is_rear].copy()
    # Upside down and facing back, 1 m behind the front lidar and 0.5 m below it.
    rear["x"], rear["z"] = -1 - rear["x"], -0.5 - rear["z"]
    chain = transforms(
        ("ground", "base", (0.5, 0, 0.25), LEVEL),
        ("base", "front", (-0.5, 0, 1.5), LEVEL),
        ("/base", "/rear", (-1.5, 0, 1), (0, 1, 0, 0)),
        store=store,
    )
    messages = [
        ("/rear/points", START, cloud(rear, START + 20_000_000, "rear", store)),
        ("/front/points", START + 30_000_000, cloud(whole[is_front], START, "front", store)),
        ("/tf_static", START + 10**9, chain),
    ]
    write = bagging.write if store is ROS2 else bagging.write_ros1
    bag = write(desk / ("bag" if store is ROS2 else "a.bag"), messages)
    one = bagging.write(desk / "one", [("/points", START, cloud(whole, START))])
    expected = np.array(desk.labels(one, "-p", "sensor.height:=1.75")["000000"])

    inputs = ["-p", "inputs:=[front, rear]"]
    found = desk.labels(bag, *inputs, "-p", "ground_frame:=ground")
    for name, part in [("front", is_front), ("rear", is_rear)]:
        assert (found[f"{name}/000000"] == expected[part]).mean() > 0.99
    desk.labels(bag, *inputs, "-p", "ground_frame:=odom", status=1, says="front -> base -> ground")
    assert "roll 3.142" in desk.run("check", bag, *inputs).stdout


def test_real_recordings(desk, shared):
    ouster = shared / "recordings/pointcloudset_ouster.mcap"
    desk.run("segment", ouster, "-o", "out.mcap")
    for _, message in bagging.read(desk / "out.mcap")["/sparseg/output/labeled"]:
        points = bagging.points_of(message)
        distance = np.sqrt(sum(points[axis].astype("f8") ** 2 for axis in "xyz"))
        assert (message.height, message.width) == (64, 2048)
        assert np.array_equal(points["class_id"] == 255, distance < 0.5)

    raw = (shared / "recordings/cloudini_dds_message.cdr").read_bytes()
    desk.run("segment", bagging.write(desk / "bag", [("/points", START, raw)]), "-o", "out")
    original = bagging.points_of(ROS2.deserialize_cdr(raw, CLOUD))
    labelled = bagging.points_of(bagging.read(desk / "out")["/sparseg/output/labeled"][0][1])
    for name in original.dtype.names:
        np.testing.assert_array_equal(labelled[name], original[name])
