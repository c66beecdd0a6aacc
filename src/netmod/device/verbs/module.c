/* What verbs.so exports. */
#include "netmod/device/module.h"

VMI_MODULE(vmi_verbs_open);
