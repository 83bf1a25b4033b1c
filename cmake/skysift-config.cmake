# Gives skysift::skysift, skysift::learn (the networks) and skysift::cli (the command).
include(CMakeFindDependencyMacro)
find_dependency(Eigen3 NO_MODULE)
find_dependency(nlohmann_json)
include(${CMAKE_CURRENT_LIST_DIR}/skysift-targets.cmake)
