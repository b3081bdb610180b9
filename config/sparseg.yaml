# Every parameter at its default. The node and the command line read the same file.
/**/sparseg:
  ros__parameters:
    # semantickitti, open, or the path of a model file; empty for the default one
    model: ""
    # auto, cpu or cuda; auto falls back to the CPU and says why
    device: auto
    # auto, fp32, fp16 (on a GPU), int8 (on a CPU) or bf16 (on a CPU that has it)
    precision: auto
    # CPU threads; 0 for one a core
    threads: 0

    sensor:
      # The lidar's topic; empty for ~/input/pointcloud
      topic: ""
      # Metres above the ground; auto measures and watches it
      height: auto
      # Metres forward of the vehicle's origin; auto is from tf, or else 0
      x: auto
      # Metres to the left of the vehicle's origin; auto is from tf, or else 0
      y: auto
      # Radians about x, as in a URDF; auto is from tf, or else measured
      roll: auto
      # Radians about y, as in a URDF; auto is from tf, or else measured
      pitch: auto
      # Radians about z, as in a URDF; auto is from tf, or else 0
      yaw: auto
      # Metres in one unit of the cloud; auto tells metres, centimetres and millimetres apart
      scale: auto
      # Whether to take out the motion during a sweep; auto does unless that has been done
      deskew: auto
      # The field that holds intensity; auto finds it by its name, and none turns it off
      intensity_field: auto
      # The brightest intensity; auto judges it by the values
      intensity_max: auto

    # A frame on the ground that gives every mount; auto finds base_link, and empty is none
    ground_frame: auto
    # The given odometry's frame; auto finds it on tf, and with empty each scan stands alone
    odom_frame: auto
    # An Odometry topic, if tf has no odometry; auto takes the only one, and empty is none
    odom_topic: auto
    # Estimate the motion from the scans; false believes the given odometry as it is
    lidar_odometry: true
    # While the pose is known, blend each label with what earlier scans saw there
    steady_labels: true
    # How long a scan waits for a late transform
    transform_timeout_ms: 500.0
    # The robot's own body, as [x_min, x_max, y_min, y_max, z_min, z_max] in metres
    body: []
    # Names of several lidars, each with parameters of its own under sensors.NAME
    inputs: []
    # Scans of several lidars whose stamps lie this close are labelled together
    sync_window_ms: 50.0
    # Of the subscription: auto (as the driver's), reliable or best_effort
    reliability: auto

    range:
      # Metres from the sensor; nearer points get no label
      min: 0.5
      # Metres from the sensor; farther points get no label
      max: 200.0

    # A point whose class is less probable gets no label, and is never filtered away
    min_probability: 0.0

    filter:
      # Names of the classes that ~/output/filtered leaves out
      remove_classes: []

    groups:
      # Classes that count as ground, whatever the model says
      ground: []
      # Classes that count as obstacles that stay where they are
      static: []
      # Classes that count as movable, and are tracked
      movable: []
      # Classes that count as noise, and are no obstacle where geometry agrees
      noise: []

    obstacles:
      # The step that the robot can take, up or down, in metres
      min_height: 0.1
      # Metres above the local ground from which a point no longer blocks the robot
      max_height: 2.0
      # The rise over run of the steepest ground that the robot can drive on
      max_slope: 0.2

    grid:
      # Metres along each side of the grid
      size: 30.0
      # Metres along each side of a cell
      resolution: 0.1
      # Costs from 0 to 100 for ground classes, as in [road=50, terrain=100]; the others cost 0
      costs: []

    output:
      # input (its fields, plus class_id and probability) or autoware (PointXYZCPE)
      point_type: input
      # Another class_id for some classes, as in [truck=0, fence=255]
      remap: []
      # Adds object_id to the labelled cloud, and to the high 16 bits of a .label
      object_ids: false

    diagnostics:
      # WARN if scans take longer from their arrival to their result
      latency_budget_ms: 200.0
      # ERROR after this long without a cloud
      timeout_s: 2.0
