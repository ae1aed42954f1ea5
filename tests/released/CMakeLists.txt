# The programs of the release, built against today's libraries. README.md says what they check.
set(release 61daf91)

# parapipe_released_program(NAME SOURCE TODAYS_HEADERS|RELEASED_HEADERS)
function(parapipe_released_program name source headers)
  string(TOLOWER ${headers} folder)
  set(target released_${name}_with_${folder})
  add_executable(${target} ${release}/${source})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  target_link_libraries(${target} PRIVATE parapipe::parapipe)
  if(headers STREQUAL RELEASED_HEADERS)
    target_include_directories(${target} BEFORE PRIVATE ${release}/include)
  endif()
endfunction()

parapipe_released_program(frame_loop examples/frame_loop.cpp TODAYS_HEADERS)
parapipe_released_program(frame_loop examples/frame_loop.cpp RELEASED_HEADERS)

parapipe_released_program(library_test tests/unit/library_test.cpp RELEASED_HEADERS)
set(library_test released_library_test_with_released_headers)
target_link_libraries(${library_test} PRIVATE GTest::gtest_main)
target_compile_definitions(${library_test} PRIVATE
  DATA="${CMAKE_CURRENT_SOURCE_DIR}/${release}/tests/data")
add_test(NAME released_library COMMAND ${library_test})
set_tests_properties(released_library PROPERTIES TIMEOUT 900)
