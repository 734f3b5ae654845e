# A search keeps each candidate's gain: its own affinity plus twice its affinity with every match.
# Any move is then priced from a few gains, and only a move that is made costs a column of W.

include "_columns.pxi"
include "_moves.pxi"
