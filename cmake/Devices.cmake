# check-on-<device> runs the op suite and ResNet-18 on a device that needs no hardware.
# It fails if the device is absent.

add_custom_target(check-on-devices)
foreach(device IN ITEMS qemu-aarch64 vulkan)
  add_lit_target(check-on-${device} "" --param device=${device} --param slow=1
    --filter ":: (ops/|models/resnet18.test)")
  add_dependencies(check-on-devices check-on-${device})
endforeach()
