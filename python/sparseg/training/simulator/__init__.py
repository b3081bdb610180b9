"""A seeded lidar simulator: random places, ray-cast by random sensors, with exact labels."""
