<?xml version="1.0"?>
<package format="3">
  <name>sparseg</name>
  <version>0.1.0</version>
  <description>Labels every point of a lidar scan with a sparse U-Net, on an NVIDIA GPU or a CPU.</description>
  <maintainer email="maintainers@sparseg.invalid">The sparseg maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <!-- The built-in weights; -DSPARSEG_BUILTIN_MODEL=OFF leaves them out. -->
  <license file="weights/README.md">CC-BY-NC-SA-4.0</license>

  <!-- Rust comes from rustup: the distributions' own is too old. -->
  <buildtool_depend>ament_cmake</buildtool_depend>
  <build_depend>libclang-dev</build_depend>

  <depend>action_msgs</depend>
  <depend>builtin_interfaces</depend>
  <depend>diagnostic_msgs</depend>
  <depend>geometry_msgs</depend>
  <depend>rcl</depend>
  <depend>rcl_action</depend>
  <depend>rcl_interfaces</depend>
  <depend>rosgraph_msgs</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>
  <depend>unique_identifier_msgs</depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
