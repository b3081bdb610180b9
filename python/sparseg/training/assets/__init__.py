"""Fills a folder with meshes for the simulator."""
