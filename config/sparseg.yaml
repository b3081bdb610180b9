# Every parameter at its default. The node and the command line read the same file.
/**/sparseg:
  ros__parameters:
    # Path of a model file; empty for the built-in model
    model: ""
    # auto, cpu or cuda; auto falls back to the CPU and says why
    device: auto
    # auto, fp32, or fp16 on a GPU; auto is fp16 on a GPU and fp32 on a CPU
    precision: auto
    # CPU threads; 0 for one a core
    threads: 0

    sensor:
      # Metres above the ground; auto measures it in the first usable scan
      height: auto
      # Metres forward of the vehicle's origin
      x: 0.0
      # Metres to the left of the vehicle's origin
      y: 0.0
      # Radians about x, as in a URDF
      roll: 0.0
      # Radians about y, as in a URDF
      pitch: 0.0
      # Radians about z, as in a URDF
      yaw: 0.0
      # The field that holds intensity; auto finds it by its name
      intensity_field: auto
      # The brightest intensity; auto decides from the first scan
      intensity_max: auto

    range:
      # Metres from the sensor; nearer points get no label
      min: 0.5
      # Metres from the sensor; farther points get no label
      max: 200.0
