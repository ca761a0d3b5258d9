// A stand-in for NVRTC 12.MINOR, which is defined when this is compiled. Its binaries are the text
// of that number. Before 12.8 it does not know the stand-in driver's card.
#include <stdio.h>

int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = MINOR, 0; }
int nvrtcCreateProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
int nvrtcCompileProgram() { return MINOR < 8 ? 5 : 0; }
int nvrtcGetProgramLogSize(void* program, size_t* bytes) { return *bytes = 0, 0; }
int nvrtcGetCUBINSize(void* program, size_t* bytes) { return *bytes = 4, 0; }
int nvrtcGetCUBIN(void* program, char* binary) { return snprintf(binary, 4, "%d", MINOR), 0; }
