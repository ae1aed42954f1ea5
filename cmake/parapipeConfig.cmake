include(${CMAKE_CURRENT_LIST_DIR}/parapipeTargets.cmake)
