#ifndef VMI_LAUNCH_FOLDERS_H
#define VMI_LAUNCH_FOLDERS_H

/* As mkdir -p. Returns 0, or the errno of the first folder that could not be made. */
int vmi_folder_make(const char *path);

#endif
