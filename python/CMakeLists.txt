find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  ERROR_QUIET OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The package is laid out in the build folder, ready for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/parapipe)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS
  devices.cpp frame_channel.cpp gil.cpp native.cpp planning.cpp running.cpp stats.cpp)
parapipe_compile_by_folder(_native)
# The module sees only the public headers, like any other program.
target_link_libraries(_native PRIVATE parapipe::parapipe parapipe_warnings)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS parapipe/*.*)
foreach(file IN LISTS files)
  configure_file(${file} ${package}/ COPYONLY)
endforeach()
add_dependencies(product _native)
