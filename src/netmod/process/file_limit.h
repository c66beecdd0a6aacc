/* The soft limit on open files is the application's. A few connections fit in it unnoticed. For
 * more it is raised, so that the application keeps its room. */
#ifndef VMI_NETMOD_PROCESS_FILE_LIMIT_H
#define VMI_NETMOD_PROCESS_FILE_LIMIT_H

void vmi_file_limit_cover(unsigned connections);
/* After a socket could not be made. If that is for the limit, this raises it, or else soon ends the
 * job: a caller would hear only silence. */
void vmi_file_limit_check(void);
/* Unless the application has set the limit since. */
void vmi_file_limit_restore(void);

#endif
