#include "util/account.h"

#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static const char no_home[] = "/nonexistent";
static const char *recorded_name = "unknown", *recorded_home = no_home;

static void look_up(void)
{
    static char texts[BUFSIZ];
    struct passwd entry, *found = NULL;
    if (getpwuid_r(getuid(), &entry, texts, sizeof texts, &found) == 0 && found) {
        recorded_name = found->pw_name;
        recorded_home = found->pw_dir;
    }
}

static const char *from_environment_or(const char *variable, const char *const *recorded)
{
    const char *value = getenv(variable);
    if (value && *value)
        return value;
    pthread_once(&once, look_up);
    return *recorded;
}

const char *vmi_user_name(void)
{
    return from_environment_or("USER", &recorded_name);
}

const char *vmi_user_home(void)
{
    return from_environment_or("HOME", &recorded_home);
}

bool vmi_user_lend_home(void)
{
    return !getenv("HOME") && vmi_user_home() == no_home && setenv("HOME", no_home, 0) == 0;
}
