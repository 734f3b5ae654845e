"""The built-in plugins: one package and one entry point for each algorithm or job."""
