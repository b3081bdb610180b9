# Keeps drivable ground out of Nav2's local costmap, so that slopes and bumps are no obstacles.
# Launch sparseg with this as its params_file, and copy local_costmap into Nav2's own file.
/**/sparseg:
  ros__parameters:
    filter.remove_classes: [road, parking, sidewalk, terrain, other-ground]
    # What the network is unsure of stays an obstacle.
    min_probability: 0.8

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
      plugins: [obstacle_layer, inflation_layer]
      obstacle_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        # Only labels tell the ground from a low obstacle, so no height is left out below.
        min_obstacle_height: -1.0
        max_obstacle_height: 2.0
        observation_sources: obstacles all_returns
        obstacles:
          topic: /sparseg/output/filtered
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          obstacle_max_range: 9.0
        # Rays to the ground are what clears a cell after an obstacle has left it.
        all_returns:
          topic: /sparseg/output/labeled
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -1.0
          max_obstacle_height: 2.0
          raytrace_max_range: 10.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 0.7
