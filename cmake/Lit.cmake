# Writes lit's site config, and defines the functions that run the suite.
# Each run leaves JUnit XML in junit/ in the build folder. lit takes more options from $LIT_OPTS.

set(LIT_SUITE "${PROJECT_BINARY_DIR}/lit_tests")
set(JUNIT_FOLDER "${PROJECT_BINARY_DIR}/junit")

configure_file(lit_tests/lit.site.cfg.py.in "${LIT_SUITE}/lit.site.cfg.py" @ONLY)
file(MAKE_DIRECTORY "${JUNIT_FOLDER}")

# add_lit_target(<name> <folder, or "" for all> <lit option>...)
function(add_lit_target name folder)
  add_custom_target(${name}
    COMMAND "${LIT_PROGRAM}" --succinct --verbose ${ARGN}
            --xunit-xml-output "${JUNIT_FOLDER}/${name}.xml" "${LIT_SUITE}/${folder}"
    COMMENT "Running lit_tests/${folder}"
    USES_TERMINAL
    VERBATIM)
endfunction()

function(add_lit_test folder)
  add_test(NAME lit-${folder}
    COMMAND "${LIT_PROGRAM}" --verbose
            --xunit-xml-output "${JUNIT_FOLDER}/lit-${folder}.xml" "${LIT_SUITE}/${folder}")
  # lit already uses every core.
  set_tests_properties(lit-${folder} PROPERTIES RUN_SERIAL TRUE)
endfunction()
