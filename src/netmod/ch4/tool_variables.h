/* The tunables and counters as MPI_T variables, in the category "VMI". */
#ifndef VMI_NETMOD_CH4_TOOL_VARIABLES_H
#define VMI_NETMOD_CH4_TOOL_VARIABLES_H

void vmi_ch4_tool_variables_register(void);
/* Keeps the last values for a tool that reads them after the engine has gone. */
void vmi_ch4_tool_variables_freeze(void);

#endif
