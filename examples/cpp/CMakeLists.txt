cmake_minimum_required(VERSION 3.25)
project(separate LANGUAGES CXX)

find_package(skysift 0.1 REQUIRED)
add_executable(separate separate.cpp)
target_link_libraries(separate PRIVATE skysift::skysift)
