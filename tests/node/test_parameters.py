"""Parameters at the start, and `ros2 param`'s services while scans go on."""

import subprocess

import numpy as np
import pytest
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import DescribeParameters, ListParameters, SetParameters

from client import seconds_of, to_array, to_message, values
from rig import (
    NODE,
    OK,
    PREFIX,
    SMALL_MODEL,
    WARN,
    await_status,
    call,
    change,
    classes,
    parameters,
    shown,
)


def test_parameters_are_shown_and_the_later_one_wins(start, tmp_path):
    (tmp_path / "own.yaml").write_text("/*/sparseg: {ros__parameters: {range: {min: 2, max: 50}}}")
    overrides = [
        "-p",
        "range.min:=1",
        "--params-file",
        tmp_path / "own.yaml",
        "-p",
        "range.max:=60",
    ]
    client = start("-r", "__ns:=/car", *overrides, prefix="/car/sparseg")
    client.connect()
    current = shown(client)
    assert (current["range.min"], current["range.max"], current["use_sim_time"]) == (
        2.0,
        60.0,
        False,
    )
    listed = call(client, ListParameters, "list_parameters", prefixes=["range"]).result
    assert (listed.names, listed.prefixes) == (["range.min", "range.max"], ["range"])
    about = call(client, DescribeParameters, "describe_parameters", names=["inputs", "range.max"])
    assert [descriptor.read_only for descriptor in about.descriptors] == [True, False]
    assert "metres" in about.descriptors[1].description
    assert not change(client, current), "what `ros2 param dump` gives can be loaded again"


def test_a_change_holds_from_the_next_scan(start, small):
    client = start()
    client.listen("/parameter_events", ParameterEvent, "events")
    client.connect()
    before = classes(client, small, 1)
    distance = np.sqrt(sum(small[axis].astype("f8") ** 2 for axis in "xyz"))
    assert not change(client, {"range.min": 300, "range.max": 400.0})
    assert not change(client, {"range.min": 5, "range.max": 20})
    assert np.array_equal(classes(client, small, 2) == 255, (distance < 5) | (distance > 20))
    event = [event for event in client.heard["events"] if event.node == "/sparseg"][-1]
    assert [parameter.value.double_value for parameter in event.changed_parameters] == [5.0, 20.0]

    flipped = small.copy()
    flipped["y"], flipped["z"] = -small["y"], -small["z"]
    assert not change(client, {"range.min": 0.5, "range.max": 200, "sensor.roll": np.pi})
    assert (classes(client, flipped, 3) == before).mean() > 0.999
    assert not change(client, {"sensor.roll": 0})
    classes(client, flipped, 4)
    await_status(client, "sensor", WARN, "tilted by 3.")
    assert not change(client, {"sensor.roll": np.pi})
    classes(client, flipped, 5)
    await_status(client, "sensor", OK)


def test_a_bad_value_is_refused_and_changes_nothing(start, small, tmp_path):
    client = start()
    client.connect()
    before, labels = shown(client), classes(client, small, 1)
    (tmp_path / "cut.safetensors").write_bytes(b"\0" * 100)
    for bad, why in [
        ({"range.max": 0.1}, "must be less than range.max"),
        ({"min_probability": 50}, "from 0 to 1"),
        ({"sensor.hieght": 2.0}, 'did you mean "sensor.height"'),
        ({"sensor.x": [1.0, 2.0]}, "not [1.0,2.0]"),
        ({"filter.remove_classes": ["street"]}, "classes are car, bicycle"),
        ({"model": str(tmp_path / "cut.safetensors")}, "not a whole safetensors file"),
        ({"model": SMALL_MODEL, "filter.remove_classes": ["pole"]}, '"pole"'),
        ({"device": "cpu", "precision": "fp16"}, "needs a GPU"),
        ({"inputs": ["a", "b"]}, "restart"),
        ({"use_sim_time": True}, "restart"),
    ]:
        assert why in change(client, {"range.min": 9.0} | bad)
    assert shown(client) == before and np.array_equal(classes(client, small, 2), labels)

    singly = parameters({"range.max": -1.0, "range.min": 9.0})
    results = call(client, SetParameters, "set_parameters", parameters=singly).results
    assert [result.successful for result in results] == [False, True]


def test_the_model_is_swapped_without_a_gap(start, small):
    client, sent = start(), []
    client.connect()

    def publish():
        if len(sent) == len(client.heard["labeled"]):
            sent.append(len(sent) + 1)
            client.driver.publish(to_message(small, sent[-1]))

    timer = client.node.create_timer(0.002, publish)
    client.wait_for(lambda: len(sent) > 3, "some scans")
    assert not change(client, {"model": SMALL_MODEL})
    swapped = len(sent)
    client.wait_for(lambda: len(sent) > swapped + 3, "more scans")
    timer.cancel()
    report = client.next_diagnostics()
    assert [seconds_of(cloud) for cloud in client.heard["labeled"]] == sent
    highest = [to_array(cloud)["class_id"].max() for cloud in client.heard["labeled"]]
    assert min(highest[:3]) > 2 >= max(highest[swapped:]) and values(report)["model"] == SMALL_MODEL


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--params-file", "absent.yaml"], "cannot read the parameter file absent.yaml"),
        (["-p", "sensor.hieght:=2"], 'did you mean "sensor.height"'),
        (["-p", "sparseg:modle:=open"], 'did you mean "model"'),
        (["-p", "model:=absent.safetensors"], "cannot read absent.safetensors"),
        (["--frobnicate"], "--frobnicate"),
        (["-p", "use_sim_time:=perhaps"], "true or false"),
        (["-r", "nonsense"], "ROS refused"),
    ],
)
def test_a_bad_start_is_one_message(arguments, words):
    result = subprocess.run(
        [NODE, "--ros-args", *arguments], capture_output=True, text=True, timeout=30
    )
    assert result.returncode == 1 and words in result.stderr and "panicked" not in result.stderr


@pytest.mark.parametrize("name", ["sparseg", "embedded"])
def test_colcon_installed_the_launch_files(name):
    installed = PREFIX / f"share/sparseg/launch/{name}.launch.py"
    assert "generate_launch_description" in installed.read_text()
