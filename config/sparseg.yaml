# This file lists every parameter with its default value.
# The node and the command line both read it.
/**/sparseg:
  ros__parameters:
    # The model to run: semantickitti, open, or the path of a model file. If it is empty, the
    # default built-in model is used.
    model: ""
    # Where the network runs: auto, cpu or cuda. auto uses the GPU if it works, and otherwise uses
    # the CPU and logs the reason.
    device: auto
    # The number format of the network: auto, fp32, fp16 (GPU only), int8 (CPU only) or bf16 (CPU
    # with AVX-512 BF16 only).
    precision: auto
    # The number of CPU threads. 0 means one thread for each core.
    threads: 0

    sensor:
      # The lidar's PointCloud2 topic. If it is empty, the node subscribes to ~/input/pointcloud.
      topic: ""
      # The lidar's height above the ground, in metres. auto measures it in the scans and keeps
      # checking it.
      height: auto
      # The lidar's distance ahead of the vehicle's origin, in metres. auto takes it from tf, or
      # uses 0 without tf.
      x: auto
      # The lidar's distance to the left of the vehicle's origin, in metres. auto takes it from tf,
      # or uses 0 without tf.
      y: auto
      # The lidar's rotation about the x axis, in radians, as in a URDF. auto takes it from tf, or
      # measures it without tf.
      roll: auto
      # The lidar's rotation about the y axis, in radians, as in a URDF. auto takes it from tf, or
      # measures it without tf.
      pitch: auto
      # The lidar's rotation about the z axis, in radians, as in a URDF. auto takes it from tf, or
      # uses 0 without tf.
      yaw: auto
      # The unit of the cloud's coordinates, in metres, such as 0.001 for millimetres. auto detects
      # metres, centimetres and millimetres.
      scale: auto
      # If true, each scan is corrected for the robot's motion during the sweep. auto does this
      # unless the cloud seems to be corrected already.
      deskew: auto
      # The name of the cloud's intensity field. auto looks for the usual names, and none turns
      # intensity off.
      intensity_field: auto
      # The intensity of a white surface, in the lidar's own units. auto estimates it from the
      # values in the scans.
      intensity_max: auto

    # A tf frame of the robot that lies on the ground, from which each lidar's mount is looked up.
    # auto finds the robot's base frame, such as base_link. If it is empty, no mount is taken from
    # tf.
    ground_frame: auto
    # The fixed frame of the robot's own odometry. auto finds it on tf. If it is empty, all odometry
    # is off and each scan is processed by itself.
    odom_frame: auto
    # A nav_msgs/Odometry topic that gives the robot's poses in place of tf. With auto, a topic is
    # used if it is the only one and tf has no odometry. If it is empty, no topic is used.
    odom_topic: auto
    # If true, the robot's motion is estimated from the scans, starting from its own odometry if it
    # has any. If false, its own odometry is used unchanged.
    lidar_odometry: true
    # If true, each label is blended with those of earlier scans at the same place, so that labels
    # flicker less. This works only while the pose is known.
    steady_labels: true
    # The longest time that a scan waits for a late transform, in milliseconds.
    transform_timeout_ms: 500.0
    # A box around the robot, as [x_min, x_max, y_min, y_max, z_min, z_max] in metres, with z = 0 on
    # the ground. Points inside it get no label and are not obstacles.
    body: []
    # The names of the lidars, if there are several, such as [front, rear]. Each lidar has its own
    # parameters under sensors.NAME.
    inputs: []
    # Scans from different lidars are labelled together if the middles of their sweeps are at most
    # this many milliseconds apart.
    sync_window_ms: 50.0
    # The QoS reliability of the cloud subscriptions: auto, reliable or best_effort. auto matches
    # the driver's publisher.
    reliability: auto

    range:
      # Points closer to the lidar than this distance, in metres, get no label.
      min: 0.5
      # Points farther from the lidar than this distance, in metres, get no label.
      max: 200.0

    # A point gets no label if the probability of its class is below this value, from 0 to 1. Such a
    # point always stays in ~/output/filtered.
    min_probability: 0.0

    filter:
      # The points of these classes are left out of ~/output/filtered. Give the classes by name,
      # such as [car, person].
      remove_classes: []

    groups:
      # These classes count as ground that the robot may drive on. Each of the four groups overrides
      # the group that the model gives a class.
      ground: []
      # These classes count as obstacles that do not move.
      static: []
      # These classes count as obstacles that can move, and are tracked.
      movable: []
      # These classes count as noise, such as rain or dust. Their points are still obstacles unless
      # the geometry also looks like noise.
      noise: []

    obstacles:
      # The highest step that the robot can drive up or down, in metres. A higher step is an
      # obstacle.
      min_height: 0.1
      # The clearance that the robot needs above the local ground, in metres. Higher points are not
      # obstacles.
      max_height: 2.0
      # The steepest slope that the robot can drive on, as rise over run. For example, 0.2 is a
      # slope of 20%.
      max_slope: 0.2

    grid:
      # The side length of the square cost grid, in metres.
      size: 30.0
      # The side length of one grid cell, in metres.
      resolution: 0.1
      # The cost of driving on each ground class, from 0 to 100 (lethal), such as [road=50,
      # terrain=100]. Other ground classes cost 0.
      costs: []

    output:
      # The fields of the labelled cloud. input keeps the input's fields and adds class_id and
      # probability. autoware uses Autoware's PointXYZCPE.
      point_type: input
      # Changes the class_id that is published for the listed classes, such as [truck=0, fence=255].
      remap: []
      # If true, each point gets the id of its tracked object: in the field object_id of the
      # labelled cloud, and in the high 16 bits in a .label file.
      object_ids: false

    diagnostics:
      # The time allowed from a scan's arrival to its results, in milliseconds. The diagnostics show
      # WARN if more than 10% of recent scans take longer.
      latency_budget_ms: 200.0
      # The diagnostics show ERROR if a lidar sends no usable cloud for this many seconds.
      timeout_s: 2.0
