"""Starts the sparseg node, and optionally a bag player and RViz.

    ros2 launch sparseg sparseg.launch.py input:=/points

From another launch file, include embedded.launch.py instead. Its arguments have a prefix, so they
cannot clash with the parent's.
"""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    GroupAction,
    LogInfo,
    OpaqueFunction,
    TimerAction,
)
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(get_package_share_directory("sparseg")) / "config"
ARGUMENTS = [
    ("input", "", "The lidar's PointCloud2 topic. Overrides the parameter file."),
    ("params_file", str(CONFIG / "sparseg.yaml"), "The path of a parameter file."),
    ("defaults_file", "", "A parameter file that is read before params_file."),
    ("namespace", "", "The node's namespace."),
    ("model", "", "The model: semantickitti, open or a file. Overrides the parameter file."),
    ("device", "", "The device: auto, cpu or cuda. Overrides the parameter file."),
    ("use_sim_time", "", "If true, the time comes from /clock. This is the default with a bag."),
    ("bag", "", "The path of a bag to play."),
    ("rviz", "false", "If true, RViz starts and shows the results."),
    (
        "rviz_frame",
        "base_link",
        "RViz's fixed frame: the cloud's frame, or one linked to it on tf.",
    ),
]
# The exit status after an error that a restart cannot fix, such as a bad parameter.
REFUSED = 1
RESTART_SECONDS = 2.0
PROFILE_VARIABLES = ["FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"]
# Fast DDS reads these profiles from the working directory.
PROFILE_FILES = ["DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"]
# The free space needed in /dev/shm. It is twice the profile's segment size, so that the robot's
# other nodes still have room.
SHARED_MEMORY_BYTES = 32 << 20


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
    # Check before anything starts. A package that is found to be missing later would end the launch
    # and leave the node running.
    if package not in get_packages_with_prefixes():
        raise LookupError(f"{argument} needs the ROS package {package}; install it")


def sim_time(given: Mapping[str, str]) -> dict[str, bool]:
    if given["use_sim_time"]:
        return {"use_sim_time": flag(given, "use_sim_time")}
    return {"use_sim_time": True} if given["bag"] else {}


def large_clouds(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment variables that select the Fast DDS profile for large clouds.

    There are none if the user has configured the transport or limited discovery, or if /dev/shm
    is too small.
    """
    is_set_up = any(map(environment.get, [*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"]))
    is_confined = (
        environment.get("ROS_LOCALHOST_ONLY") == "1"
        or (environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "SUBNET") != "SUBNET"
    )
    has_room = (
        os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > SHARED_MEMORY_BYTES
    )
    if is_set_up or is_confined or not has_room or any(map(os.path.exists, PROFILE_FILES)):
        return {}
    return dict.fromkeys(PROFILE_VARIABLES, str(CONFIG / "fastdds_large_clouds.xml"))


def restarter(companions: list[ExecuteProcess]) -> Callable[[Any, LaunchContext], list[Action]]:
    """An exit handler that restarts the node, or stops `companions` if a restart cannot help.

    It never shuts down the launch, which may include the robot's other nodes.
    """

    def restart(event: Any, context: LaunchContext) -> list[Action]:
        if context.is_shutdown or event.returncode == 0:
            return []
        if event.returncode == REFUSED:
            stops = [ShutdownProcess(process_matcher=matches_action(it)) for it in companions]
            farewell = LogInfo(msg="sparseg cannot run; see its error above")
            return [farewell, *(EmitEvent(event=stop) for stop in stops)]
        # Reuse the expanded command, because a parent's namespace and remappings are out of scope
        # by now.
        again = ExecuteProcess(
            cmd=event.cmd,
            cwd=event.cwd,
            env=event.env,
            name="sparseg_node",
            prefix="",
            output="screen",
            on_exit=restart,
        )
        return [TimerAction(period=RESTART_SECONDS, actions=[again])]

    return restart


def sparseg(
    given: Mapping[str, str], environment: Mapping[str, str], companions: list[ExecuteProcess]
) -> Node:
    files = [existing(given, name) for name in ("defaults_file", "params_file") if given[name]]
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
        parameters=[*files, *([overrides] if overrides else [])],
        additional_env=large_clouds(environment),
        output="screen",
        on_exit=restarter(companions),
    )


def start(context: LaunchContext) -> list[Action]:
    given = dict(context.launch_configurations)
    companions = []
    if given["bag"]:
        require("ros2bag", "bag")
        # The delay lets the node find the player before the first scan.
        play = ["ros2", "bag", "play", existing(given, "bag"), "--delay", "2", "--clock"]
        companions.append(ExecuteProcess(cmd=play, output="screen"))
    if flag(given, "rviz"):
        require("rviz2", "rviz")
        viewer = Node(
            package="rviz2",
            executable="rviz2",
            namespace=given["namespace"] or None,
            arguments=["-d", str(CONFIG / "sparseg.rviz"), "-f", given["rviz_frame"]],
            parameters=[{"use_sim_time": False} | sim_time(given)],
        )
        companions.append(viewer)
    return [sparseg(given, context.environment, companions), *companions]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in ARGUMENTS
    ]
    # The group stops these arguments from leaking into files that a parent includes later.
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=start)])])
