/* The user who runs this process, by the environment or else the system's records. */
#ifndef VMI_UTIL_ACCOUNT_H
#define VMI_UTIL_ACCOUNT_H

const char *vmi_user_name(void);
const char *vmi_user_home(void);

#endif
