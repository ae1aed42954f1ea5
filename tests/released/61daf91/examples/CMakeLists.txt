# Builds by itself against an installed parapipe, too.
cmake_minimum_required(VERSION 3.25)
project(frame_loop LANGUAGES CXX)

if(NOT TARGET parapipe::parapipe)
  find_package(parapipe REQUIRED)
endif()
add_executable(frame_loop frame_loop.cpp)
target_link_libraries(frame_loop PRIVATE parapipe::parapipe)
