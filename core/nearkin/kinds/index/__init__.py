"""Vector search. Builders make a ``Structure``, searchers read it, and ``Index`` owns the rest."""
