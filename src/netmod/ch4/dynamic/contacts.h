/* What MPICH passes between processes so that they can link: their guest addresses. */
#ifndef VMI_NETMOD_CH4_DYNAMIC_CONTACTS_H
#define VMI_NETMOD_CH4_DYNAMIC_CONTACTS_H

#include "netmod/ch4/glue.h"

void vmi_ch4_contacts_start(void);

#endif
