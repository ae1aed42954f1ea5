include(${CMAKE_CURRENT_LIST_DIR}/parapipeTargets.cmake)

# The .tar.gz brings the C++ runtime that it was built with, which may be newer than the compiler's.
cmake_path(SET _parapipe_runtime NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../libstdc++.so.6)
if(EXISTS ${_parapipe_runtime})
  set_property(TARGET parapipe::runner parapipe::tune APPEND PROPERTY
    INTERFACE_LINK_LIBRARIES ${_parapipe_runtime})
endif()
unset(_parapipe_runtime)
