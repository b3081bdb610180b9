"""ros2 launch sparseg sparseg.launch.py input:=/points"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

INPUT_TOPIC = "~/input/pointcloud"


def start_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    # An argument that is left empty must not override the parameter file.
    overrides = {
        name: ParameterValue(given[name], value_type=kind)
        for name, kind in {"model": str, "device": str}.items()
        if given[name]
    }
    if given["use_sim_time"]:
        overrides["use_sim_time"] = given["use_sim_time"].lower() == "true"
    # launch_ros would only warn about a missing file, and start with the defaults.
    if not Path(given["params_file"]).is_file():
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist")
    node = Node(
        package="sparseg",
        executable="sparseg_node",
        name="sparseg",
        namespace=given["namespace"] or None,
        parameters=[given["params_file"], *([overrides] if overrides else [])],
        remappings=[(INPUT_TOPIC, given["input"])],
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    defaults = Path(get_package_share_directory("sparseg")) / "config" / "sparseg.yaml"
    arguments = [
        ("input", INPUT_TOPIC, "The lidar's PointCloud2 topic"),
        ("params_file", str(defaults), "A parameter file"),
        ("namespace", "", "The node's namespace"),
        ("model", "", "A model file, in place of the parameter file's"),
        ("device", "", "auto, cpu or cuda, in place of the parameter file's"),
        ("use_sim_time", "", "true to stamp diagnostics with /clock"),
    ]
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start_node)])
