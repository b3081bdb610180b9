import numpy as np
import pytest
import rclpy

import street
from client import XYZI, Client
from rig import DEFAULTS, NODE


@pytest.fixture(scope="session", autouse=True)
def ros():
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture(scope="session")
def scene():
    points, ids = street.cast()
    return np.ascontiguousarray(points).view(XYZI).ravel(), ids


@pytest.fixture(scope="session")
def small(scene):
    return scene[0][::16].copy()


@pytest.fixture
def start(tmp_path):
    """Whatever the test did, Ctrl-C must then end the node with status 0."""
    clients = []

    def start(*arguments, prefix="/sparseg", under=(), status=0, **options):
        command = [*under, NODE, "--ros-args", *DEFAULTS, *map(str, arguments)]
        with (tmp_path / "log").open("w") as log:
            clients.append((Client(command, prefix, log, **options), status))
        return clients[-1][0]

    yield start
    for client, status in clients:
        assert client.stop() == status, (tmp_path / "log").read_text()
