cmake_minimum_required(VERSION 3.28)
project(estisr_runner CXX)

set(CMAKE_CXX_STANDARD 17)
set(ENGINE executorch CACHE STRING "executorch or onnx")
add_executable(runner runner.cpp ${ENGINE}_engine.cpp)

if(ENGINE STREQUAL onnx)
  target_link_libraries(runner PRIVATE ${CMAKE_DL_LIBS})  # it opens the library itself
elseif(EXECUTORCH_SOURCE)
  # With the NDK, against a checkout of ExecuTorch: see docs/devices.md.
  foreach(part XNNPACK KERNELS_OPTIMIZED EXTENSION_MODULE EXTENSION_TENSOR EXTENSION_DATA_LOADER
               EXTENSION_FLAT_TENSOR EXTENSION_NAMED_DATA_MAP)
    set(EXECUTORCH_BUILD_${part} ON CACHE BOOL "")
  endforeach()
  target_link_options(runner PRIVATE -Wl,-z,max-page-size=16384)  # for phones with 16 kB pages, before NDK r28
  add_subdirectory(${EXECUTORCH_SOURCE} executorch)
  target_link_libraries(runner PRIVATE executorch extension_module_static extension_tensor extension_threadpool
                                       xnnpack_backend optimized_native_cpu_ops_lib)
else()
  # Against ExecuTorch's wheel, which executorch_DIR points into.
  find_package(executorch CONFIG REQUIRED)
  target_link_libraries(runner PRIVATE executorch::runtime executorch::threadpool executorch::backend_xnnpack
                                       executorch::kernels_optimized executorch::kernels_quantized)
  set_target_properties(runner PROPERTIES SKIP_BUILD_RPATH ON)
endif()
