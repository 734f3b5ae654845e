"""The command line: ``run``, ``plugins``, ``check`` and ``new-plugin``. Plugins add the rest."""
