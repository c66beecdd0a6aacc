/* cmocka, with the headers that it needs first. */
#ifndef VMI_TEST_UNIT_H
#define VMI_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* cmocka 2 has new names for assertions, which cmocka 1 lacks, and a macro that we do not use. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <cmocka.h>
#undef stop

#endif
