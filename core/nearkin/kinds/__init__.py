"""One module or package per kind: its problem, its result and its public function."""
