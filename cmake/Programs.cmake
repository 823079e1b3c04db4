# The checks that need a program from outside the package index. tools/get_program.py gets each.

set(PROGRAMS "${PROJECT_SOURCE_DIR}/.tools/bin")
foreach(program IN ITEMS FileCheck actionlint)
  add_custom_target(get-${program}
    COMMAND "${PYTHON_PROGRAM}" "${PROJECT_SOURCE_DIR}/tools/get_program.py" ${program}
    USES_TERMINAL
    VERBATIM)
endforeach()

add_lit_target(check-llvm-filecheck "" --param "filecheck=${PROGRAMS}/FileCheck")
add_dependencies(check-llvm-filecheck get-FileCheck)

file(GLOB workflows CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/.github/workflows/*.yml")
add_custom_target(lint-workflows
  COMMAND "${PROGRAMS}/actionlint" ${workflows}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Linting: workflows"
  VERBATIM)
add_dependencies(lint-workflows get-actionlint)
