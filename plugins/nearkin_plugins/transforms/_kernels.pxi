include "_maps.pxi"
include "_consensus.pxi"
