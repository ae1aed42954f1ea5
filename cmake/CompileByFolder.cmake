# Compiles a target's sources as one translation unit for each folder, which CMake calls a unity
# build. Most of the compiler's time goes into instantiating the same templates in every file, and
# precompiled headers do not save that. The price is that two files of one folder cannot give the
# same name to private functions or constants.
function(parapipe_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
