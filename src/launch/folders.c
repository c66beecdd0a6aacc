#include "launch/folders.h"

#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int vmi_folder_make(const char *path)
{
    char *part = vmi_text_format("%s/", path);
    int failure = 0;
    for (char *slash = part; !failure && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(part, F_OK) != 0 && mkdir(part, 0777) != 0 && errno != EEXIST)
            failure = errno;
        *slash = '/';
    }
    free(part);
    return failure;
}
