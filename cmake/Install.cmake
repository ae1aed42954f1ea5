include(CMakePackageConfigHelpers)

set(libraries parapipe_runner_library parapipe_tune_library)

# In a wheel, all that Python needs lies inside the package's folder.
if(SKBUILD)
  set(home parapipe/)
endif()

# The component "command" is all that is needed at run time. tools/package.py makes a wheel of it.
install(TARGETS parapipe_cli DESTINATION ${home}bin COMPONENT command)
install(TARGETS ${module_targets} DESTINATION ${home}lib COMPONENT command)
if(PARAPIPE_NCNN)
  install(FILES ${PARAPIPE_NCNN}/LICENSE.txt DESTINATION ${home}share/doc/parapipe/ncnn
    COMPONENT command)
endif()

if(SKBUILD)
  # A wheel cannot hold symbolic links, and nothing is linked against its libraries.
  install(TARGETS ${libraries} LIBRARY DESTINATION ${home}lib COMPONENT command NAMELINK_SKIP)
  install(TARGETS _native DESTINATION parapipe COMPONENT command)
  return()
endif()

install(TARGETS parapipe ${libraries} EXPORT parapipe
  LIBRARY DESTINATION lib COMPONENT command NAMELINK_COMPONENT Unspecified)
install(DIRECTORY include/parapipe DESTINATION include)
install(EXPORT parapipe NAMESPACE parapipe:: FILE parapipeTargets.cmake DESTINATION lib/cmake/parapipe)
write_basic_package_version_file(parapipeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/parapipeConfig.cmake ${PROJECT_BINARY_DIR}/parapipeConfigVersion.cmake
  DESTINATION lib/cmake/parapipe)
install(FILES LICENSE DESTINATION share/doc/parapipe)

# What `./dev package` builds before it installs.
add_custom_target(packaged DEPENDS product ${libraries})
