// Answers as NVIDIA's driver API documents it, for a machine with an H100 and an RTX 5090.
#include <stdio.h>

int cuInit(unsigned flags) { return flags != 0; }

int cuDeviceGet(int* card, int ordinal) {
  *card = ordinal;
  return ordinal < 2 ? 0 : 101;
}

int cuDeviceGetName(char* name, int size, int card) { return snprintf(name, size, card ? "NVIDIA GeForce RTX 5090" : "NVIDIA H100") < 0; }

int cuDeviceGetAttribute(int* value, int attribute, int card) {
  *value = attribute == 75 ? (card ? 12 : 9) : 0;
  return 0;
}
