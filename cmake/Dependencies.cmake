find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)

# Debian's protobuf has no CMake package of its own.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(ONNX REQUIRED)

# For libraries whose CMake package is absent or broken in one of the distributions we support.
function(parapipe_find_library target library header)
  find_path(${library}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN} REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${library}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
endfunction()
parapipe_find_library(deps::hwloc hwloc hwloc.h)
parapipe_find_library(deps::zip zip zip.h)
parapipe_find_library(deps::xxhash xxhash xxhash.h)
parapipe_find_library(deps::png png png.h)
parapipe_find_library(deps::jpeg turbojpeg turbojpeg.h)
parapipe_find_library(deps::exif exif libexif/exif-data.h)
parapipe_find_library(deps::highs highs Highs.h highs)

# The engines that are found here each get a module, which is loaded at run time.
set(PARAPIPE_MODULES)

find_library(arm_compute_LIBRARY arm_compute)
if(arm_compute_LIBRARY)
  parapipe_find_library(deps::acl arm_compute arm_compute/runtime/Scheduler.h)
  list(APPEND PARAPIPE_MODULES acl)
endif()

# ncnn's own CMake package would link OpenMP, which src/backends/ncnn/module/loops.h replaces.
set(PARAPIPE_NCNN "" CACHE PATH "The folder that tools/build_ncnn.py printed")
if(PARAPIPE_NCNN)
  file(READ ${PARAPIPE_NCNN}/cpu_flags ncnn_CPU_FLAGS)
  file(GLOB archives ${PARAPIPE_NCNN}/lib/*.a)
  list(JOIN archives , archives)
  add_library(deps::ncnn INTERFACE IMPORTED)
  target_include_directories(deps::ncnn INTERFACE ${PARAPIPE_NCNN}/include)
  target_link_libraries(deps::ncnn INTERFACE $<LINK_GROUP:RESCAN,${archives}> ${CMAKE_DL_LIBS})
  target_link_options(deps::ncnn INTERFACE
    LINKER:--wrap=_ZN4ncnn18get_omp_thread_numEv LINKER:--wrap=posix_memalign)
  list(APPEND PARAPIPE_MODULES ncnn)
endif()
list(TRANSFORM PARAPIPE_MODULES REPLACE ".+" "parapipe_\\0_module" OUTPUT_VARIABLE module_targets)

# ONNX Runtime is loaded at run time. The library found here is only the default choice.
find_path(onnxruntime_INCLUDE_DIR onnxruntime_c_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(onnxruntime_LIBRARY onnxruntime)

# Only ONNX's messages are used. But conda-forge has them in libonnx as well as libonnx_proto, and
# a process that loads both aborts, so this links the one that Python's onnx package loads.
add_library(deps::onnx INTERFACE IMPORTED)
target_link_libraries(deps::onnx INTERFACE
  $<IF:$<TARGET_EXISTS:ONNX::onnx>,ONNX::onnx,onnx> protobuf::libprotobuf)
