# The GStreamer element. It is a project of its own, which is built against an installed parapipe.
cmake_minimum_required(VERSION 3.25)
project(gstparapipe LANGUAGES CXX)

option(PARAPIPE_GSTREAMER_TESTS "Build the element's tests, which need GoogleTest" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
# GStreamer's own macros combine the values of different enums.
add_compile_options(-Wno-deprecated-enum-enum-conversion)

find_package(parapipe REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(gstreamer REQUIRED IMPORTED_TARGET gstreamer-video-1.0 gstreamer-analytics-1.0>=1.26)

add_library(gstparapipe MODULE element.cpp inference.cpp settings.cpp tensor_meta.cpp)
set_target_properties(gstparapipe PROPERTIES CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugin)
target_compile_definitions(gstparapipe PRIVATE PACKAGE="parapipe" VERSION="${parapipe_VERSION}")
target_link_libraries(gstparapipe PRIVATE parapipe::runner PkgConfig::gstreamer)
install(TARGETS gstparapipe DESTINATION lib/gstreamer-1.0)

if(PARAPIPE_GSTREAMER_TESTS)
  find_package(GTest REQUIRED)
  pkg_check_modules(gstreamer_app REQUIRED IMPORTED_TARGET gstreamer-app-1.0)
  add_executable(element_test ../tests/optional/gstreamer_test.cpp)
  target_compile_definitions(element_test PRIVATE DATA="${PROJECT_SOURCE_DIR}/../tests/data")
  target_link_libraries(element_test PRIVATE
    parapipe::runner PkgConfig::gstreamer PkgConfig::gstreamer_app GTest::gtest_main)
endif()
