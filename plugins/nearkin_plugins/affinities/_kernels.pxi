include "_edge_pairs.pxi"
include "_factored.pxi"
