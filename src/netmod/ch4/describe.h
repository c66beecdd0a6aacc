/* Tells mpirun what this rank waits for. The question comes on another thread, and is answered by
 * whichever thread next makes progress, since only that one may look at the queues. */
#ifndef VMI_NETMOD_CH4_DESCRIBE_H
#define VMI_NETMOD_CH4_DESCRIBE_H

#include "netmod/ch4/glue.h"

#include <stdatomic.h>

extern atomic_bool vmi_ch4_is_asked __attribute__((visibility("hidden")));

/* Between these two the engine exists. The first, after the exchange of addresses, also starts the
 * meter. */
void vmi_ch4_describe_start(void);
void vmi_ch4_describe_stop(void);
void vmi_ch4_answer(void);

static inline void vmi_ch4_answer_if_asked(void)
{
    if (VMI_UNLIKELY(atomic_load_explicit(&vmi_ch4_is_asked, memory_order_relaxed)))
        vmi_ch4_answer();
}

#endif
