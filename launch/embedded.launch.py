"""Starts sparseg from a robot's own launch file.

Each argument begins with sparseg_, so that it cannot clash with the parent's `params_file`,
`model` or `namespace`.
"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

SHARE = Path(get_package_share_directory("sparseg"))
ARGUMENTS = {
    "input": "The lidar's PointCloud2 topic. Overrides the parameter file.",
    "params_file": "The path of a parameter file.",
    "namespace": "The node's namespace, inside any namespace that the parent has pushed.",
    "model": "The model: semantickitti, open or a file. Overrides the parameter file.",
    "device": "The device: auto, cpu or cuda. Overrides the parameter file.",
    "use_sim_time": "If true, the node takes the time from /clock.",
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(f"sparseg_{name}", default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    passed = {name: LaunchConfiguration(f"sparseg_{name}") for name in ARGUMENTS}
    # The defaults file overrides any `model` or `device` that the parent sets for all its nodes.
    fixed = {"defaults_file": str(SHARE / "config" / "sparseg.yaml"), "bag": "", "rviz": "false"}
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(SHARE / "launch" / "sparseg.launch.py")),
        launch_arguments=[*passed.items(), *fixed.items()],
    )
    return LaunchDescription([GroupAction([*declared, node])])
