/* What ofi.so exports. */
#include "netmod/device/module.h"

VMI_MODULE(vmi_ofi_open);
