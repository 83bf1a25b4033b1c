# Fills a wheel from the finished build in $SKYSIFT_PREBUILT, and compiles nothing.
cmake_minimum_required(VERSION 3.25)
project(skysift_prebuilt LANGUAGES NONE)
install(CODE "execute_process(
  COMMAND [[${CMAKE_COMMAND}]] --install [[$ENV{SKYSIFT_PREBUILT}]] --component wheel
          --prefix \"\${CMAKE_INSTALL_PREFIX}\"
  COMMAND_ERROR_IS_FATAL ANY)" COMPONENT wheel)
