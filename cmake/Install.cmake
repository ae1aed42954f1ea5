include(CMakePackageConfigHelpers)

# In a wheel, all that Python needs lies inside the package's folder.
if(SKBUILD)
  set(home parapipe/)
endif()
install(TARGETS parapipe_cli DESTINATION ${home}bin COMPONENT command)
if(TARGET parapipe_acl_module)
  install(TARGETS parapipe_acl_module DESTINATION ${home}lib COMPONENT command)
endif()
if(SKBUILD)
  install(TARGETS _native DESTINATION parapipe COMPONENT command)
  return()
endif()

install(TARGETS parapipe parapipe_runner_library parapipe_tune_library EXPORT parapipe
  LIBRARY DESTINATION lib)
install(DIRECTORY include/parapipe DESTINATION include)
install(EXPORT parapipe NAMESPACE parapipe:: FILE parapipeTargets.cmake DESTINATION lib/cmake/parapipe)
write_basic_package_version_file(parapipeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/parapipeConfig.cmake ${PROJECT_BINARY_DIR}/parapipeConfigVersion.cmake
  DESTINATION lib/cmake/parapipe)
add_custom_target(packaged DEPENDS product parapipe_runner_library parapipe_tune_library)
install(FILES LICENSE DESTINATION share/doc/parapipe)
