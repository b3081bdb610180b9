# Nav2's local costmap and collision monitor on sparseg's outputs. Launch sparseg with this as its
# params_file, and copy the other two sections into Nav2's own file. docs/outputs.md explains them.
/**/sparseg:
  ros__parameters:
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
      # The grid overwrites earlier layers, so it comes first.
      plugins: [grid_layer, obstacle_layer, inflation_layer]

      # Costs by class. It also keeps a low obstacle that has passed into the lidar's blind ring.
      grid_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /sparseg/output/grid
        map_subscribe_transient_local: true

      # A grid never times out, so this layer is what stops the robot when sparseg is silent.
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # The higher cost wins, so its rays cannot erase what the grid holds.
        combination_method: 1
        # Nav2's heights are z in odom, which a hill changes. sparseg has already cut by the
        # height above the ground, so all of Nav2's limits are wide open.
        min_obstacle_height: -10000.0
        max_obstacle_height: 10000.0
        observation_sources: obstacles ground
        obstacles:
          topic: /sparseg/output/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0
          obstacle_max_range: 9.0
          # A period, in seconds.
          expected_update_rate: 0.5
        ground:
          topic: /sparseg/output/ground
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0
          raytrace_max_range: 10.0
          # These rays are flat, and erase a low obstacle that they pass over. Without grid_layer,
          # set this to the radius of the lidar's blind ring.
          raytrace_min_range: 0.0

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
    polygons: [stop_zone, slow_zone]
    stop_zone:
      type: circle
      radius: 0.6
      action_type: stop
    slow_zone:
      type: circle
      radius: 1.5
      action_type: slowdown
      slowdown_ratio: 0.4
    observation_sources: [obstacles]
    obstacles:
      type: pointcloud
      topic: /sparseg/output/obstacles
      # Wide open, as above: the edge of a drop lies at the height of the ground.
      min_height: -100.0
      max_height: 100.0
