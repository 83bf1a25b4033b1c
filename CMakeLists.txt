cmake_minimum_required(VERSION 3.25)
project(skysift VERSION 0.1.0 LANGUAGES C CXX)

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
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1
                      -Wno-maybe-uninitialized)  # which GCC then sees in std::regex
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)

# Each folder compiles as one unit, which reads Eigen and LibTorch once and so builds in a third of
# the time. Names in anonymous namespaces must therefore differ within a folder.
function(add_folders target)
  foreach(folder ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS src/skysift/${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
    string(REPLACE "/" "_" group ${folder})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Everything that needs no network, so that most commands never load LibTorch.
add_library(skysift SHARED)
add_folders(skysift core physics grid grid/harmonics sky linear methods spectral ilc simulate evaluate
                    analysis io jobs)
# Highway reads these files once for each instruction set.
set_source_files_properties(src/skysift/core/products.cpp src/skysift/grid/harmonics/kernels.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(skysift PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                                          $<INSTALL_INTERFACE:include>)
target_compile_features(skysift PUBLIC cxx_std_20)
target_compile_definitions(skysift PUBLIC EIGEN_DONT_PARALLELIZE
                                   PRIVATE SKYSIFT_VERSION="${PROJECT_VERSION}")
target_compile_options(skysift PRIVATE -fno-semantic-interposition)
target_link_libraries(skysift
  PUBLIC Eigen3::Eigen nlohmann_json::nlohmann_json
  PRIVATE OpenMP::OpenMP_CXX ${SKYSIFT_HWY} ${SKYSIFT_HEALPIX} ${SKYSIFT_FFTW} ${SKYSIFT_CFITSIO}
          ${SKYSIFT_WCS} HighFive::HighFive tomlplusplus::tomlplusplus yaml-cpp::yaml-cpp ZLIB::ZLIB
          ${CMAKE_DL_LIBS})

add_library(skysift_learn SHARED)
add_folders(skysift_learn learn learn/nets learn/recipes jobs/learn)
target_link_libraries(skysift_learn PUBLIC skysift PRIVATE torch)

add_library(skysift_mpi MODULE src/skysift/core/mpi/transport.cpp)
target_include_directories(skysift_mpi PRIVATE src)
target_link_libraries(skysift_mpi PRIVATE MPI::MPI_C)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_executable(skysift_cli src/skysift/cli/main.cpp)
set_target_properties(skysift_cli PROPERTIES OUTPUT_NAME skysift)
target_link_libraries(skysift_cli PRIVATE skysift CLI11::CLI11)
target_compile_options(skysift_cli PRIVATE -O1)

include(cmake/python.cmake)
include(cmake/install.cmake)
include(cmake/tests.cmake)
