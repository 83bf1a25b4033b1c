# What skysift needs to build and to run. environment-dev.yml adds the tools for working on it.
name: skysift
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - cxx-compiler
  - gxx=14 # as environment-dev.yml needs, so that users build what was tested
  - cmake>=3.25
  - ninja
  - libtorch>=2.13,<2.14=cpu_generic*
  - healpy
  - cfitsio
  - wcslib>=7
  - highfive
  - tomlplusplus
  - yaml-cpp
  - nlohmann_json
  - eigen
  - fftw
  - libhwy
  - zlib
  - cli11
  - openmpi
  - nanobind
  - scikit-build-core
  - matplotlib-base
  - h5py
  - astropy-base
  - pip
  - namaster
  - sacc
