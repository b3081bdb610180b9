"""For a robot's own launch file to include. Each argument begins with sparseg_, so that none is
the parent's `params_file`, `model` or `namespace`."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration

SHARE = Path(get_package_share_directory("sparseg"))
ARGUMENTS = {
    "input": "The lidar's PointCloud2 topic, in place of the parameter file's",
    "params_file": "A parameter file",
    "namespace": "The node's namespace, within any that the parent has pushed",
    "model": "semantickitti, open or a model file, in place of the parameter file's",
    "device": "auto, cpu or cuda, in place of the parameter file's",
    "use_sim_time": "true to take the time from /clock",
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(f"sparseg_{name}", default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    passed = {name: LaunchConfiguration(f"sparseg_{name}") for name in ARGUMENTS}
    # The defaults overrule a `model` or `device` that the parent sets for all of its nodes.
    fixed = {"defaults_file": str(SHARE / "config" / "sparseg.yaml"), "bag": "", "rviz": "false"}
    node = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(SHARE / "launch" / "sparseg.launch.py")),
        launch_arguments=[*passed.items(), *fixed.items()],
    )
    return LaunchDescription([GroupAction([*declared, node])])
