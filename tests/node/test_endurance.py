"""The node keeps running, or exits with a status after which the launch file restarts it."""

import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from client import seconds_of, to_array, to_message, values
from rig import ERROR, NODE, OK, SMALL_MODEL, WARN, await_status, classes, counts, status

SCRIPTS = Path(__file__).parents[2] / "scripts"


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


def test_at_five_times_its_rate_a_result_is_of_the_newest_scan(start, scene):
    """A result waits for one scan's work at most. The delay is counted in scans, so the test holds
    on a machine of any speed."""
    client = start("-p", "threads:=1", "-p", "device:=cpu", outputs=["labeled"])
    client.connect()
    cloud = to_message(scene[0], 0)
    for cloud.header.stamp.sec in (1, 2):
        client.label(cloud)
        work = float(values(client.reply_to(cloud, "timing"))["total_ms"]) / 1e3

    results, newest_then = client.heard["labeled"], []
    for cloud.header.stamp.sec in range(3, 103):
        client.driver.publish(cloud)
        client.spin(work / 5)
        newest_then += [cloud.header.stamp.sec] * (len(results) - 2 - len(newest_then))
    client.reply_to(cloud, "labeled")
    seconds = [seconds_of(cloud) for cloud in results[2:]]
    assert seconds == sorted(set(seconds)) and len(seconds) < 60
    # Each result is newer than every scan that had been sent when the result two before it arrived.
    assert all(second >= newest for second, newest in zip(seconds[2:], newest_then, strict=False))

    report = await_status(client, "input", WARN, "dropped")
    received, processed, dropped, rejected = counts(report)
    assert dropped > 30 and rejected == 0 and received == processed + dropped


def test_time_may_jump_back(start, small):
    client = start("-p", "steady_labels:=false")
    client.connect()
    first = classes(client, small, 100)
    for seconds in [100.1, 100.2, 100.3, 100.4, 0, 0.1, 2e9, 0.2]:
        assert np.array_equal(classes(client, small, seconds), first)
    assert values(client.next_diagnostics())["lost"] == "0"


def test_a_subscriber_that_stalls_holds_up_no_one(start, scene):
    listener = """if True:
        import rclpy, sensor_msgs.msg as m
        rclpy.init()
        node = rclpy.create_node("stalled")
        node.create_subscription(m.PointCloud2, "/sparseg/output/labeled", id, 1)
        rclpy.spin(node)"""
    client, stalled = start(outputs=["labeled"]), subprocess.Popen([sys.executable, "-c", listener])
    try:
        client.connect()
        client.wait_for(lambda: client.node.count_subscribers(client.topics[0]) == 2, "it")
        client.next_diagnostics()
        stalled.send_signal(signal.SIGSTOP)
        for second in range(1, 41):
            assert client.label(to_message(scene[0], second)).width == len(scene[0])
    finally:
        stalled.kill()
        stalled.wait()


def test_sigterm_in_the_middle_of_a_scan_exits_with_0(start, scene):
    client = start()
    client.connect()
    for second in range(3):
        client.driver.publish(to_message(scene[0], second))
    client.wait_for(lambda: client.heard["labeled"], "a scan")
    client.process.send_signal(signal.SIGTERM)
    assert client.process.wait(30) == 0


needs_stand_in = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs an x86-64")
# The first launch belongs to the self-test.
gpu_faults = pytest.mark.parametrize(
    ("fault", "why"), [("FAILING_LAUNCH=4", "LAUNCH_FAILED"), ("MEGABYTES=8", "out of memory")]
)


@needs_stand_in
@gpu_faults
def test_under_auto_a_failing_gpu_costs_no_scan(start, scene, fault, why):
    under = ["env", f"CUDA_ON_CPU_{fault}", str(SCRIPTS / "cuda-on-cpu")]
    subprocess.run([*under, "true"], check=True)
    client = start("-p", f"model:={SMALL_MODEL}", under=under)
    client.connect()
    assert "cuda" in values(await_status(client, "device", OK))["device"]
    for second, points in enumerate([scene[0][-500:], scene[0][-500:], scene[0]], 1):
        assert len(classes(client, points, second)) == len(points)
    report = await_status(client, "device", WARN, why)
    assert counts(report) == [3, 3, 0, 0] and "cpu" in values(report)["device"]


@needs_stand_in
@gpu_faults
def test_a_failing_gpu_is_an_error_and_an_exit_and_never_stale_labels(start, scene, fault, why):
    under = ["env", f"CUDA_ON_CPU_{fault}", str(SCRIPTS / "cuda-on-cpu")]
    subprocess.run([*under, "true"], check=True)
    client = start("-p", "device:=cuda", "-p", f"model:={SMALL_MODEL}", under=under, status=3)
    client.connect()
    few = scene[0][-500:]
    assert np.array_equal(classes(client, few, 1), classes(client, few, 2))

    client.driver.publish(to_message(scene[0] if "MEGA" in fault else few[::-1], 3))
    report = await_status(client, "device", ERROR, why)
    assert counts(report)[1] == 2 and client.process.wait(30) == 3
    client.spin(0.2)
    assert [len(to_array(cloud)) for cloud in client.heard["labeled"]] == [500, 500]


def test_the_soak_command_runs():
    soak = [sys.executable, SCRIPTS / "ros/soak.py", "--scans", "60", "--", NODE]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert "60 scans" in subprocess.check_output(soak, env=os.environ | paths, text=True)


def test_memory_is_given_back_after_an_outsized_cloud(start, small):
    def megabytes(second):
        classes(client, small, second)
        return int(values(client.next_diagnostics())["memory_mb"])

    client = start("-p", "device:=cpu", outputs=["labeled"])
    client.connect()
    before = megabytes(1)
    dust = np.random.default_rng(0).uniform(-100, 100, (200_000, 4)).astype("f4")
    classes(client, dust.view(small.dtype).ravel(), 2)
    assert megabytes(3) < before + 100 < int(values(client.next_diagnostics())["peak_memory_mb"])
