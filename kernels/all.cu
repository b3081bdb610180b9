// The one translation unit that scripts/generate-kernels and the CPU stand-in compile.
#include "convolution_fp16.cu"
#include "convolution_fp32.cu"
#include "halve.cu"
#include "kernel_map.cu"
#include "keys.cu"
#include "rows.cu"
#include "scan.cu"
#include "sort.cu"
