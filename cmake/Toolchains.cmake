# check-iree-<version> runs the suite on one pin, and check-toolchains on all of them.
# check-oldest-pin is the quick part that CI runs.

set(PIN_FILE "${PROJECT_SOURCE_DIR}/python/oneflow_iree/toolchain/pins.json")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PIN_FILE}")
file(READ "${PIN_FILE}" pins)
string(JSON count LENGTH "${pins}" toolchains)
math(EXPR last "${count} - 1")

add_custom_target(check-toolchains)
foreach(index RANGE ${last})
  string(JSON version GET "${pins}" toolchains ${index} version)
  add_lit_target(check-iree-${version} "" --param toolchain=${version} --param slow-cases=0)
  add_dependencies(check-toolchains check-iree-${version})
endforeach()

string(JSON oldest GET "${pins}" toolchains 0 version)
add_lit_target(check-oldest-pin "" --param toolchain=${oldest} --param slow-cases=0 --filter
  ":: (codegen/|lowering/|ops/(convolutions|edge_cases|gathers|matmuls)|models/resnet18)")
