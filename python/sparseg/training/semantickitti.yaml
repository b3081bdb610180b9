# The classes to train, in the order of the model's outputs.
#   id:      the class's id in .label files
#   also:    other ids that count as this class; any id not listed is ignored
#   color:   red, green, blue
#   group:   ground, static, movable or noise, for a name that sparseg does not know
#   paste:   a rare object, whose instances are pasted into other scans
- {name: car, id: 10, also: [252], color: [100, 150, 245]}
- {name: bicycle, id: 11, color: [100, 230, 245], paste: true}
- {name: motorcycle, id: 15, color: [30, 60, 150], paste: true}
- {name: truck, id: 18, also: [258], color: [80, 30, 180], paste: true}
- {name: other-vehicle, id: 20, also: [13, 16, 256, 257, 259], color: [0, 0, 255], paste: true}
- {name: person, id: 30, also: [254], color: [255, 30, 30], paste: true}
- {name: bicyclist, id: 31, also: [253], color: [255, 255, 255], paste: true}
- {name: motorcyclist, id: 32, also: [255], color: [255, 190, 190], paste: true}
- {name: road, id: 40, also: [60], color: [255, 0, 255]}
- {name: parking, id: 44, color: [255, 150, 255]}
- {name: sidewalk, id: 48, color: [75, 0, 75]}
- {name: other-ground, id: 49, color: [175, 0, 75]}
- {name: building, id: 50, color: [255, 200, 0]}
- {name: fence, id: 51, color: [255, 120, 50]}
- {name: vegetation, id: 70, color: [0, 175, 0]}
- {name: trunk, id: 71, color: [135, 60, 0]}
- {name: terrain, id: 72, color: [150, 240, 80]}
- {name: pole, id: 80, color: [255, 240, 150], paste: true}
- {name: traffic-sign, id: 81, color: [0, 255, 190], paste: true}
- {name: noise, id: 1, also: [110], color: [0, 150, 170]}
