# Nav2's local costmap and collision monitor on sparseg's outputs. Launch sparseg with this as its
# params_file, and copy the other two sections into Nav2's own file. docs/nav2.md explains them.
/**/sparseg:
  ros__parameters:
    # Named, so that its absence is a warning and silences the watchdog.
    odom_frame: odom
    # A delivery robot keeps to the sidewalk with:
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
      # Otherwise every cost below 100 is free.
      trinary_costmap: false
      # Otherwise what the lidar has not shown is free. The ground under the lowest beam is unknown
      # at the start, so the planner needs allow_unknown.
      track_unknown_space: true
      plugins: [grid_layer, watchdog, inflation_layer]

      grid_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /sparseg/output/grid
        map_subscribe_transient_local: true

      # A grid never times out, so this layer is what stops the robot when sparseg is silent.
      watchdog:
        plugin: nav2_costmap_2d::ObstacleLayer
        # Otherwise it would call the cells under the robot free.
        footprint_clearing_enabled: false
        observation_sources: occupied
        occupied:
          topic: /sparseg/output/occupied
          data_type: PointCloud2
          # Only a source that marks can time out. No point fits these heights, so none is marked.
          marking: true
          min_obstacle_height: 1.0
          max_obstacle_height: -1.0
          # A period, in seconds.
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
    # From the scan's stamp, so it includes sparseg's latency. Past it Jazzy stops the robot, but
    # Humble drives on.
    source_timeout: 0.6
    # The points are in odom already. Otherwise odometry that is 0.1 s late stops the robot.
    base_shift_correction: false
    polygons: [stop_zone, slow_zone]
    # A post is one cell, and so one point. Jazzy reads min_points, and Humble max_points.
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
    # Unlike a scan, it also has what has passed under the lowest beam.
    occupied:
      type: pointcloud
      topic: /sparseg/output/occupied
      # Wide open, since sparseg has already cut by the height above the ground.
      min_height: -100.0
      max_height: 100.0
