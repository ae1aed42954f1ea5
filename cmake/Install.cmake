include(CMakePackageConfigHelpers)

set(libraries parapipe_runner_library parapipe_tune_library)

# In a wheel, all that Python needs lies inside the package's folder.
if(SKBUILD)
  set(home parapipe/)
  set(licences ${SKBUILD_METADATA_DIR}/licenses)
else()
  set(licences share/doc/parapipe)
endif()

# The component "command" is all that is needed at run time.
install(TARGETS parapipe_cli DESTINATION ${home}bin COMPONENT command)
install(TARGETS ${module_targets} DESTINATION ${home}lib COMPONENT command)
if(PARAPIPE_NCNN)
  file(GLOB files ${PARAPIPE_NCNN}/LICENSE*)
  install(FILES ${files} DESTINATION ${licences}/ncnn COMPONENT command)
endif()

if(PARAPIPE_BUNDLE)
  install(DIRECTORY ${PARAPIPE_BUNDLE}/licenses/ DESTINATION ${licences})
  # auditwheel adds the libraries that are linked, but cannot know of one that is opened by name.
  set(shipped "*")
  if(SKBUILD)
    set(shipped "libonnxruntime.*")
  endif()
  install(DIRECTORY ${PARAPIPE_BUNDLE}/bundled/ DESTINATION ${home}lib FILES_MATCHING PATTERN ${shipped})
endif()

if(SKBUILD)
  # A wheel cannot hold symbolic links, and nothing is linked against its libraries.
  install(TARGETS ${libraries} LIBRARY DESTINATION ${home}lib COMPONENT command NAMELINK_SKIP)
  return()
endif()

install(TARGETS parapipe ${libraries} EXPORT parapipe
  LIBRARY DESTINATION lib COMPONENT command NAMELINK_COMPONENT Unspecified)
install(DIRECTORY include/parapipe DESTINATION include)
install(EXPORT parapipe NAMESPACE parapipe:: FILE parapipeTargets.cmake DESTINATION lib/cmake/parapipe)
write_basic_package_version_file(parapipeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/parapipeConfig.cmake ${PROJECT_BINARY_DIR}/parapipeConfigVersion.cmake
  DESTINATION lib/cmake/parapipe)
configure_file(cmake/parapipe.pc.in parapipe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/parapipe.pc DESTINATION lib/pkgconfig)
install(FILES LICENSE DESTINATION ${licences})

# All that `cmake --install` needs.
add_custom_target(packaged DEPENDS product ${libraries})

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME parapipe-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
