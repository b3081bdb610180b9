"""ros2 launch sparseg sparseg.launch.py input:=/points

From another launch file, include embedded.launch.py, which takes none of that file's arguments.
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
    ("input", "", "The lidar's PointCloud2 topic, in place of the parameter file's"),
    ("params_file", str(CONFIG / "sparseg.yaml"), "A parameter file"),
    ("defaults_file", "", "A parameter file that is read before params_file"),
    ("namespace", "", "The node's namespace"),
    ("model", "", "semantickitti, open or a model file, in place of the parameter file's"),
    ("device", "", "auto, cpu or cuda, in place of the parameter file's"),
    ("use_sim_time", "", "true to take the time from /clock, as it is with a bag"),
    ("bag", "", "A bag to play"),
    ("rviz", "false", "true to show the results"),
    ("rviz_frame", "base_link", "RViz's fixed frame: the cloud's own, or any that tf joins to it"),
]
# The node's exit status for bad parameters, after which starting again cannot help.
REFUSED = 1
RESTART_SECONDS = 2.0
PROFILE_VARIABLES = ["FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"]
# Fast DDS reads these from the working directory.
PROFILE_FILES = ["DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"]
# Twice the profile's segment, so that the robot's other nodes still have room.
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
    # Found missing only once the node runs, it would end the launch and leave the node behind.
    if package not in get_packages_with_prefixes():
        raise LookupError(f"{argument} needs the ROS package {package}; install it")


def sim_time(given: Mapping[str, str]) -> dict[str, bool]:
    if given["use_sim_time"]:
        return {"use_sim_time": flag(given, "use_sim_time")}
    return {"use_sim_time": True} if given["bag"] else {}


def large_clouds(environment: Mapping[str, str]) -> dict[str, str]:
    """Fast DDS's profile for large clouds, unless the user has set up or confined the transport."""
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
    """Never ends the launch, which may be a whole robot's."""

    def restart(event: Any, context: LaunchContext) -> list[Action]:
        if context.is_shutdown or event.returncode == 0:
            return []
        if event.returncode == REFUSED:
            stops = [ShutdownProcess(process_matcher=matches_action(it)) for it in companions]
            farewell = LogInfo(msg="sparseg cannot run; see its error above")
            return [farewell, *(EmitEvent(event=stop) for stop in stops)]
        # The same command, because by now a parent's namespace and remappings are out of scope.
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
    # The group keeps our defaults from becoming those of files that a parent includes next.
    return LaunchDescription([GroupAction([*declared, OpaqueFunction(function=start)])])
