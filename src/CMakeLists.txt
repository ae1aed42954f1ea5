# Each folder is one target, and what a target may use is the architecture: the planner uses no
# backend, and the runtime uses no solver. docs/architecture.md describes the folders.

# Parsing the standard library, fmt and JSON takes longer than compiling most of our files, so
# those headers are compiled once. A second set adds ONNX's messages, for the folders that use them.
foreach(kind common onnx)
  file(CONFIGURE OUTPUT generated/${kind}_headers.cpp CONTENT "")
  add_library(parapipe_${kind}_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/generated/${kind}_headers.cpp)
  target_link_libraries(parapipe_${kind}_headers PUBLIC parapipe_options)
  target_precompile_headers(parapipe_${kind}_headers PRIVATE
    <algorithm> <array> <atomic> <bitset> <chrono> <cmath> <condition_variable> <deque> <filesystem>
    <functional> <future> <map> <memory> <mutex> <numeric> <optional> <random> <ranges> <set> <span>
    <string> <thread> <unordered_map> <unordered_set> <vector>
    <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
endforeach()
target_link_libraries(parapipe_onnx_headers PUBLIC deps::onnx)
target_precompile_headers(parapipe_onnx_headers PRIVATE <onnx/onnx_pb.h>)

# parapipe_folder(NAME HEADERS common|onnx [USES folder...] [PRIVATE library...])
function(parapipe_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "HEADERS" "USES;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/acl/module/")
  add_library(parapipe_${name} STATIC ${sources})
  list(TRANSFORM folder_USES PREPEND parapipe_)
  target_link_libraries(parapipe_${name}
    PUBLIC parapipe_options ${folder_USES} PRIVATE ${folder_PRIVATE})
  target_precompile_headers(parapipe_${name} REUSE_FROM parapipe_${folder_HEADERS}_headers)
endfunction()

# Compiles the files that match a pattern into a target, as the entries of a map from name to text.
function(parapipe_embed name output pattern key)
  file(GLOB files CONFIGURE_DEPENDS ${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    cmake_path(GET file ${key} entry)
    file(READ ${file} text)
    string(APPEND entries "{\"${entry}\", R\"text(${text})text\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/${output} CONTENT "@entries@" @ONLY)
  target_include_directories(parapipe_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()

parapipe_folder(base HEADERS common PRIVATE deps::zip deps::xxhash ${CMAKE_DL_LIBS})
parapipe_folder(formats HEADERS common USES base)
parapipe_embed(formats built_in_socs.inc ${PROJECT_SOURCE_DIR}/socs/*.json STEM)
parapipe_folder(schedule HEADERS common USES formats)
parapipe_folder(planner HEADERS common USES schedule PRIVATE deps::highs)
parapipe_folder(platform HEADERS common USES formats PRIVATE deps::hwloc)

parapipe_folder(onnx HEADERS onnx USES formats)
target_link_libraries(parapipe_onnx PUBLIC deps::onnx)

parapipe_folder(compiler HEADERS onnx USES onnx)
parapipe_folder(backends HEADERS onnx USES onnx platform compiler)
target_include_directories(parapipe_backends SYSTEM PUBLIC ${onnxruntime_INCLUDE_DIR})
set_property(SOURCE backends/onnxruntime/library.cpp APPEND PROPERTY
  COMPILE_DEFINITIONS PARAPIPE_DEFAULT_ORT_LIBRARY="${onnxruntime_LIBRARY}")
if(TARGET deps::acl)
  file(GLOB sources CONFIGURE_DEPENDS backends/acl/module/*.cpp)
  add_library(parapipe_acl_module MODULE ${sources})
  set_target_properties(parapipe_acl_module PROPERTIES OUTPUT_NAME parapipe_acl)
  target_link_options(parapipe_acl_module PRIVATE LINKER:--no-undefined)
  target_link_libraries(parapipe_acl_module PRIVATE parapipe_options deps::acl)
endif()

parapipe_folder(runtime HEADERS onnx USES backends schedule)
parapipe_folder(report HEADERS common USES planner)
parapipe_embed(report report_page.inc report/page/* FILENAME)
parapipe_folder(tuner HEADERS onnx USES runtime report)
add_subdirectory(api)
