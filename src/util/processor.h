/* The kind of processor, for the copies whose best form differs between kinds. */
#ifndef VMI_UTIL_PROCESSOR_H
#define VMI_UTIL_PROCESSOR_H

/* AMD's carry the number of their family. */
enum vmi_processor { VMI_PROCESSOR_OTHER = 1, VMI_ZEN_3_OR_4 = 0x19, VMI_ZEN_5 = 0x1a };

enum vmi_processor vmi_processor(void);

#endif
