import nearkin as nk
from nearkin_plugins.kernels.candidates import CandidateSearch

def ForestSearch(structure: nk.Structure) -> CandidateSearch: ...  # noqa: N802
