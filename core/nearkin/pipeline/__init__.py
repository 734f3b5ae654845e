"""Pipelines: a TOML file becomes a checked graph of steps, and then results.

``reading`` checks a file whole, using what ``signatures`` learns from each step's annotations.
``running`` runs the steps, through ``cache`` if asked, and ``outputs`` writes what the file lists.
A file names registered steps only: nothing in it is ever imported or evaluated.
"""
