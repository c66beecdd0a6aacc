/* The user who runs this process, by the environment or else the system's records. */
#ifndef VMI_UTIL_ACCOUNT_H
#define VMI_UTIL_ACCOUNT_H

#include <stdbool.h>

const char *vmi_user_name(void);
const char *vmi_user_home(void);

/* PMIx crashes at its start if the user has no home. This sets HOME if so, and then returns true.
 */
bool vmi_user_lend_home(void);

#endif
