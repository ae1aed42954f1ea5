add_executable(slow_core slow_core.cpp)
add_dependencies(product slow_core)
