# Added to environment.yml for the tests, the linters, the manual and the benchmarks.
name: skysift
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pytest
  - gtest
  # What the tests compare with
  - pytorch>=2.13,<2.14
  - pixell
  - camb
  # Linters, and the manual's builder
  - clang-format=22
  - clang-tools=22
  - clang-22
  - ruff
  - mypy
  - mkdocs>=1.6
