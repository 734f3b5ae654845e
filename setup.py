"""Builds the compiled modules. Everything else is in pyproject.toml."""

import runpy

from setuptools import setup

setup(**runpy.run_path("core/nearkin/simd/build.py")["arguments"]("core", "plugins"))
