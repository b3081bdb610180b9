/**:
  ros__parameters: &shared
    range: {min: 1, max: 80.5}
car:
  sparseg:
    ros__parameters:
      <<: *shared
      inputs: [front, rear]
      sensor: {height: 1.9, x: 0.5, roll: 0.01, scale: 1.0, intensity_max: 255}
      sensors.rear: {topic: /rear, yaw: 3.14, intensity_field: auto}
      sync_window_ms: 20
      min_probability: 0.5
      filter.remove_classes: [floor]
      output: {point_type: input, remap: [floor=8]}
