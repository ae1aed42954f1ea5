# Prepares what the wheels and the archive hold besides parapipe, inside the root of release.sh.
#
# Debian 12's own builds are used where they bring nothing more with them. Its libzip would bring
# OpenSSL, its hwloc would load the system's plugins, and it has no HiGHS and too old an ONNX. Those
# four are built here. The install prefix gets:
#
#   include/, lib/  what parapipe is compiled against
#   bundled/        the shared libraries that are shipped
#   licenses/       a folder for each project of which any code is shipped
cmake_minimum_required(VERSION 3.25)
project(parapipe_dependencies LANGUAGES C CXX)
include(ExternalProject)

set(SOURCES "" CACHE PATH "Holds the unpacked sources, and the wheel of ONNX Runtime")
foreach(name hwloc libzip highs onnx)
  file(GLOB ${name} ${SOURCES}/${name}-*)
endforeach()

set(static_library --toolchain=${CMAKE_TOOLCHAIN_FILE} -DCMAKE_BUILD_TYPE=Release
  -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_EXAMPLES=OFF
  -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX} -DCMAKE_INSTALL_LIBDIR=lib)

ExternalProject_Add(highs SOURCE_DIR ${highs}
  CMAKE_ARGS ${static_library} -DBUILD_TESTING=OFF -DZLIB=OFF
    -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF
  BUILD_COMMAND ${CMAKE_COMMAND} --build . --parallel ${JOBS})

# arc4random would need glibc 2.36, which Ubuntu 22.04 lacks, and many a board runs that.
set(unused ENABLE_OPENSSL ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_BZIP2 ENABLE_LZMA ENABLE_ZSTD
  BUILD_TOOLS BUILD_REGRESS BUILD_OSSFUZZ BUILD_DOC HAVE_ARC4RANDOM)
list(TRANSFORM unused REPLACE ".+" "-D\\0=OFF")
ExternalProject_Add(zip SOURCE_DIR ${libzip} CMAKE_ARGS ${static_library} ${unused}
  -DBUILD_SHARED_LIBS=ON DEPENDS highs)

ExternalProject_Add(hwloc SOURCE_DIR ${hwloc} DEPENDS highs
  CONFIGURE_COMMAND ${hwloc}/configure --quiet --prefix=${CMAKE_INSTALL_PREFIX}
    --host=${CMAKE_LIBRARY_ARCHITECTURE} --enable-static --disable-shared --with-pic
    --disable-io --disable-libudev --disable-libxml2 --disable-cairo --localstatedir=/var "CFLAGS=-O2 -DNDEBUG"
  BUILD_COMMAND make --silent -C hwloc
  INSTALL_COMMAND make --silent -C hwloc install
  COMMAND make --silent -C include install)

# Of ONNX, parapipe needs only the messages.
find_package(Protobuf REQUIRED)
set(messages ${PROJECT_BINARY_DIR}/onnx/onnx-ml.pb)
add_custom_command(OUTPUT ${messages}.cc
  COMMAND protobuf::protoc -I${onnx} --cpp_out=${PROJECT_BINARY_DIR} ${onnx}/onnx/onnx-ml.proto)
add_library(onnx SHARED ${messages}.cc)
set_target_properties(onnx PROPERTIES OUTPUT_NAME onnx_messages INSTALL_RPATH $ORIGIN)
target_include_directories(onnx PRIVATE ${PROJECT_BINARY_DIR} INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_definitions(onnx INTERFACE ONNX_ML)
target_link_libraries(onnx PRIVATE protobuf::libprotobuf)
install(TARGETS onnx EXPORT ONNXConfig LIBRARY DESTINATION bundled)
install(EXPORT ONNXConfig NAMESPACE ONNX:: DESTINATION lib/cmake/ONNX)
install(FILES ${messages}.h ${onnx}/onnx/onnx_pb.h DESTINATION include/onnx)

# A library is shipped as one file, under the name that it is loaded by.
file(GLOB engine ${SOURCES}/onnxruntime/capi/libonnxruntime.so.1*)
install(FILES ${engine} DESTINATION bundled RENAME libonnxruntime.so.1)
foreach(name libexif.so.12 libfmt.so.9 libpng16.so.16 libprotobuf.so.32 libturbojpeg.so.0 libxxhash.so.0)
  file(REAL_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/${name} file)
  install(FILES ${file} DESTINATION bundled RENAME ${name})
endforeach()
install(CODE "file(COPY_FILE ${CMAKE_INSTALL_PREFIX}/lib/libzip.so ${CMAKE_INSTALL_PREFIX}/bundled/libzip.so.5)")

function(licence project)
  install(FILES ${ARGN} DESTINATION licenses/${project})
endfunction()
licence(highs ${highs}/LICENSE.txt ${highs}/debian/copyright)
licence(hwloc ${hwloc}/COPYING)
licence(libzip ${libzip}/LICENSE)
licence(onnx ${onnx}/LICENSE)
licence(onnxruntime ${SOURCES}/onnxruntime/LICENSE ${SOURCES}/onnxruntime/ThirdPartyNotices.txt)

set(doc /usr/share/doc)
set(common /usr/share/common-licenses)
licence(libexif ${doc}/libexif12/copyright ${common}/LGPL-2.1)
licence(fmt ${doc}/libfmt9/copyright)
licence(libpng ${doc}/libpng16-16/copyright)
licence(protobuf ${doc}/libprotobuf32/copyright)
licence(libjpeg-turbo ${doc}/libturbojpeg0/copyright)
licence(xxhash ${doc}/libxxhash0/copyright)

# These have no file of their own in a package: their code is compiled into ours.
licence(cli11 ${doc}/libcli11-dev/copyright)
licence(eigen ${doc}/libeigen3-dev/copyright ${common}/MPL-2.0)
licence(gcc-runtime ${doc}/gcc-12-base/copyright ${common}/GPL-3)
licence(nlohmann-json ${doc}/nlohmann-json3-dev/copyright)
licence(robin-map ${doc}/robin-map-dev/copyright)
