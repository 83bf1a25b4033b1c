include(CMakePackageConfigHelpers)

# libskysift loads its other libraries from its own folder, so they all go together.
get_directory_property(targets BUILDSYSTEM_TARGETS)
set(libraries)
foreach(target ${targets})
  get_target_property(type ${target} TYPE)
  if(target MATCHES "^skysift" AND type MATCHES "^(SHARED|MODULE)_LIBRARY$")
    list(APPEND libraries ${target})
  endif()
endforeach()

# Installed files find each other wherever they are put, and the rest where the build found it.
set_target_properties(${libraries} skysift_cli _core _learn PROPERTIES
  INSTALL_RPATH "$ORIGIN;$ORIGIN/lib;$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)

# For C++: `cmake --install BUILD --prefix DIR`, then find_package(skysift).
install(TARGETS ${libraries} skysift_cli EXPORT skysift
        LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(TARGETS skysift_mpi DESTINATION lib)
install(DIRECTORY src/skysift DESTINATION include FILES_MATCHING PATTERN "*.h"
        PATTERN cli EXCLUDE PATTERN python EXCLUDE)
set_target_properties(skysift_learn PROPERTIES EXPORT_NAME learn)
set_target_properties(skysift_cli PROPERTIES EXPORT_NAME cli)
install(EXPORT skysift NAMESPACE skysift:: FILE skysift-targets.cmake DESTINATION lib/cmake/skysift)
write_basic_package_version_file(skysift-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/skysift-config.cmake ${PROJECT_BINARY_DIR}/skysift-config-version.cmake
        DESTINATION lib/cmake/skysift)

# For pip: all that is compiled goes inside the package.
install(TARGETS _core _learn DESTINATION skysift COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS ${libraries} DESTINATION skysift/lib COMPONENT wheel EXCLUDE_FROM_ALL)
install(TARGETS skysift_cli DESTINATION skysift/bin COMPONENT wheel EXCLUDE_FROM_ALL)
