option(PARAPIPE_FUZZ "Link the fuzz targets; needs Clang and -fsanitize=fuzzer-no-link" OFF)

add_custom_target(fuzzers)
foreach(reader costs plan runs soc workload arrays)
  # Without libFuzzer they are still compiled, so that they cannot rot.
  if(PARAPIPE_FUZZ)
    add_executable(fuzz_${reader} fuzz.cpp)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  elseif(reader STREQUAL "costs")
    add_library(fuzz_${reader} OBJECT fuzz.cpp)
  else()
    continue()
  endif()
  target_compile_definitions(fuzz_${reader} PRIVATE
    FUZZ_TARGET=${reader} FORMATS="${PROJECT_SOURCE_DIR}/tests/data/formats")
  target_link_libraries(fuzz_${reader} PRIVATE parapipe_schedule parapipe_frames)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
