# Each folder is one target, and what a target may use is the architecture: the planner uses no
# backend, and the runtime uses no solver. docs/architecture.md describes the folders.

# parapipe_folder(NAME [USES folder...] [PRIVATE library...])
function(parapipe_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 folder "" "" "USES;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  # A backend's module/ folder is a library of its own, which is loaded at run time.
  list(FILTER sources EXCLUDE REGEX "/backends/[^/]+/module/")
  add_library(parapipe_${name} STATIC ${sources})
  list(TRANSFORM folder_USES PREPEND parapipe_)
  target_link_libraries(parapipe_${name}
    PUBLIC parapipe_options ${folder_USES} PRIVATE ${folder_PRIVATE})
  parapipe_compile_by_folder(parapipe_${name})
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

parapipe_folder(base PRIVATE deps::zip deps::xxhash ${CMAKE_DL_LIBS})
parapipe_folder(formats USES base)
parapipe_embed(formats built_in_socs.inc ${PROJECT_SOURCE_DIR}/socs/*.json STEM)
parapipe_folder(schedule USES formats)
parapipe_folder(planner USES schedule PRIVATE deps::highs)
parapipe_folder(calibration USES schedule PRIVATE Eigen3::Eigen)
parapipe_folder(platform USES formats PRIVATE deps::hwloc)

parapipe_folder(onnx USES formats)
target_link_libraries(parapipe_onnx PUBLIC deps::onnx)

parapipe_folder(frames USES onnx PRIVATE deps::png deps::jpeg deps::exif)

parapipe_folder(backends USES onnx platform)
target_include_directories(parapipe_backends SYSTEM PUBLIC ${onnxruntime_INCLUDE_DIR})
target_compile_definitions(parapipe_backends PRIVATE
  PARAPIPE_DEFAULT_ORT_LIBRARY="${onnxruntime_LIBRARY}")
set_property(SOURCE backends/ncnn/ncnn.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set_property(SOURCE backends/ncnn/ncnn.cpp
  PROPERTY COMPILE_DEFINITIONS PARAPIPE_NCNN_CPU_FLAGS="${ncnn_CPU_FLAGS}")

foreach(engine IN LISTS PARAPIPE_MODULES)
  file(GLOB sources CONFIGURE_DEPENDS backends/${engine}/module/*.cpp)
  set(module parapipe_${engine}_module)
  add_library(${module} MODULE ${sources})
  set_target_properties(${module} PROPERTIES OUTPUT_NAME parapipe_${engine} UNITY_BUILD ON)
  target_link_options(${module} PRIVATE LINKER:--no-undefined LINKER:--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/backends/layer_module.map)
  target_link_libraries(${module} PRIVATE parapipe_options deps::${engine})
endforeach()

parapipe_folder(compiler USES backends)
parapipe_folder(runtime USES compiler schedule)
parapipe_folder(tuner USES runtime planner calibration frames)
parapipe_folder(report USES tuner)
parapipe_embed(report report_page.inc report/page/* FILENAME)
add_subdirectory(api)
