# The two public libraries. Each folder's code is in exactly one of them, so a process has one copy
# of it however many programs, modules and plugins use parapipe. README.md has the reasons.

# parapipe_library(NAME SOURCE... HOLDS target...)
function(parapipe_library name)
  cmake_parse_arguments(PARSE_ARGV 1 library "" "" "HOLDS")
  list(TRANSFORM library_HOLDS REPLACE ".+" "$<TARGET_OBJECTS:parapipe_\\0>")
  set(target parapipe_${name}_library)
  add_library(${target} SHARED ${library_UNPARSED_ARGUMENTS} ${library_HOLDS})
  add_library(parapipe::${name} ALIAS ${target})

  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${name}.map)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME parapipe_${name} EXPORT_NAME ${name} SOVERSION 0 LINK_DEPENDS ${exports})
  # With -Bsymbolic-functions, a call within the library is direct although its target is exported.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions LINKER:--as-needed)

  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endfunction()

# The runner library has all the state of the process. Linking parapipe_runtime adds no code to
# what it holds already; that is only the way to get those folders' own dependencies.
parapipe_library(runner runner.cpp deployment.cpp c_api.cpp
  HOLDS base formats schedule platform onnx compiler backends runtime)
target_link_libraries(parapipe_runner_library PRIVATE parapipe_runtime)

file(GLOB sources CONFIGURE_DEPENDS commands/*.cpp)
add_library(parapipe_commands OBJECT ${sources})
parapipe_compile_by_folder(parapipe_commands)
target_link_libraries(parapipe_commands PRIVATE parapipe_report)
target_compile_definitions(parapipe_commands PRIVATE PARAPIPE_VERSION="${PROJECT_VERSION}")

# The tune library has no state. It links no folder's archive, so whatever it uses of the runner's
# folders can only come from the runner library.
parapipe_library(tune HOLDS frames planner calibration tuner report commands)
target_link_libraries(parapipe_tune_library
  PUBLIC parapipe_runner_library PRIVATE parapipe_options deps::highs deps::onnx
  deps::png deps::jpeg deps::exif)

# With --as-needed, a program that only runs plans loads neither the tune library nor the solver.
add_library(parapipe INTERFACE)
add_library(parapipe::parapipe ALIAS parapipe)
target_link_libraries(parapipe INTERFACE
  -Wl,--push-state,--as-needed parapipe_runner_library parapipe_tune_library -Wl,--pop-state)
