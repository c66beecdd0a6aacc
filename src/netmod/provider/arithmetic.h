/* What libfabric's atomic operations do to memory. */
#ifndef VMI_NETMOD_PROVIDER_ARITHMETIC_H
#define VMI_NETMOD_PROVIDER_ARITHMETIC_H

#include "netmod/provider/format.h"

/* Of one element. 0 if that kind of request cannot do this operation on this datatype. */
size_t vmi_fi_element_size(enum vmi_fi_handler kind, unsigned datatype, unsigned op);
/* Nothing need be aligned. An element that keeps its value is not written. */
void vmi_fi_apply(unsigned datatype, unsigned op, void *targets, const void *operands,
                  const void *compares, size_t count);

#endif
