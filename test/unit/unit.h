/* cmocka, with the headers that it needs first. */
#ifndef VMI_TEST_UNIT_H
#define VMI_TEST_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
