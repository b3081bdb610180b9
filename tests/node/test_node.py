"""The installed node, with the installed parameter file, against rclpy."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rclpy
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter

import street
from client import Client, to_array, to_message, values

PREFIX = Path(os.environ["SPARSEG_PREFIX"])
NODE = str(PREFIX / "lib/sparseg/sparseg_node")
DEFAULTS = ["--params-file", str(PREFIX / "share/sparseg/config/sparseg.yaml")]
SEQUENCE = Path(os.environ.get("SPARSEG_SHARED", "../shared")) / "data/semantickitti/sequences/08"
XYZI = np.dtype([(name, "f4") for name in ("x", "y", "z", "intensity")])
IDS = np.array([10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81])
OK, WARN, ERROR = b"\0", b"\1", b"\2"


@pytest.fixture(scope="module", autouse=True)
def ros():
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture(scope="module")
def scene():
    points, ids = street.cast()
    return np.ascontiguousarray(points).view(XYZI).ravel(), ids


@pytest.fixture
def start(tmp_path):
    """Whatever the test did, Ctrl-C must then end the node with status 0."""
    clients = []

    def start(*arguments, prefix="/sparseg"):
        with (tmp_path / "log").open("w") as log:
            clients.append(Client([NODE, "--ros-args", *DEFAULTS, *arguments], prefix, log))
        return clients[-1]

    yield start
    for client in clients:
        assert client.process.returncode == 0 or client.stop() == 0, (tmp_path / "log").read_text()


def status(report, task):
    return next(entry for entry in report.status if entry.name.endswith(f": {task}"))


def counts(report):
    keys = [pair.key for entry in report.status for pair in entry.values]
    assert len(keys) == len(set(keys))
    return [int(values(report)[key]) for key in ("received", "processed", "dropped", "rejected")]


@pytest.mark.skipif(not SEQUENCE.exists(), reason=f"{SEQUENCE} is absent")
def test_a_real_scan_comes_back_with_its_labels_and_timings(start, tmp_path):
    path, offline = SEQUENCE / "velodyne/000720.bin", tmp_path / "offline.label"
    client = start()
    client.connect()
    cloud = to_message(np.fromfile(path, XYZI), 7)
    ids = IDS[to_array(client.label(cloud))["class_id"]]

    truth = np.fromfile(SEQUENCE / "labels/000720.label", "<u4") & 0xFFFF
    assert (ids == truth)[np.isin(truth, IDS)].mean() > 0.75
    subprocess.run([PREFIX / "bin/sparseg", "segment", path, "-o", offline, *DEFAULTS], check=True)
    assert np.array_equal(ids, np.fromfile(offline, "<u4"))

    timing = {key: float(value) for key, value in values(client.reply_to(cloud, "timing")).items()}
    stages = [
        timing[f"{stage}_ms"] for stage in ("prepare", "quantize", "maps", "network", "classify")
    ]
    assert min(stages) > 0 and sum(stages) <= timing["total_ms"]
    voxels = [timing[f"voxels_stride_{2**level}"] for level in range(5)]
    assert voxels == sorted(voxels, reverse=True) and 10_000 < voxels[0] < len(ids)


def test_the_synthetic_street_comes_out_as_what_it_is(start, scene):
    client = start()
    client.connect()
    points, truth = scene
    ids = IDS[to_array(client.label(to_message(points, 1)))["class_id"]]
    for thing in (street.ROAD, street.CAR, street.BUILDING, street.VEGETATION):
        assert (ids[truth == thing] == thing).mean() > 0.8, thing


def test_outputs_keep_the_inputs_shape_order_and_fields(start, scene):
    velodyne = np.zeros((500, 16), [*XYZI.descr, ("ring", "u2"), ("time", "f4")])
    for name in XYZI.names:
        velodyne[name] = scene[0][name][: 8000 * 14 : 14].reshape(500, 16)
    velodyne["ring"], velodyne["x"][3] = np.arange(16), np.nan
    client, cloud = start(), to_message(velodyne, 2)
    client.connect()

    labeled, colored = client.label(cloud), client.reply_to(cloud, "colored")
    for message in (labeled, colored):
        assert (message.height, message.width) == (500, 16)
        assert len(message.data) == 500 * message.row_step == 8000 * message.point_step
    assert labeled.fields[:-2] == cloud.fields
    points, missing = to_array(labeled), np.isnan(velodyne["x"]).ravel()
    for name in velodyne.dtype.names:
        np.testing.assert_array_equal(points[name], velodyne[name].ravel())
    assert (points.dtype["class_id"], points.dtype["probability"]) == (np.uint8, np.float32)
    assert np.array_equal(points["class_id"] == 255, missing)
    assert ((points["probability"] > 1 / 20) & (points["probability"] <= 1))[~missing].all()

    colors = to_array(colored)
    np.testing.assert_array_equal(colors["z"], points["z"])
    assert set(colors["rgb"].view("u4")[points["class_id"] == 12]) == {0xFFC800}


def test_a_malformed_cloud_is_counted_and_explained(start, scene, tmp_path):
    client = start()
    client.connect()
    cut, no_z, huge = (to_message(scene[0][:100], second) for second in (1, 2, 3))
    cut.data.pop()
    no_z.fields[2].name = "height"
    huge.width = 9_000_000
    for cloud, why in [(cut, "1599 bytes"), (no_z, 'named "z"'), (huge, "limit of 8000000")]:
        client.driver.publish(cloud)
        client.wait_for(
            lambda why=why: why in status(client.next_diagnostics(), "input").message, why
        )
        assert why in (tmp_path / "log").read_text()
    for second, size in [(4, 0), (5, 1), (6, 5000)]:
        assert client.label(to_message(scene[0][:size], second)).width == size
    client.reply_to(to_message(scene[0][:1], 6), "timing")
    assert counts(client.next_diagnostics()) == [6, 3, 0, 3]
    assert len(client.heard["labeled"]) == 3


def test_it_always_works_on_the_newest_scan(start, scene):
    client = start("-p", "threads:=1", "-p", "device:=cpu")
    client.connect()
    clouds = [to_message(scene[0], second) for second in range(1, 31)]
    for cloud in clouds[:-1]:
        client.driver.publish(cloud)
    client.label(clouds[-1])

    report = client.next_diagnostics()
    received, processed, dropped, rejected = counts(report)
    seconds = [message.header.stamp.sec for message in client.heard["labeled"]]
    assert seconds == sorted(set(seconds)) and len(seconds) == processed
    assert dropped > 0 and rejected == 0 and received == processed + dropped


def test_it_hears_a_remapped_driver_that_changes_its_reliability(start, scene):
    client = start("-r", "__ns:=/car", "-r", "~/input/pointcloud:=points", prefix="/car/sparseg")
    silent = status(client.next_diagnostics(), "input")
    assert silent.level == ERROR and "/car/points" in silent.message
    for second, reliable in enumerate([False, True, False], 1):
        client.connect("/car/points", reliable)
        client.next_diagnostics()
        client.label(to_message(scene[0], second))
        client.node.destroy_publisher(client.driver)
    report = client.next_diagnostics()
    assert counts(report) == [3, 3, 0, 0] and status(report, "input").level == OK


def test_parameters_are_shown_and_the_later_one_wins(start, tmp_path):
    (tmp_path / "own.yaml").write_text("/*/sparseg: {ros__parameters: {range: {min: 2, max: 50}}}")
    overrides = [
        "-p",
        "range.min:=1",
        "--params-file",
        str(tmp_path / "own.yaml"),
        "-p",
        "range.max:=60",
    ]
    client = start("-r", "__ns:=/car", *overrides, prefix="/car/sparseg")

    def call(kind, name, request):
        service = client.node.create_client(kind, f"/car/sparseg/{name}")
        client.wait_for(service.service_is_ready, name)
        client.next_diagnostics()
        answer = service.call_async(request)
        client.wait_for(answer.done, name)
        return answer.result()

    change = SetParameters.Request(
        parameters=[Parameter("range.max", value=9.0).to_parameter_msg()]
    )
    assert "restart" in call(SetParameters, "set_parameters", change).results[0].reason
    shown = call(
        GetParameters, "get_parameters", GetParameters.Request(names=["range.min", "range.max"])
    )
    assert [value.double_value for value in shown.values] == [2.0, 60.0]


def test_sigterm_in_the_middle_of_a_scan_exits_with_0(start, scene):
    client = start()
    client.connect()
    for second in range(3):
        client.driver.publish(to_message(scene[0], second))
    client.wait_for(lambda: client.heard["labeled"], "a scan")
    assert client.stop(signal.SIGTERM) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--params-file", "absent.yaml"], "cannot read the parameter file absent.yaml"),
        (["-p", "sensor.hieght:=2"], 'did you mean "sensor.height"'),
        (["-p", "model:=absent.safetensors"], "cannot read absent.safetensors"),
        (["--frobnicate"], "--frobnicate"),
        (["-r", "nonsense"], "ROS refused"),
    ],
)
def test_a_bad_start_is_one_message(arguments, words):
    result = subprocess.run(
        [NODE, "--ros-args", *arguments], capture_output=True, text=True, timeout=30
    )
    assert result.returncode == 1 and words in result.stderr and "panicked" not in result.stderr


def test_colcon_installed_the_launch_file():
    assert (
        "generate_launch_description"
        in (PREFIX / "share/sparseg/launch/sparseg.launch.py").read_text()
    )
