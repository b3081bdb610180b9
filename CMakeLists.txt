# Lets a plain `colcon build` build and install both programs with cargo.
cmake_minimum_required(VERSION 3.21)
project(sparseg)

if("$ENV{ROS_DISTRO}" STREQUAL "kilted")
  message(FATAL_ERROR "sparseg's ROS client, r2r, does not support Kilted. "
    "Build it on Humble, Iron, Jazzy, Lyrical or Rolling.")
endif()
find_package(ament_cmake REQUIRED)

option(SPARSEG_BUILTIN_MODEL "Compile in the model semantickitti, which is for non-commercial use only" ON)
set(SPARSEG_TARGET_DIR "${CMAKE_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

file(STRINGS Cargo.toml oldest_rust REGEX "^rust-version")
string(REGEX MATCH "[0-9.]+" oldest_rust "${oldest_rust}")
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" NO_CACHE)
execute_process(COMMAND "${CARGO}" --version OUTPUT_VARIABLE found_rust ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" found_rust "${found_rust}")
if(NOT found_rust OR found_rust VERSION_LESS oldest_rust)
  message(FATAL_ERROR "sparseg needs Rust ${oldest_rust} or later, and found '${found_rust}'. "
    "Install it with rustup (https://rustup.rs), or run `rustup update`.")
endif()

if(NOT SPARSEG_BUILTIN_MODEL)
  set(without_model --no-default-features)
endif()
add_custom_target(programs ALL
  COMMAND "${CARGO}" build --release --locked --features ros ${without_model}
    --target-dir "${SPARSEG_TARGET_DIR}"
  WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
  VERBATIM)

set(built "${SPARSEG_TARGET_DIR}/release")
install(PROGRAMS "${built}/sparseg" "${built}/sparseg_node" DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS "${built}/sparseg" DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)
ament_package()
