#ifndef VMI_NETMOD_CH4_P2P_SHORTCUTS_H
#define VMI_NETMOD_CH4_P2P_SHORTCUTS_H

/* Gives MPICH back the requests that were kept for use again. */
void vmi_ch4_shortcuts_stop(void);

#endif
