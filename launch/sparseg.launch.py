"""ros2 launch sparseg sparseg.launch.py input:=/points"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    Shutdown,
    TimerAction,
)
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription

CONFIG = Path(get_package_share_directory("sparseg")) / "config"
ARGUMENTS = [
    ("input", "", "The lidar's PointCloud2 topic, in place of the parameter file's"),
    ("params_file", str(CONFIG / "sparseg.yaml"), "A parameter file"),
    ("namespace", "", "The node's namespace"),
    ("model", "", "A model file, in place of the parameter file's"),
    ("device", "", "auto, cpu or cuda, in place of the parameter file's"),
    ("use_sim_time", "", "true to take the time from /clock, as it is with a bag"),
    ("bag", "", "A bag to play"),
    ("rviz", "false", "true to show the labelled cloud"),
    ("rviz_frame", "base_link", "RViz's fixed frame: the cloud's own, or any that tf joins to it"),
]
# The node's exit status for bad parameters, after which starting again cannot help.
REFUSED = 1
RESTART_SECONDS = 2.0


def flag(given: Mapping[str, str], name: str) -> bool:
    if given[name].lower() not in ("true", "false"):
        raise ValueError(f"{name} must be true or false, not {given[name]}")
    return given[name].lower() == "true"


def existing(given: Mapping[str, str], name: str) -> str:
    # launch_ros would only warn about a missing parameter file, and start with the defaults.
    path = Path(given[name]).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{name} {path} does not exist")
    return str(path)


def require(package: str, argument: str) -> None:
    # Found missing only once the node runs, it would end the launch and leave the node behind.
    if package not in get_packages_with_prefixes():
        raise LookupError(f"{argument} needs the ROS package {package}; install it")


def sim_time(given: Mapping[str, str]) -> dict[str, bool]:
    if given["use_sim_time"]:
        return {"use_sim_time": flag(given, "use_sim_time")}
    return {"use_sim_time": True} if given["bag"] else {}


def sparseg(given: Mapping[str, str]) -> Node:
    def restart(event: Any, context: LaunchContext) -> Action | None:
        if context.is_shutdown or event.returncode == 0:
            return None
        if event.returncode == REFUSED:
            return Shutdown(reason="sparseg cannot run; see its error above")
        return TimerAction(period=RESTART_SECONDS, actions=[sparseg(given)])

    # An argument that is left empty must not override the parameter file.
    names = {"input": "sensor.topic", "model": "model", "device": "device"}
    overrides = {
        parameter: ParameterValue(given[argument], value_type=str)
        for argument, parameter in names.items()
        if given[argument]
    } | sim_time(given)
    return Node(
        package="sparseg",
        executable="sparseg_node",
        name="sparseg",
        namespace=given["namespace"] or None,
        parameters=[existing(given, "params_file"), *([overrides] if overrides else [])],
        output="screen",
        on_exit=restart,
    )


def start(context: LaunchContext) -> list[Action]:
    given = dict(context.launch_configurations)
    actions = [sparseg(given)]
    if given["bag"]:
        require("ros2bag", "bag")
        # The delay lets the node find the player before the first scan.
        play = ["ros2", "bag", "play", existing(given, "bag"), "--delay", "2", "--clock"]
        actions.append(ExecuteProcess(cmd=play, output="screen"))
    if flag(given, "rviz"):
        require("rviz2", "rviz")
        viewer = Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"] or None,
            arguments=["-d", str(CONFIG / "sparseg.rviz"), "-f", given["rviz_frame"]],
            parameters=[{"use_sim_time": False} | sim_time(given)],
        )
        actions.append(viewer)
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in ARGUMENTS
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
