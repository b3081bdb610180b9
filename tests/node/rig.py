"""What the tests of the installed node share."""

import os
from pathlib import Path

import numpy as np
from rcl_interfaces.srv import GetParameters, ListParameters, SetParametersAtomically
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.qos import DurabilityPolicy, QoSProfile

from client import to_array, to_message, values

PREFIX = Path(os.environ["SPARSEG_PREFIX"])
NODE, PROGRAM = str(PREFIX / "lib/sparseg/sparseg_node"), str(PREFIX / "bin/sparseg")
CONFIG = PREFIX / "share/sparseg/config"
DEFAULTS = ["--params-file", str(CONFIG / "sparseg.yaml")]
SMALL_MODEL = str(Path(__file__).parents[1] / "fixtures/model-v1.safetensors")
IDS = np.array([10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81, 1])
OK, WARN, ERROR = b"\0", b"\1", b"\2"
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def status(report, task):
    return next(entry for entry in report.status if entry.name.endswith(f": {task}"))


def counts(report):
    keys = [pair.key for entry in report.status for pair in entry.values]
    assert len(keys) == len(set(keys))
    return [int(values(report)[key]) for key in ("received", "processed", "dropped", "rejected")]


def await_status(client, task, level, words="", meanwhile=lambda: None):
    """Waits for the next report in which `task` has that level and those words, and returns it."""

    def matching():
        meanwhile()
        pairs = [(report, status(report, task)) for report in client.heard["diagnostics"][start:]]
        return [
            report for report, found in pairs if found.level == level and words in found.message
        ]

    start = len(client.heard["diagnostics"])
    client.wait_for(matching, f"{task} to be {level} with {words!r}")
    return matching()[0]


def classes(client, points, seconds):
    return to_array(client.label(to_message(points, seconds)))["class_id"]


def call(client, kind, name, **request):
    service = client.node.create_client(kind, f"{client.prefix}/{name}")
    client.wait_for(service.service_is_ready, name)
    answer = service.call_async(kind.Request(**request))
    client.wait_for(answer.done, name)
    client.node.destroy_client(service)
    return answer.result()


def parameters(changes):
    return [Parameter(name, value=value).to_parameter_msg() for name, value in changes.items()]


def change(client, changes):
    """Changes parameters. Returns the reason if the node refuses, and otherwise nothing."""
    name, request = "set_parameters_atomically", parameters(changes)
    result = call(client, SetParametersAtomically, name, parameters=request).result
    assert result.successful != bool(result.reason)
    return result.reason


def shown(client):
    names = call(client, ListParameters, "list_parameters").result.names
    found = call(client, GetParameters, "get_parameters", names=names).values
    return dict(zip(names, map(parameter_value_to_python, found), strict=True))
