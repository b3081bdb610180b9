"""The node among the other nodes of a robot."""

import os
import signal
import subprocess

import pytest

from client import Client, to_message
from rig import NODE, SMALL_MODEL, change, classes, shown, status


def test_parameters_for_other_nodes_are_left_alone(start, tmp_path):
    given = ["wheel_radius:=0.3", "mode:=fast", "device:=/dev/ttyUSB0", "device:=cpu"]
    client = start(*(word for assignment in given for word in ("-p", assignment)))
    client.connect()
    assert shown(client)["device"] == "cpu"
    assert 'did you mean "model"' in (tmp_path / "log").read_text()


def test_repeated_keys_and_old_words_for_true_mean_what_they_mean_to_rcl(start, tmp_path):
    section = "/**/sparseg:\n  ros__parameters:\n    range: {{max: {}}}\n    {}\n"
    text = section.format(30, "use_sim_time: yes") + section.format(40, "steady_labels: off")
    (tmp_path / "twice.yaml").write_text(text)
    values = shown(start("--params-file", tmp_path / "twice.yaml"))
    assert [values[name] for name in ("range.max", "use_sim_time", "steady_labels")] == [40, 1, 0]


@pytest.mark.parametrize(
    "values",
    [
        "\n    sensor.x: &ahead 1.0\n    sensor.y: *ahead",
        "\n    model:",
        "\n    body: [-0.5, 0.5, -0.5, 0.5, 0, 1]",
        "",
    ],
)
def test_a_file_that_ros_refuses_is_an_error_and_no_panic(tmp_path, values):
    (tmp_path / "a.yaml").write_text(f"sparseg:\n  ros__parameters:{values}\n")
    command = [NODE, "--ros-args", "--params-file", "a.yaml"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1 and "panicked" not in result.stderr
    assert "ROS refused" in result.stderr and "a.yaml" in result.stderr


def test_a_full_log_pipe_stops_nothing(small):
    reader, writer = os.pipe()
    client = Client([NODE], "/sparseg", writer)
    try:
        client.connect()
        # Open the pipe again, so that O_NONBLOCK does not apply to the node's end.
        filler = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
        with pytest.raises(BlockingIOError):
            while True:
                os.write(filler, b".")
        cut = to_message(small, 1)
        cut.data.pop()
        client.driver.publish(cut)
        client.wait_for(
            lambda: "rejected" in status(client.next_diagnostics(), "input").message, "it"
        )
        assert len(classes(client, small, 2)) == len(small)
    finally:
        assert client.stop(signal.SIGTERM) == 0
        os.close(reader)


def test_the_diagnostics_name_the_namespace(start):
    client = start("-r", "__ns:=/left", prefix="/left/sparseg")
    found = status(client.next_diagnostics(), "input")
    assert "left/sparseg: input" in found.name and "left" in found.hardware_id


def test_only_setting_model_reads_its_file_again(start, small, tmp_path):
    path = tmp_path / "model.safetensors"
    path.symlink_to(SMALL_MODEL)
    client = start("-p", f"model:={path}", "-p", "steady_labels:=false")
    client.connect()
    before = classes(client, small, 1).tolist()
    path.unlink()
    path.symlink_to(os.path.abspath("weights/open.safetensors"))
    assert not change(client, {"threads": 1})
    assert classes(client, small, 2).tolist() == before
    assert not change(client, {"model": str(path)})
    assert classes(client, small, 3).tolist() != before
