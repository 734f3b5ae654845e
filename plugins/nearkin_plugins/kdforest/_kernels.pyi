from nearkin.arrays import Array
from nearkin_plugins.kernels.candidates import Job

def search(job: Job, checks: int, axes: Array, cuts: Array, rows: Array) -> int: ...
