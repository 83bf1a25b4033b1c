cmake_minimum_required(VERSION 3.25)
project(skysift VERSION 0.1.0 LANGUAGES C CXX)

option(SKYSIFT_TESTS "Build the C++ tests" OFF)
option(SKYSIFT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -ftree-vectorize -fvect-cost-model=dynamic -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-Wall -Wextra -fno-math-errno)
if(SKYSIFT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)

function(sources_of result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/skysift/\\1/*.cpp")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Everything that needs no network, so that most commands never load LibTorch.
sources_of(sources core physics grid sky ilc simulate evaluate io jobs)
list(FILTER sources EXCLUDE REGEX "/(jobs/learn|core/mpi)/")
add_library(skysift SHARED ${sources})
target_include_directories(skysift PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                                          $<INSTALL_INTERFACE:include>)
target_compile_features(skysift PUBLIC cxx_std_20)
target_compile_definitions(skysift PUBLIC EIGEN_DONT_PARALLELIZE
                                   PRIVATE SKYSIFT_VERSION="${PROJECT_VERSION}")
target_compile_options(skysift PRIVATE -fno-semantic-interposition)
target_link_libraries(skysift
  PUBLIC Eigen3::Eigen nlohmann_json::nlohmann_json
  PRIVATE OpenMP::OpenMP_CXX ${SKYSIFT_SHARP} ${SKYSIFT_HEALPIX} ${SKYSIFT_FFTW} ${SKYSIFT_CFITSIO}
          ${SKYSIFT_WCS} HighFive::HighFive tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp ZLIB::ZLIB)
target_precompile_headers(skysift PRIVATE <Eigen/Core> <Eigen/Cholesky> <nlohmann/json.hpp> <format>)

add_library(skysift_mpi MODULE src/skysift/core/mpi/transport.cpp)
target_include_directories(skysift_mpi PRIVATE src)
target_link_libraries(skysift_mpi PRIVATE MPI::MPI_C)

sources_of(sources learn jobs/learn)
add_library(skysift_learn SHARED ${sources})
target_link_libraries(skysift_learn PUBLIC skysift PRIVATE torch)
# Only the files that include LibTorch pay for it, and they gain nothing from optimisation.
file(GLOB torch_sources src/skysift/learn/nets/*.cpp)
list(APPEND torch_sources src/skysift/learn/pool.cpp src/skysift/learn/train.cpp)
set_source_files_properties(${torch_sources} PROPERTIES COMPILE_OPTIONS -O1)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_executable(skysift_cli src/skysift/cli/main.cpp)
set_target_properties(skysift_cli PROPERTIES OUTPUT_NAME skysift)
target_link_libraries(skysift_cli PRIVATE skysift CLI11::CLI11 ${CMAKE_DL_LIBS})

include(cmake/python.cmake)
include(cmake/install.cmake)
