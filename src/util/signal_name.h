#ifndef VMI_UTIL_SIGNAL_NAME_H
#define VMI_UTIL_SIGNAL_NAME_H

#include <signal.h>
#include <stddef.h>

/* "SEGV", or NULL. glibc has sigabbrev_np only from 2.32. */
static inline const char *vmi_signal_name(int number)
{
#define NAMED(name) [SIG##name] = #name
    static const char *const names[NSIG] = {
        NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ILL),  NAMED(TRAP), NAMED(ABRT),
        NAMED(BUS),  NAMED(FPE),  NAMED(KILL), NAMED(USR1), NAMED(SEGV), NAMED(USR2),
        NAMED(PIPE), NAMED(ALRM), NAMED(TERM), NAMED(XCPU), NAMED(XFSZ), NAMED(VTALRM),
        NAMED(PROF), NAMED(IO),   NAMED(PWR),  NAMED(SYS)};
#undef NAMED
    return number > 0 && number < NSIG ? names[number] : NULL;
}

#endif
