"""Finds the nearest solid along each ray from the origin. Vectors are columns: [3, count]."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sparseg.training.simulator.dice import Floats, bumps
from sparseg.training.simulator.solids import Shape, Solids, axes_of

Indices = NDArray[np.intp]
MISSED = -1
NEAREST_RETURN = 0.2
# In radians. A beam has a width, so thin objects look thicker at a longer range.
BEAM_RADIUS = 0.0006
# In metres. This margin keeps a triangle in a face of its bounding box inside the box.
MESH_THICKNESS = 0.01
CORNERS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], np.float32)
# Each shape is the unit cube cut by x^2 + y^2 + weight z^2 <= limit: (weight, limit).
QUADRICS = {
    Shape.BOX: (1, 4),
    Shape.CYLINDER: (0, 1),
    Shape.ELLIPSOID: (1, 1),
    Shape.ROUNDED_BOX: (1, 1.75),
}


def cast(rays: Floats, limits: Floats, solids: Solids, rng: Generator) -> tuple[Floats, Indices]:
    """Returns each ray's range and the index of the solid that it hits.

    A ray that hits nothing within its limit gets that limit as its range, and MISSED as its index.
    """
    ranges, struck = limits.copy(), np.full(len(limits), MISSED)
    if not len(solids):
        return ranges, struck
    axes = axes_of(solids)
    ray, solid = _candidates(rays, solids, axes)
    directions = rays.take(ray, axis=1)
    origin, direction = _in_unit_cubes(directions, solid, solids, axes)
    enter, leave = _spans(origin, direction, solid, solids)
    _narrow_to_meshes(enter, leave, origin, direction, solid, solids)
    inside = np.flatnonzero((enter > NEAREST_RETURN) & (enter < np.minimum(leave, limits[ray])))
    ray, solid, enter, leave = ray[inside], solid[inside], enter[inside], leave[inside]

    stop = enter + solids["free_path"][solid] * rng.standard_exponential(len(ray), np.float32)
    returns = (stop < leave) & (rng.random(len(ray), np.float32) >= solids["holes"][solid])
    x, y, z = directions.take(inside, axis=1) * enter
    stop += solids["roughness"][solid] * bumps(x + 0.7 * y, z + 0.4 * y, 0.7)
    ray, solid, stop = ray[returns], solid[returns], stop[returns]
    np.minimum.at(ranges, ray, stop)
    nearest = stop == ranges[ray]
    struck[ray[nearest]] = solid[nearest]
    return ranges, struck


def _candidates(rays: Floats, solids: Solids, axes: Floats) -> tuple[Indices, Indices]:
    """Returns the (ray, solid) pairs where the bounding box covers the ray's azimuth and slope."""
    centres = solids["centre"]
    distances = np.hypot(centres[:, 0], centres[:, 1])
    half_sizes = solids["half_size"] + 2 * BEAM_RADIUS * distances[:, None]
    offsets = (CORNERS * half_sizes[:, None]) @ axes
    x, y, z = (centres[:, None] + offsets).transpose(2, 0, 1)

    bearings = np.arctan2(centres[:, 1], centres[:, 0])
    spread = (np.arctan2(y, x) - bearings[:, None] + np.pi) % (2 * np.pi) - np.pi
    surrounds = np.ptp(spread, axis=1) > np.pi
    azimuths = np.arctan2(rays[1], rays[0])
    order = azimuths.argsort()
    three_turns = (azimuths[order] + 2 * np.pi * np.arange(-1, 2)[:, None]).ravel()
    firsts = np.where(surrounds, 0, three_turns.searchsorted(bearings + spread.min(1)))
    ends = np.where(surrounds, len(order), three_turns.searchsorted(bearings + spread.max(1)))
    counts = ends - firsts
    solid = np.repeat(np.arange(len(solids)), counts)
    ray = np.tile(order, 3)[np.arange(len(solid)) + (ends - counts.cumsum())[solid]]

    reach = np.hypot(offsets[..., 0], offsets[..., 1]).max(1)
    near, far = np.maximum(distances - reach, 1e-3), distances + reach
    lowest = np.minimum(z.min(1) / near, z.min(1) / far)
    highest = np.maximum(z.max(1) / near, z.max(1) / far)
    slopes = (rays[2] / np.maximum(np.hypot(rays[0], rays[1]), 1e-6))[ray]
    covered = np.flatnonzero((slopes >= lowest[solid]) & (slopes <= highest[solid]))
    return ray[covered], solid[covered]


def _in_unit_cubes(
    rays: Floats, solid: Indices, solids: Solids, axes: Floats
) -> tuple[Floats, Floats]:
    """Returns each ray's origin and direction in a frame where its solid spans -1 to 1."""
    centres = solids["centre"]
    half_sizes = solids["half_size"] + BEAM_RADIUS * np.linalg.norm(centres, axis=1)[:, None]
    to_unit = axes / half_sizes[:, :, None]
    origin = np.einsum("sij,sj->is", to_unit, -centres).take(solid, axis=1)
    direction = np.einsum("ijn,jn->in", to_unit.transpose(1, 2, 0).take(solid, axis=2), rays)
    direction[direction == 0] = 1e-12
    return origin, direction


def _spans(
    origin: Floats, direction: Floats, solid: Indices, solids: Solids
) -> tuple[Floats, Floats]:
    """Returns where each ray enters and leaves its solid. For a miss, enter >= leave."""
    middle, half = -origin / direction, 1 / np.abs(direction)
    enter, leave = (middle - half).max(0), (middle + half).min(0)

    quadrics = np.array([QUADRICS[shape] for shape in Shape], np.float32)[solids["shape"]]
    weight, limit = quadrics.T.take(solid, axis=1)
    origin = np.stack([origin[0], origin[1], origin[2] * weight])
    direction = np.stack([direction[0], direction[1], direction[2] * weight])
    # The chord is computed from the ray's closest approach, because the usual discriminant loses
    # too much precision in f32.
    speed = (direction * direction).sum(0)
    closest = -(origin * direction).sum(0) / speed
    gap = ((origin + closest * direction) ** 2).sum(0)
    chord = np.sqrt(np.maximum(limit - gap, 0) / speed)
    return np.maximum(enter, closest - chord), np.minimum(leave, closest + chord)


def _narrow_to_meshes(
    enter: Floats, leave: Floats, origin: Floats, direction: Floats, solid: Indices, solids: Solids
) -> None:
    """For a box that holds a mesh, moves `enter` to the first triangle. `solid` must be sorted."""
    starts = solid.searchsorted(np.arange(len(solids) + 1))
    for index in np.flatnonzero(solids["mesh"]):
        rows = np.arange(starts[index], starts[index + 1])
        rows = rows[enter[rows] < leave[rows]]
        if len(rows):
            enter[rows] = solids["mesh"][index].distances(origin.T[rows], direction.T[rows])
            leave[rows] += MESH_THICKNESS
