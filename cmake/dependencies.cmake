# All of these come from environment.yml.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(MPI REQUIRED COMPONENTS C)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)
find_package(HighFive REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Torch REQUIRED)
find_package(tomlplusplus REQUIRED)

# Set SKYSIFT_SHARP to the path of a libsharp that is tuned to your CPU for faster transforms.
find_library(SKYSIFT_SHARP sharp REQUIRED)
find_library(SKYSIFT_HEALPIX healpix_cxx REQUIRED)
find_library(SKYSIFT_FFTW fftw3f REQUIRED)
find_library(SKYSIFT_CFITSIO cfitsio REQUIRED)
find_library(SKYSIFT_WCS wcs REQUIRED)
