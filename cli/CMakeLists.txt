# The command sees only the public headers, like any other program.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(parapipe_cli ${sources})
set_target_properties(parapipe_cli PROPERTIES OUTPUT_NAME parapipe)
parapipe_compile_by_folder(parapipe_cli)
target_link_libraries(parapipe_cli PRIVATE parapipe::parapipe parapipe_warnings CLI11::CLI11
  nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(parapipe_cli PRIVATE PARAPIPE_VERSION="${PROJECT_VERSION}")
