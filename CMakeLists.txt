cmake_minimum_required(VERSION 3.24)
project(oneflow-iree LANGUAGES NONE)

set(ONEFLOW_IREE_TOOLCHAIN "" CACHE STRING
    "The IREE to test: a version, a name, or the absolute path of a folder. Empty follows the pin.")
set(ONEFLOW_IREE_DEVICE "" CACHE STRING
    "Where the tests run, such as qemu-aarch64 or tracker:KEY. Empty means this CPU.")
set(ONEFLOW_IREE_FILECHECK "" CACHE STRING
    "The FileCheck program. Empty means PyPI's filecheck.")

enable_testing()
include(cmake/Tools.cmake)
include(cmake/Lint.cmake)
include(cmake/Lit.cmake)

add_lit_target(check-lit "")
add_lit_target(check "")
add_lit_target(check-slow "" --param slow=1)
include(cmake/Toolchains.cmake)
include(cmake/Devices.cmake)
include(cmake/Programs.cmake)
add_lit_target(check-fuzz-dynamic "fuzz/dynamic_long_run.py" --param slow=1 --param long=1)
add_dependencies(check check-lint)
add_custom_target(check-full)
add_dependencies(check-full check-lint lint-workflows check-slow check-llvm-filecheck
  check-on-devices check-fuzz-dynamic)

# Each folder of tests is a target and a CTest test.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/lit_tests" lit_tests/*)
list(FILTER entries EXCLUDE REGEX "^(Inputs|Output|__pycache__|\\..*)$")
foreach(entry IN LISTS entries)
  if(IS_DIRECTORY "${PROJECT_SOURCE_DIR}/lit_tests/${entry}")
    add_lit_target(check-${entry} "${entry}")
    add_lit_test("${entry}")
  endif()
endforeach()
