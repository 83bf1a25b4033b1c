find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/skysift)
foreach(name core learn)
  nanobind_add_module(_${name} NOMINSIZE NB_SUPPRESS_WARNINGS src/skysift/python/${name}.cpp)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  target_compile_options(_${name} PRIVATE -O1)  # bindings gain nothing from more
endforeach()
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                                                 EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(_core PRIVATE skysift)
target_link_libraries(_learn PRIVATE skysift_learn)

# Links make build/python a whole package, in which edits to the sources count at once.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python/skysift
     python/skysift/*.py python/skysift/*.pyi python/skysift/py.typed python/skysift/report
     python/skysift/power python/skysift/simulations python/skysift/stacks)
foreach(entry ${entries})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/skysift/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
