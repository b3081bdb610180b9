"""One seeded drive of `benches/drives.py` for each kind of hazard."""

import pytest

import drives
import hazards

# In this drive, the last that the lidar sees of the crossing person is one return from a hand.
TRAILING_HAND = 5015


@pytest.mark.parametrize("seed", [*range(1000, 1000 + len(drives.KINDS)), TRAILING_HAND])
def test_the_robot_stops_at_hazards_and_nowhere_else(desk, seed):
    drive = drives.Drive(seed)
    scores = drives.score(desk.program, "open", drive)
    assert scores["stops"] or drive.kind in hazards.HARMLESS, "the hazard was never seen"
    tracked = scores.pop("tracked", [])
    assert all(map(all, scores.values())), scores
    assert sum(tracked) >= 0.9 * len(tracked)
