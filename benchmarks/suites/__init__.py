"""One module for each suite.

A suite's docstring is its title, then its method. ``PEERS`` lists what pip must install, so peers
are imported inside functions. Each ``bench_*`` function yields rows of the suite's table.
"""
