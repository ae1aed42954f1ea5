# The public libraries. Each holds the parts that it needs, and exports only include/parapipe.
function(parapipe_library name part)
  add_library(parapipe_${name}_library SHARED ${name}.cpp)
  add_library(parapipe::${name} ALIAS parapipe_${name}_library)
  set_target_properties(parapipe_${name}_library PROPERTIES
    OUTPUT_NAME parapipe_${name} EXPORT_NAME ${name} SOVERSION 0
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_libraries(parapipe_${name}_library PRIVATE parapipe_${part})
  target_link_options(parapipe_${name}_library PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed)
  target_compile_features(parapipe_${name}_library PUBLIC cxx_std_20)
  target_include_directories(parapipe_${name}_library PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endfunction()
parapipe_library(runner runtime)
parapipe_library(tune tuner)

# With --as-needed, a program that never tunes does not load the solver.
add_library(parapipe INTERFACE)
add_library(parapipe::parapipe ALIAS parapipe)
target_link_libraries(parapipe INTERFACE
  -Wl,--push-state,--as-needed parapipe_runner_library parapipe_tune_library -Wl,--pop-state)
