# The classes of the model `open`. semantickitti.yaml explains the keys.
- {name: vehicle, id: 10, also: [11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259], color: [100, 150, 245]}
- {name: person, id: 30, also: [254], color: [255, 30, 30], paste: true}
- {name: rider, id: 31, also: [32, 253, 255], color: [255, 255, 255], paste: true}
- {name: road, id: 40, also: [44, 60], color: [255, 0, 255]}
- {name: sidewalk, id: 48, also: [49], color: [75, 0, 75]}
- {name: terrain, id: 72, color: [150, 240, 80]}
- {name: structure, id: 50, also: [51, 52, 80, 81], color: [255, 200, 0]}
- {name: vegetation, id: 70, also: [71], color: [0, 175, 0]}
- {name: other-obstacle, id: 99, color: [50, 255, 255]}
