"""The node says what is wrong, and when it is well again."""

import itertools
import time

from rcl_interfaces.msg import Log
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan, PointCloud2

from client import seconds_of, to_message, values
from rig import ERROR, LATCHED, OK, WARN, await_status, change, counts, status


def lidar(client, points, hertz=10):
    """Publishes steadily until it is cancelled."""
    start, index = time.time(), itertools.count()
    return client.node.create_timer(
        1 / hertz, lambda: client.driver.publish(to_message(points, start + next(index) / hertz))
    )


def test_it_says_why_nothing_arrives(start):
    client = start("-p", "reliability:=reliable", "-p", "sensor.topic:=points")
    await_status(client, "input", ERROR, "no clouds on /points: it has no publisher")
    for kind, qos, why in [
        (LaserScan, 1, "its type is sensor_msgs/msg/LaserScan"),
        (PointCloud2, qos_profile_sensor_data, "incompatible QoS"),
        (PointCloud2, 1, "publisher is silent"),
    ]:
        publisher = client.node.create_publisher(kind, "/points", qos)
        await_status(client, "input", ERROR, why)
        client.node.destroy_publisher(publisher)


def test_it_hears_a_remapped_driver_that_changes_its_reliability(start, scene):
    client = start("-r", "__ns:=/car", "-r", "~/input/pointcloud:=points", prefix="/car/sparseg")
    await_status(client, "input", ERROR, "/car/points")
    for second, reliable in enumerate([False, True, False], 1):
        client.connect("/car/points", reliable)
        client.next_diagnostics()
        client.label(to_message(scene[0], second))
        client.node.destroy_publisher(client.driver)
    report = client.next_diagnostics()
    assert counts(report) == [3, 3, 0, 0] and status(report, "input").level == OK


def test_it_warns_and_comes_back_to_ok_by_itself(start, small):
    client = start("-p", "diagnostics.timeout_s:=1", "-p", "diagnostics.latency_budget_ms:=0.01")
    client.connect()
    timer = lidar(client, small, 5)
    await_status(client, "latency", WARN, "longer than the budget of 0.01 ms")
    assert not change(client, {"diagnostics.latency_budget_ms": 10_000})
    figures = values(await_status(client, "latency", OK))
    for stage in ("prepare", "quantize", "maps", "network", "classify", "total", "latency", "age"):
        p50, p99, most = (float(figures[f"{stage}_{rank}_ms"]) for rank in ("p50", "p99", "max"))
        assert 0 < p50 <= p99 <= most
    assert (
        float(figures["total_p50_ms"])
        < float(figures["latency_p50_ms"])
        < float(figures["age_p50_ms"])
    )
    assert 3 < float(figures["input_rate_hz"]) < 7 and 3 < float(figures["output_rate_hz"]) < 7
    assert int(figures["memory_mb"]) > 0 and figures["model"] == "semantickitti"

    timer.cancel()
    await_status(client, "input", ERROR, "silent")
    timer.reset()
    await_status(client, "input", OK)


def test_gaps_in_the_stamps_are_lost_scans(start, small):
    client = start()
    client.connect()
    for index in set(range(20)) - {9, 14, 15}:
        client.label(to_message(small[:100], 5 + index / 10))
    report = await_status(client, "input", WARN, "the driver needs the large-cloud profile too")
    assert values(report)["lost"] == "3" and counts(report) == [17, 17, 0, 0]


def test_reports_keep_coming_while_simulated_time_stands_still(start, small, tmp_path):
    (tmp_path / "sim.yaml").write_text("/*: {ros__parameters: {use_sim_time: true}}")
    client = start("--params-file", tmp_path / "sim.yaml")
    clock, reports = client.node.create_publisher(Clock, "/clock", 1), client.heard["diagnostics"]
    now = Clock(clock=to_message(small, 42).header.stamp)
    client.wait_for(
        lambda: clock.publish(now) or (reports and seconds_of(reports[-1]) == 42), "42 s"
    )
    count = len(reports)
    client.wait_for(lambda: len(reports) >= count + 2, "more reports")
    assert seconds_of(reports[-1]) == 42


def test_logs_reach_rosout_with_repeats_held_back(start, small, tmp_path):
    client = start("-r", "__ns:=/car", prefix="/car/sparseg")
    client.listen("/rosout", Log, "logs", LATCHED)
    client.connect()
    for second in range(20):
        cut = to_message(small[:10], second)
        cut.data.pop()
        client.driver.publish(cut)
        client.spin(0.02)
    assert counts(client.next_diagnostics())[3] > 10
    logs = [(log.level, log.msg) for log in client.heard["logs"] if log.name == "car.sparseg"]
    assert any(level == Log.INFO and text.startswith("running on") for level, text in logs)
    assert [level for level, text in logs if "159 bytes" in text] == [Log.WARN]
    assert (tmp_path / "log").read_text().count("159 bytes") == 1
