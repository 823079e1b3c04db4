# check-on-<device> runs the op suite on a device that needs no hardware, and fails if it is absent.

add_custom_target(check-on-devices)
foreach(device IN ITEMS qemu-aarch64 vulkan)
  add_lit_target(check-on-${device} ops --param device=${device} --param slow=1)
  add_dependencies(check-on-devices check-on-${device})
endforeach()
