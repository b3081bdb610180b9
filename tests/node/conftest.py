import pytest
import rclpy

from client import XYZI, Client
from rig import DEFAULTS, NODE
from sparseg.training.simulator.places import kitti_sensor, simulate


@pytest.fixture(scope="session", autouse=True)
def ros():
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture(scope="session")
def scene():
    street = simulate(0, "street", kitti_sensor())
    return street.points.view(XYZI).ravel(), street.ids


@pytest.fixture(scope="session")
def small(scene):
    return scene[0][::16].copy()


@pytest.fixture
def start(tmp_path):
    """Starts nodes. After the test, Ctrl-C must end each of them with status 0."""
    clients = []

    def start(*arguments, prefix="/sparseg", under=(), status=0, **options):
        command = [*under, NODE, "--ros-args", *DEFAULTS, *map(str, arguments)]
        with (tmp_path / "log").open("w") as log:
            clients.append((Client(command, prefix, log, **options), status))
        return clients[-1][0]

    yield start
    for client, status in clients:
        assert client.stop() == status, (tmp_path / "log").read_text()
