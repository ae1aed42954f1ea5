find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  ERROR_QUIET OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The package is laid out in the build folder, ready for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/parapipe)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS
  devices.cpp frame_channel.cpp gil.cpp native.cpp planning.cpp running.cpp stats.cpp)
parapipe_compile_by_folder(_native)
# The module sees only the public headers, like any other program.
target_link_libraries(_native PRIVATE parapipe::parapipe parapipe_warnings)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} parapipe/*.py*)
list(FILTER files EXCLUDE REGEX "[.]pyc$")
foreach(file IN LISTS files ITEMS parapipe/py.typed)
  configure_file(${file} ${file} COPYONLY)
endforeach()

if(SKBUILD)
  install(TARGETS _native DESTINATION parapipe)
  file(GLOB licence ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
endif()
add_dependencies(product _native)
