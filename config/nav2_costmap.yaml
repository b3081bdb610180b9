# Connects Nav2's local costmap and collision monitor to sparseg's outputs. Launch sparseg with this
# file as its params_file, and copy the other two sections into Nav2's parameter file. docs/nav2.md
# explains the setup.
/**/sparseg:
  ros__parameters:
    # With a name here in place of `auto`, missing odometry causes a warning and pauses the topic
    # `occupied`. The watchdog layer below then times out.
    odom_frame: odom
    # A delivery robot stays on the sidewalk with these costs:
    # grid.costs: [road=70, terrain=100]

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      robot_radius: 0.4
      # If this were true, every cost below 100 would count as free.
      trinary_costmap: false
      # If this were false, cells that the lidar has not seen would count as free. The ground below
      # the lowest beam is unknown at the start, so the planner needs allow_unknown.
      track_unknown_space: true
      plugins: [grid_layer, watchdog, inflation_layer]

      grid_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /sparseg/output/grid
        map_subscribe_transient_local: true

      # Nav2 keeps using a grid however old it is. This layer stops the robot when sparseg stops
      # publishing.
      watchdog:
        plugin: nav2_costmap_2d::ObstacleLayer
        # If this were true, the layer would mark the cells under the robot as free.
        footprint_clearing_enabled: false
        observation_sources: occupied
        occupied:
          topic: /sparseg/output/occupied
          data_type: PointCloud2
          # Only a marking source can time out. No point lies within these height limits, so the
          # layer marks nothing.
          marking: true
          min_obstacle_height: 1.0
          max_obstacle_height: -1.0
          # Despite its name, this is a period, in seconds.
          expected_update_rate: 0.5

      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    odom_frame_id: odom
    cmd_vel_in_topic: cmd_vel_smoothed
    cmd_vel_out_topic: cmd_vel
    # In seconds from the scan's stamp, so it includes sparseg's latency. After the timeout, Jazzy
    # stops the robot, but Humble keeps driving.
    source_timeout: 0.6
    # The points are already in odom. If this were true, odometry that is 0.1 s late would stop the
    # robot.
    base_shift_correction: false
    polygons: [stop_zone, slow_zone]
    # One point must trigger a zone, because a post fills only one cell. Jazzy reads min_points, and
    # Humble reads max_points.
    stop_zone:
      type: circle
      radius: 0.6
      action_type: stop
      min_points: 1
      max_points: 0
    slow_zone:
      type: circle
      radius: 1.5
      action_type: slowdown
      slowdown_ratio: 0.4
      min_points: 1
      max_points: 0
    observation_sources: [occupied]
    # Unlike a raw scan, this cloud also holds obstacles that are now below the lowest beam.
    occupied:
      type: pointcloud
      topic: /sparseg/output/occupied
      # The limits are wide, because sparseg has already filtered by the height above the ground.
      min_height: -100.0
      max_height: 100.0
