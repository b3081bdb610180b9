<?xml version="1.0"?>
<package format="3">
  <name>sparseg</name>
  <version>0.3.0</version>
  <description>Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.</description>
  <maintainer email="maintainers@sparseg.invalid">The sparseg maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <!-- The licence of the model "open". -->
  <license file="weights/README.md">CC-BY-4.0</license>
  <!-- The licence of the model "semantickitti". -DSPARSEG_BUILTIN_MODEL=OFF leaves it out. -->
  <license file="weights/README.md">CC-BY-NC-SA-4.0</license>

  <!-- Install Rust with rustup, because the Linux distributions' packages are too old. -->
  <buildtool_depend>ament_cmake</buildtool_depend>
  <build_depend>libclang-dev</build_depend>

  <depend>action_msgs</depend>
  <depend>builtin_interfaces</depend>
  <depend>diagnostic_msgs</depend>
  <depend>geometry_msgs</depend>
  <depend>nav_msgs</depend>
  <depend>rcl</depend>
  <depend>rcl_action</depend>
  <depend>rcl_interfaces</depend>
  <depend>rcl_logging_spdlog</depend>
  <depend>rcl_yaml_param_parser</depend>
  <depend>rcutils</depend>
  <depend>rmw</depend>
  <depend>rmw_implementation</depend>
  <depend>rosgraph_msgs</depend>
  <depend>rosidl_runtime_c</depend>
  <depend>rosidl_typesupport_c</depend>
  <depend>rosidl_typesupport_introspection_c</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>
  <depend>tf2_msgs</depend>
  <depend>unique_identifier_msgs</depend>
  <depend>vision_msgs</depend>
  <depend>visualization_msgs</depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <!-- The launch arguments bag and rviz need ros2bag and rviz2, which are not listed
       because a robot does not need them. -->

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
