find_package(GTest REQUIRED)

# One program a part of the architecture, so that each links only what that part may.
function(parapipe_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;USES")
  list(TRANSFORM test_SOURCES PREPEND unit/)
  add_executable(${name}_test ${test_SOURCES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name}_test PRIVATE ${test_USES} GTest::gtest_main)
  parapipe_compile_by_folder(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 900 ENVIRONMENT PARAPIPE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

parapipe_test(planner USES parapipe_planner
  SOURCES partition_test.cpp simulate_test.cpp mapper_test.cpp search_test.cpp engine_choice_test.cpp
    accelerators_test.cpp contention_test.cpp clocks_test.cpp scheduler_test.cpp joint_test.cpp)
parapipe_test(machine USES parapipe_platform
  SOURCES machine_test.cpp designs_test.cpp heat_and_clocks_test.cpp power_test.cpp limits_test.cpp)
parapipe_test(runtime USES parapipe_runtime
  SOURCES runtime_test.cpp pinned_team_test.cpp streams_test.cpp plan_chooser_test.cpp
    moved_cores_test.cpp)
parapipe_test(compiler USES parapipe_runtime
  SOURCES compiler_test.cpp context_test.cpp onnxruntime_test.cpp verify_test.cpp
    provider_test.cpp layer_backend_test.cpp)
parapipe_test(tune USES parapipe_tuner
  SOURCES tune_test.cpp board_test.cpp conditions_test.cpp workbench_test.cpp race_test.cpp
    gain_test.cpp)
parapipe_test(real_boards USES parapipe_tuner SOURCES real_boards_test.cpp)
parapipe_test(commands USES parapipe_commands parapipe_report SOURCES commands_test.cpp)
parapipe_test(library USES parapipe::runner SOURCES library_test.cpp c_api_test.cpp)
target_compile_definitions(library_test PRIVATE DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_compile_definitions(compiler_test PRIVATE DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
add_subdirectory(fuzz)
add_subdirectory(released)

# It takes the place of libOpenCL.so, for Arm Compute Library on PoCL.
add_library(opencl_shim MODULE optional/opencl_shim.cpp)
set_target_properties(opencl_shim PROPERTIES
  OUTPUT_NAME OpenCL LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/shim)
target_link_libraries(opencl_shim PRIVATE ${CMAKE_DL_LIBS})
if(TARGET deps::acl)
  target_link_options(opencl_shim PRIVATE LINKER:--no-as-needed -l:libOpenCL.so.1)
endif()
