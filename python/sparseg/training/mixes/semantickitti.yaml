# The data of the model `semantickitti`. docs/training.md explains the keys.
origin: Trained on SemanticKITTI, KITTI, simulated scans, PandaSet, and scans of ika, Lyft, Astyx and ACFR
licence: CC-BY-NC-SA-4.0

# Each of these label ids stands for any of the ids in its list.
sets:
  1002: [44, 48, 49, 72]                  # ground, but not road
  1004: [70, 71, 72]                      # vegetation or terrain
  1005: [11, 15, 31, 32]                  # a two-wheeler
  1006: [50, 51, 80, 81, 99]              # another static thing
  1001: [11, 15, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81]  # no boxed object
  # The model has no class for these two ids, but they are not ground, people or cars.
  52: [50, 51, 80, 81]
  99: [50, 51, 80, 81]

train:
  - share: 42
    data: {folders: [semantickitti/sequences/*], sensor_height: 1.73}
  - share: 14
    data: {folders: [kitti_object, kitti_tracking], sensor_height: 1.73, labels: merged}
  - share: 32
    data: simulator
    # The model has no class for furniture. Labelling it as fence keeps it apart from walls.
    sets: {99: [51]}
  - share: 36
    data: simulator
    places: [office, corridor]
    sets: {99: [51]}
  - share: 5
    data: {folders: [pandaset, pandaset_solid_state], sensor_height: 2.2}
    # Most of PandaSet's trucks are pick-ups, which would teach the model that a large car is a
    # truck.
    sets: {18: [10, 18], 40: [40, 44], 50: [50, 51], 70: [70, 71, 72]}
  - share: 2
    data: {folders: [ika, ika_auto], sensor_height: 1.7}
    sets: {40: [40, 44], 48: [44, 48, 49], 50: [50, 51], 80: [80, 81]}
    lends_objects: false
  - share: 1
    data: {folders: [lyft], sensor_height: 1.8}
  - share: 2
    data: {folders: [lyft_episode], sensor_height: 1.72}
  - share: 2
    data: {folders: [astyx], sensor_height: 1.7}
  - share: 2
    data: {folders: [acfr], sensor_height: 1.6, roll: 0.007, pitch: 0.117}
    sets: {1001: [40, 50, 51, 70, 80, 81, 99]}

validate:
  - name: Sequence 08
    data: [{folders: [semantickitti/sequences/08], sensor_height: 1.73}]
  - name: Sequence 08 in seven classes
    data: [{folders: [semantickitti/sequences/08], sensor_height: 1.73}]
    groups:
      vehicle: [10, 11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259]
      person: [30, 31, 32, 253, 254, 255]
      road: [40, 44, 60]
      sidewalk: [48, 49]
      terrain: [72]
      man-made: [50, 51, 52, 80, 81, 99]
      vegetation: [70, 71]
  - name: People in a quarter of KITTI's drives
    people: [30, 31, 32]
    data:
      # Every fourth drive, in the order of their names.
      - folders: [kitti_object]
        sensor_height: 1.73
        scans: ["000045", "000060", "000072", "000080", "000014", "000044", "000056", "000010",
                "000055", "000099", "000036", "000005", "000050", "000089", "004139", "000058",
                "000006"]
  - name: People in Argoverse 1 and 2
    people: [30, 31, 32]
    data: [{folders: [argoverse1, argoverse2], sensor_height: 2.0}]
  - name: People in ten consecutive scans of sequence 08
    people: [30, 31, 32, 253, 254, 255]
    data: [{folders: [semantickitti_08], sensor_height: 1.73}]
  - name: People in an office
    people: [30, 31, 32]
    data: [{folders: [office], sensor_height: 0.9}]
  - name: nuScenes in five classes
    data: [{folders: [nuscenes], sensor_height: 2.0}]
    groups:
      vehicle: [10, 11, 13, 15, 16, 18, 20, 1005]
      road: [40, 44]
      other ground: [48, 49, 1002]
      man-made: [50, 51, 80, 81, 99, 1003, 1006]
      vegetation or terrain: [70, 71, 72, 1004]
  - name: Falling snow in five classes
    data: [{folders: [snow], sensor_height: 2.19}]
    groups:
      vehicle: [10, 11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259]
      person: [30, 31, 32, 253, 254, 255]
      ground: [40, 44, 48, 49, 60, 72, 111]
      man-made: [50, 51, 52, 80, 81, 99]
      vegetation: [70, 71]
