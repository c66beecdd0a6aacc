/* What the PMIx library asks of its host. The calls come on PMIx's thread, and are queued for the
 * event loop. */
#ifndef VMI_LAUNCH_VMIEYES_UPCALLS_H
#define VMI_LAUNCH_VMIEYES_UPCALLS_H

#include <pmix_server.h>

/* Call it once, before PMIx starts. */
pmix_server_module_t *upcalls_start(void);
/* A PMIx event handler for PMIX_ERR_LOST_CONNECTION. */
void upcalls_on_lost_client(size_t handler, pmix_status_t code, const pmix_proc_t *source,
                            pmix_info_t *details, size_t detail_count, pmix_info_t *results,
                            size_t result_count, pmix_event_notification_cbfunc_fn_t done,
                            void *context);

#endif
