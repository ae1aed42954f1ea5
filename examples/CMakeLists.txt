# Builds by itself against an installed parapipe, too.
cmake_minimum_required(VERSION 3.25)
project(frame_loop LANGUAGES C CXX)

if(NOT TARGET parapipe::parapipe)
  find_package(parapipe REQUIRED)
endif()
add_executable(frame_loop frame_loop.cpp)
target_link_libraries(frame_loop PRIVATE parapipe::parapipe)

add_executable(frame_loop_c frame_loop.c)
target_link_libraries(frame_loop_c PRIVATE parapipe::runner)

# A plugin needs one header of parapipe, and links none of it. This one wraps ONNX Runtime.
if(onnxruntime_INCLUDE_DIR AND onnxruntime_LIBRARY)
  add_library(device_plugin MODULE device_plugin.cpp)
  target_compile_features(device_plugin PRIVATE cxx_std_20)
  target_include_directories(device_plugin
    PRIVATE $<TARGET_PROPERTY:parapipe::runner,INTERFACE_INCLUDE_DIRECTORIES>)
  target_include_directories(device_plugin SYSTEM PRIVATE ${onnxruntime_INCLUDE_DIR})
  target_link_libraries(device_plugin PRIVATE ${onnxruntime_LIBRARY})
endif()
