/* What ucx.so exports. */
#include "netmod/device/module.h"

VMI_MODULE(vmi_ucx_open);
