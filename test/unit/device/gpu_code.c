/* gpu_code.so: a library with the section in which nvcc keeps a GPU's code. */
__attribute__((section(".nv_fatbin"), visibility("default"))) const char kernels[] = "kernels";
